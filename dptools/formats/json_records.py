"""Streaming input of the records in a JSON array or a JSON Lines file."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

from dptools.errors import UserError
from dptools.formats.document_types import (
    JSON_TYPE,
    detect_document_type_by_content,
    detect_document_type_by_name,
)

# Numbers keep their spelling: 1.50 is text here.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None)
_WHITESPACE = re.compile(r"\s*")
_MIN_BUFFERED_LINES = 1000
_MAX_DEPTH = 3


class Record(NamedTuple):
    """A JSON object, and the 1-based number of its first line. It is empty for an empty line."""

    line_number: int
    content: dict[str, Any]


def is_json(name: str, head: Sequence[str]) -> bool:
    """Return whether a file's `name` or `head`, its first lines, indicate JSON or JSON Lines."""
    return JSON_TYPE in (detect_document_type_by_name(name), detect_document_type_by_content(head))


class _Scanner:
    """A cursor over JSON text that buffers whole lines, so that no token is split."""

    def __init__(self, lines: Iterable[str], name: str) -> None:
        self._lines, self._name = iter(lines), name
        self._text, self._offset = "", 0
        self.line_number = 1

    def _extend_buffer(self) -> bool:
        remainder = self._text[self._offset :]
        # Doubling keeps the repeated parsing of one large value linear.
        lines = list(islice(self._lines, max(_MIN_BUFFERED_LINES, remainder.count("\n"))))
        self._text, self._offset = remainder + "".join(f"{line}\n" for line in lines), 0
        return bool(lines)

    def _move_to(self, offset: int) -> None:
        self.line_number += self._text.count("\n", self._offset, offset)
        self._offset = offset

    def build_error(self, cause: str) -> UserError:
        """Return an error for the current line."""
        return UserError(
            f"{self._name}, line {self.line_number}: expected one JSON object per line, or an "
            f"array of objects ({cause})."
        )

    def peek_character(self) -> str:
        """Skip whitespace, and return the next character, or "" at the end of the input."""
        while True:
            self._move_to(_WHITESPACE.match(self._text, self._offset).end())  # type: ignore[union-attr]
            if self._offset < len(self._text) or not self._extend_buffer():
                return self._text[self._offset : self._offset + 1]

    def skip_character(self, character: str) -> bool:
        """Consume `character` if it is next, and return whether it was."""
        is_next = self.peek_character() == character
        self._offset += is_next
        return is_next

    def read_record(self) -> Record:
        """Consume an object, or an array, whose keys become 1-based positions."""
        if self.peek_character() not in ("{", "["):
            raise self.build_error("this value is not an object")
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._offset)
                break
            except RecursionError:
                raise self.build_error("the value is nested too deeply") from None
            except json.JSONDecodeError as error:
                line_number = self.line_number + self._text.count("\n", self._offset, error.pos)
                if error.pos < len(self._text) or not self._extend_buffer():
                    raise self.build_error(f"line {line_number}: {error.msg}") from None
        if isinstance(value, list):
            value = {str(position): cell for position, cell in enumerate(value, 1)}
        record = Record(self.line_number, value)
        self._move_to(end)
        return record


def parse_records(lines: Iterable[str], name: str) -> Iterator[Record]:
    """Yield the objects of a sequence of objects and arrays of objects."""
    scanner, previous_line_number = _Scanner(lines, name), None
    while scanner.peek_character():
        if previous_line_number and scanner.line_number > previous_line_number + 1:
            yield Record(scanner.line_number - 1, {})
        if not scanner.skip_character("["):
            yield scanner.read_record()
        elif not scanner.skip_character("]"):
            yield scanner.read_record()
            while scanner.skip_character(","):
                yield scanner.read_record()
            if not scanner.skip_character("]"):
                raise scanner.build_error("a comma or ] is missing")
        previous_line_number = scanner.line_number


def flatten_object(content: Mapping[str, Any], max_depth: int = _MAX_DEPTH) -> dict[str, list[str]]:
    """Return the strings under each dotted key: one for a scalar, or those of a list of scalars."""
    fields: dict[str, list[str]] = {}
    for key, value in content.items():
        if isinstance(value, str):
            fields[key] = [value]
        elif isinstance(value, dict):
            nested_fields = flatten_object(value, max_depth - 1) if max_depth else {}
            fields |= {f"{key}.{nested_key}": texts for nested_key, texts in nested_fields.items()}
        else:
            values = value if isinstance(value, list) else [value]
            if not any(isinstance(element, dict | list) for element in values):
                fields[key] = ["" if element is None else str(element) for element in values]
    return fields


def expand_record(record: Record, script: re.Pattern[str]) -> list[Record] | None:
    """Return the records inside a container such as {"data": [...]}, or None for any other record.

    A container has text in `script` only inside lists of objects.
    """
    lists = [
        value
        for value in record.content.values()
        if isinstance(value, list) and value and all(isinstance(item, dict) for item in value)
    ]

    def count_texts(content: Mapping[str, Any]) -> int:
        return sum(
            bool(script.search("".join(texts))) for texts in flatten_object(content).values()
        )

    if not lists or count_texts(record.content):
        return None
    lists = [objects for objects in lists if any(map(count_texts, objects))]
    return [Record(record.line_number, item) for objects in lists for item in objects] or None
