"""The user's approvals of settings that run programs or contact hosts.

A work directory may come from someone else, so approvals are stored in the user's state directory.
"""

import hashlib
import os
import shlex
from pathlib import Path

from dptools.errors import UserError
from dptools.workspace.layout import Workspace


def _needs_approval(name: str) -> bool:
    return name.endswith("_COMMAND") or name == "TVSUB_REPOSITORY"


def _get_approval_path(name: str, value: str) -> Path:
    state_directory = Path(os.environ.get("XDG_STATE_HOME", ""))
    if not state_directory.is_absolute():
        state_directory = Path.home() / ".local" / "state"
    digest = hashlib.sha256(os.fsencode(f"{name}={value}")).hexdigest()
    return state_directory / "dptools" / "approved" / digest


def approve_setting(name: str, value: str) -> None:
    """Record that this user gave `value` for the setting `name`, if that needs approval."""
    if not (value and _needs_approval(name)) or (path := _get_approval_path(name, value)).exists():
        return
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.touch()
    except OSError as error:
        raise UserError(
            f"Cannot record the approval of {name} in {path.parent}: {error.strerror}. "
            "Set XDG_STATE_HOME to a writable directory."
        ) from None


def require_approval(workspace: Workspace, name: str) -> None:
    """Raise UserError if the stored setting `name` needs an approval that this user lacks."""
    value = workspace.read_setting(name) if _needs_approval(name) else ""
    if not value or _get_approval_path(name, value).exists():
        return
    # Control characters could hide a part of the value on a terminal.
    visible_value = "".join(
        character if character.isprintable() else ascii(character)[1:-1] for character in value
    )
    raise UserError(
        f"{workspace.root} stores a {name} that you have not approved:\n  {visible_value}\n"
        "To approve it, run make again with this argument:\n"
        f"  {name}={shlex.quote(visible_value.replace('$', '$$'))}\n"
        f"To use the default instead, pass {name}= with no value."
    )
