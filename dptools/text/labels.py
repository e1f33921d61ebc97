"""Parsing of pronoun labels: marks with an optional role suffix, as in <zp>_S."""

import re
from collections.abc import Sequence

from dptools.errors import UserError
from dptools.formats.lines import InputPath, get_display_name
from dptools.text.marks import MARK_SYNTAX, Mark, MarkedLine

# UN means that the pronoun has no English translation. Pq is mZPRT's misspelling of Pa.
_ROLE_BY_SUFFIX = {"UN": "UN", "Pa": "Pa", "Pq": "Pa", "S": "S", "O": "O", "P": "P", "R": "R"}
_SUFFIX_PATTERN = re.compile("_([A-Za-z]+)")


def _parse_line(line: str, exact_roles: bool) -> MarkedLine:
    """Move each role suffix from the text to its mark. Raise ValueError for an unknown role."""
    text, marks = MARK_SYNTAX.split(line)
    offsets = [*(mark.position for mark in marks), len(text)]
    plain_text, labels = text[: offsets[0]], []
    for mark, end in zip(marks, offsets[1:], strict=True):
        start, role = mark.position, ""
        if match := _SUFFIX_PATTERN.match(text, start, end):
            role = next(filter(match[1].startswith, _ROLE_BY_SUFFIX), "")
            if not role or (exact_roles and role != match[1]):
                raise ValueError(f"<{mark.pronoun}>_{match[1][:20]} has an unknown role")
            start = match.start(1) + len(role)
        labels.append(Mark(len(plain_text), mark.pronoun, _ROLE_BY_SUFFIX.get(role)))
        plain_text += text[start:end]
    return MarkedLine(plain_text, labels)


def parse_labels(
    lines: Sequence[str], name: InputPath, exact_roles: bool = True
) -> list[MarkedLine]:
    """Separate each line into text and marks with roles. `name` identifies the input in errors.

    Latin letters directly after a role are an error with `exact_roles`, and otherwise text.
    """
    parsed = []
    for line_number, line in enumerate(lines, 1):
        try:
            parsed.append(_parse_line(line, exact_roles))
        except ValueError as error:
            raise UserError(
                f"{get_display_name(name)}, line {line_number}: {error}. The roles are "
                f"{', '.join(sorted(set(_ROLE_BY_SUFFIX.values())))}; "
                "separate a role from a following word with a space."
            ) from None
    return parsed
