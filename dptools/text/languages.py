"""Per-language configuration files."""

import re
import tomllib
from functools import cache
from importlib import resources
from typing import Any

SOURCE, TARGET = "zh", "en"
# The token for a clause-separating space, which subtitles use instead of a comma.
PAUSE = "\u2581"


@cache
def load_language_config(language: str) -> dict[str, Any]:
    """Load the TOML configuration of the language with the code `language`."""
    resource = resources.files("dptools.text").joinpath(f"{language}.toml")
    return tomllib.loads(resource.read_text(encoding="utf-8"))


@cache
def get_source_script_pattern() -> re.Pattern[str]:
    """Return a pattern that matches one character of the source language's script."""
    return re.compile(f"[{load_language_config(SOURCE)['letters']}]")
