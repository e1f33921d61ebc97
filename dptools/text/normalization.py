"""Character-level Unicode normalization."""

import unicodedata
from collections.abc import Callable

_ASCII_QUOTES = {"‘": "'", "’": "'", "ʼ": "'", "´": "'", "`": "'", "“": '"', "”": '"'}


def normalize_character(character: str) -> str:
    """Apply NFKC, map whitespace and quotes to ASCII, and delete control and format characters."""
    if character.isspace():
        return " "
    if unicodedata.category(character) in ("Cc", "Cf"):
        return ""
    return _ASCII_QUOTES.get(character) or unicodedata.normalize("NFKC", character)


class CharacterTable(dict[int, str]):
    """A str.translate table that computes each entry with `convert` on first lookup."""

    def __init__(self, convert: Callable[[str], str]) -> None:
        super().__init__()
        self._convert = convert

    def __missing__(self, code_point: int) -> str:
        self[code_point] = self._convert(chr(code_point))
        return self[code_point]
