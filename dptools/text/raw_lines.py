"""Tokenization of raw source lines, and lossless projection of insertions back onto them."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import accumulate, groupby
from operator import itemgetter
from typing import Any

import numpy as np

from dptools.arrays.types import BoolArray, IntArray
from dptools.formats.escapes import unescape_text
from dptools.formats.tokens import TokenizedCorpus
from dptools.text.chinese import compute_gap_offsets, join_tokens, segment_marked_line
from dptools.text.insertions import Insertions
from dptools.text.inventory import INVENTORY
from dptools.text.literals import Literal, find_enclosing_literal, find_literals, has_source_text
from dptools.text.marks import MARK_SYNTAX, Mark, MarkedLine
from dptools.text.script import ScriptTracker

PROBABILITY_DIGITS = 4


class RawLines:
    """A batch of raw lines and their `tokens`. Existing marks are tokens too, and are preserved.

    All batches of one stream must use the same `script_tracker`.
    """

    def __init__(self, lines: Sequence[str], script_tracker: ScriptTracker | None = None) -> None:
        self.lines, self._script_tracker = lines, script_tracker or ScriptTracker()
        self._segmentations = [segment_marked_line(line) for line in lines]
        self._gap_offsets: dict[int, list[int]] = {}
        self._literals: dict[int, list[Literal]] = {}
        self.tokens = TokenizedCorpus.from_lines(
            [join_tokens(*segmentation) for segmentation in self._segmentations]
        )

    @cached_property
    def _is_traditional(self) -> list[bool]:
        return self._script_tracker.detect_traditional(self.lines)

    def _get_literals(self, row: int) -> list[Literal]:
        if row not in self._literals:
            self._literals[row] = find_literals(MARK_SYNTAX.strip(self.lines[row]))
        return self._literals[row]

    def has_source_text(self, row: int) -> bool:
        """Return whether line `row` has source-language text outside its marks and literals."""
        return has_source_text(MARK_SYNTAX.strip(self.lines[row]), self._get_literals(row))

    def allows_insertion(self, row: int, position: int) -> bool:
        """Return whether line `row` has source text, and gap `position` is outside its literals."""
        return self.has_source_text(row) and not find_enclosing_literal(
            self._get_literals(row), self._get_gap_offset(row, position)
        )

    def get_character_offset(self, row: int, position: int) -> int:
        """Return the offset of gap `position`, or of the start of a literal that contains it."""
        offset = self._get_gap_offset(row, position)
        literal = find_enclosing_literal(self._get_literals(row), offset)
        return literal.start if literal else offset

    def _get_gap_offset(self, row: int, position: int) -> int:
        """Return the offset of the gap before token `position` in line `row` without its marks."""
        words, marks = self._segmentations[row]
        if row not in self._gap_offsets:
            self._gap_offsets[row] = compute_gap_offsets(MARK_SYNTAX.strip(self.lines[row]), words)
        # Existing mark k has the token index marks[k].position + k.
        preceding_mark_count = bisect_left(
            range(len(marks)), position, key=lambda k: marks[k].position + k
        )
        return self._gap_offsets[row][position - preceding_mark_count]

    def get_pronoun_text(self, row: int, pronoun_id: int) -> str:
        """Return a pronoun in the script of line `row`."""
        text = INVENTORY.pronouns[pronoun_id].text
        return INVENTORY.to_traditional(text) if self._is_traditional[row] else text

    def apply_insertions(
        self, insertions: Insertions, mark_details: Sequence[Mapping[str, Any]] = ()
    ) -> list[MarkedLine]:
        """Return the raw lines with their existing marks and one new mark per insertion.

        `mark_details` is empty, or has the additional JSONL fields of each insertion.
        """
        new_marks = defaultdict(list)
        entries = zip(*(column.tolist() for column in insertions), strict=True)
        for index, (row, position, pronoun_id, probability) in enumerate(entries):
            details = {"probability": round(probability, PROBABILITY_DIGITS)}
            details.update(mark_details[index] if mark_details else {})
            mark = Mark(
                self.get_character_offset(row, position),
                self.get_pronoun_text(row, pronoun_id),
                details=details,
            )
            new_marks[row].append((position, mark))
        lines = []
        # Evaluating _is_traditional updates the stream's tracker even if there are no insertions.
        for row in range(len(self._is_traditional)):
            text, marks = MARK_SYNTAX.split(self.lines[row])
            # Sorting by token index orders new and existing marks that have the same offset.
            existing_marks = [
                (word_mark.position + index, marks[index])
                for index, word_mark in enumerate(self._segmentations[row][1])
            ]
            marks = [mark for _, mark in sorted(new_marks[row] + existing_marks, key=itemgetter(0))]
            lines.append(MarkedLine(text, marks))
        return lines


def compute_insertion_mask(
    tokens: TokenizedCorpus, rows: IntArray, positions: IntArray
) -> BoolArray:
    """Apply `RawLines.allows_insertion` to tokens whose raw lines are not available.

    `rows`, `positions` and the result have shape (candidates,). `rows` is sorted.
    """
    words = [unescape_text(word) for word in tokens.words]
    is_allowed: list[bool] = []
    for row, candidates in groupby(
        zip(rows.tolist(), positions.tolist(), strict=True), itemgetter(0)
    ):
        line_words = [words[word_id] for word_id in tokens.lines.get_row(row).tolist()]
        text = " ".join(line_words)
        literals = find_literals(text)
        is_source_line = has_source_text(text, literals)
        offsets = list(accumulate((len(word) + 1 for word in line_words), initial=0))
        is_allowed += [
            is_source_line and not find_enclosing_literal(literals, offsets[position])
            for _, position in candidates
        ]
    return np.array(is_allowed, bool)
