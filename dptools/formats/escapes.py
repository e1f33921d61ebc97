"""Moses escaping, which keeps tokens distinct from the syntax of tables, models and marks."""

import re

_ENTITIES = {
    "&": "&amp;",
    "|": "&#124;",
    "<": "&lt;",
    ">": "&gt;",
    "'": "&apos;",
    '"': "&quot;",
    "[": "&#91;",
    "]": "&#93;",
}
_CHARACTERS = {entity: character for character, entity in _ENTITIES.items()}
_SPECIAL_CHARACTER = re.compile(f"[{re.escape(''.join(_ENTITIES))}]")
ENTITY_PATTERN = re.compile("|".join(_CHARACTERS))

# Tags and runs of bars are one token in every language, so detokenization preserves them.
MARKUP_PATTERN = re.compile(r"(</?[A-Za-z]{1,20}>|\|+)")


def escape_text(text: str) -> str:
    """Replace the characters that Moses reserves by entities."""
    return _SPECIAL_CHARACTER.sub(lambda match: _ENTITIES[match[0]], text)


def unescape_text(text: str) -> str:
    """Invert `escape`."""
    return ENTITY_PATTERN.sub(lambda match: _CHARACTERS[match[0]], text) if "&" in text else text
