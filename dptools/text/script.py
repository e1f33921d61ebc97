"""Detection and conversion of simplified and traditional script. Models use simplified script."""

from collections.abc import Sequence
from functools import cache

import opencc

from dptools.formats.escapes import unescape_text
from dptools.text.languages import SOURCE, get_source_script_pattern, load_language_config
from dptools.text.normalization import CharacterTable, normalize_character


@cache
def _load_converter() -> opencc.OpenCC:
    return opencc.OpenCC("t2s")


def _simplify_character(character: str) -> str:
    # Context-free conversion preserves length, and normalizes a word identically in both scripts.
    if not get_source_script_pattern().match(character):
        return character
    for _ in range(2):
        character = load_language_config(SOURCE)["variants"].get(
            character
        ) or _load_converter().convert(character)
    return character


def _classify_character(character: str) -> str:
    """Return "T" for a traditional-only character, "S" for a simplified-only one, and else ""."""
    if not get_source_script_pattern().match(character):
        return ""
    is_simplified, is_traditional = (
        bool(character.encode(encoding, "ignore")) for encoding in ("gb2312", "big5")
    )
    if is_traditional and not is_simplified and _simplify_character(character) != character:
        return "T"
    return "S" if is_simplified and not is_traditional else ""


_SIMPLIFICATION_TABLE = CharacterTable(_simplify_character)
_SCRIPT_CLASS_TABLE = CharacterTable(_classify_character)


_COMPARISON_TABLE = CharacterTable(
    lambda character: to_simplified("".join(filter(str.isalnum, normalize_character(character))))
)


def compute_comparison_key(text: str) -> str:
    """Return the letters and digits of `text`, unescaped and normalized, in simplified script.

    A raw line and its tokens have the same key.
    """
    return unescape_text(text).translate(_COMPARISON_TABLE)


def to_simplified(text: str) -> str:
    """Convert `text` to simplified script, character by character."""
    return text.translate(_SIMPLIFICATION_TABLE)


def _compute_script_score(text: str) -> int:
    """Return the count of traditional-only characters minus that of simplified-only ones."""
    classes = text.translate(_SCRIPT_CLASS_TABLE)
    return 2 * classes.count("T") - len(classes)


class ScriptTracker:
    """A stateful script detector for the lines of one stream."""

    def __init__(self) -> None:
        self._last_score = 0

    def detect_traditional(self, lines: Sequence[str]) -> list[bool]:
        """Return whether each line is in traditional script.

        An ambiguous line inherits the script of the previous line or, at the start of the stream,
        of the first unambiguous one in `lines`.
        """
        scores = [_compute_script_score(line) for line in lines]
        self._last_score = self._last_score or next(filter(None, scores), 0)
        is_traditional = []
        for score in scores:
            self._last_score = score or self._last_score
            is_traditional.append(self._last_score > 0)
        return is_traditional
