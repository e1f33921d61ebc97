"""Parsing and rendering of marks: restored pronouns in angle brackets."""

import json
import re
from collections.abc import Iterable, Mapping
from enum import StrEnum
from typing import Any, NamedTuple

from dptools.text.inventory import INVENTORY

PLACEHOLDER = "zp"


class MarkStyle(StrEnum):
    """The output format of restored pronouns."""

    MARKS = "marks"
    PLAIN = "plain"
    PLACEHOLDER = "placeholder"
    JSONL = "jsonl"


class Mark(NamedTuple):
    """A pronoun to insert before the character (or token) at index `position` of a line."""

    position: int
    pronoun: str
    # The grammatical role, where a gold label or the annotator gives one.
    role: str | None = None
    # Fields of the mark's JSONL record in addition to "offset" and "pronoun".
    details: Mapping[str, Any] = {}


class MarkedLine(NamedTuple):
    """A raw line without its marks, and the marks by character offset."""

    text: str
    marks: list[Mark]


def format_mark(pronoun: str) -> str:
    """Enclose `pronoun` in angle brackets."""
    return f"<{pronoun}>"


class MarkSyntax:
    """A parser for the marks of one language. Any other string in angle brackets is text."""

    def __init__(self, pronouns: Iterable[str]) -> None:
        self.pattern = re.compile(format_mark(f"({'|'.join([PLACEHOLDER, *pronouns])})"))

    def split(self, line: str) -> tuple[str, list[Mark]]:
        """Return `line` without its marks, and the marks by character offset."""
        if "<" not in line:
            return line, []
        parts = self.pattern.split(line)
        marks, position = [], 0
        for text, pronoun in zip(parts[::2], parts[1::2], strict=False):
            position += len(text)
            marks.append(Mark(position, pronoun))
        return "".join(parts[::2]), marks

    def strip(self, line: str) -> str:
        """Return `line` without its marks."""
        return self.pattern.sub("", line)

    def parse_token(self, token: str) -> str | None:
        """Return the pronoun of a mark in simplified script, or None if `token` is not a mark."""
        match = self.pattern.fullmatch(token)
        return INVENTORY.to_simplified(match[1]) if match else None


MARK_SYNTAX = MarkSyntax(INVENTORY.mark_forms)


def render_line(
    text: str, marks: Iterable[Mark], style: str = MarkStyle.MARKS, **details: Any
) -> str:
    """Insert `marks` into the raw line `text` in `style`. Only JSONL includes `details`."""
    sorted_marks = sorted(marks, key=lambda mark: mark.position)
    if style == MarkStyle.JSONL:
        return _serialize_record(text, sorted_marks, details)
    parts, start = [], 0
    for mark in sorted_marks:
        parts += [text[start : mark.position], _format_pronoun(mark.pronoun, style)]
        start = mark.position
    return "".join([*parts, text[start:]])


def _format_pronoun(pronoun: str, style: str) -> str:
    if style == MarkStyle.PLAIN:
        return "" if pronoun == PLACEHOLDER else pronoun
    return format_mark(PLACEHOLDER if style == MarkStyle.PLACEHOLDER else pronoun)


def _serialize_record(text: str, marks: list[Mark], details: Mapping[str, Any]) -> str:
    records = [{"offset": mark.position, "pronoun": mark.pronoun, **mark.details} for mark in marks]
    line = json.dumps({"text": text, "marks": records, **details}, ensure_ascii=False)
    # Escape NEL, LS and PS, so that str.splitlines and similar readers get one record per line.
    return re.sub("[\x85\u2028\u2029]", lambda match: f"\\u{ord(match[0]):04x}", line)
