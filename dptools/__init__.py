"""Restore the pronouns that Chinese drops, and use them to improve machine translation."""

import importlib
from typing import TYPE_CHECKING, Any

from dptools.errors import UserError

if TYPE_CHECKING:
    from dptools.api import Line, Model, Pronoun, load

__all__ = ["Line", "Model", "Pronoun", "UserError", "load"]


def __getattr__(name: str) -> Any:
    """Import the public names from dptools.api on first access."""
    # A lazy import would be eager on Python 3.12, where training runs without dptools.api.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module("dptools.api"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
