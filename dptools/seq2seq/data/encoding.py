"""Normalization and subword encoding of raw lines with marks."""

import re
import unicodedata
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from dptools.arrays.ragged import Ragged, compute_offsets
from dptools.arrays.types import Int64Array
from dptools.formats.escapes import unescape_text
from dptools.runtime.threads import get_thread_count
from dptools.seq2seq.data.subwords import (
    NO_PRONOUN_LABEL,
    UNKNOWN_LABEL,
    SubwordVocabularies,
    encode_mark_ids,
)
from dptools.text.inventory import INVENTORY
from dptools.text.languages import PAUSE
from dptools.text.marks import MARK_SYNTAX, PLACEHOLDER, Mark
from dptools.text.normalization import CharacterTable, normalize_character
from dptools.text.script import compute_comparison_key, to_simplified

_SPACE_PATTERN = re.compile(f"[ {PAUSE}]+")
_SOURCE_TABLE = CharacterTable(lambda character: to_simplified(normalize_character(character)))
_TARGET_TABLE = CharacterTable(normalize_character)
# Preserves punctuation, so that output in the source language has that language's punctuation.
_MONOLINGUAL_TABLE = CharacterTable(
    lambda character: (
        character
        if unicodedata.category(character).startswith("P")
        else character.translate(_SOURCE_TABLE)
    )
)


def _normalize_text(text: str, table: CharacterTable) -> str:
    return _SPACE_PATTERN.sub(" ", unescape_text(text).translate(table)).lstrip()


def normalize_source(text: str, monolingual: bool) -> str:
    """Normalize the escapes, characters, script and spaces of a source line without marks."""
    return _normalize_text(text, _MONOLINGUAL_TABLE if monolingual else _SOURCE_TABLE)


def normalize_target(text: str, monolingual: bool) -> str:
    """Normalize a target line. A monolingual target is normalized like its source."""
    return _normalize_text(text, _MONOLINGUAL_TABLE if monolingual else _TARGET_TABLE)


def _get_pronoun_label(mark: Mark) -> int:
    return INVENTORY.ids_by_form.get(to_simplified(mark.pronoun), UNKNOWN_LABEL)


def _compute_alphanumeric_offsets(text: str, marks: Sequence[Mark]) -> list[int]:
    """Count the alphanumeric characters before each mark, which tokenization does not change."""
    return [len(compute_comparison_key(text[: mark.position])) for mark in marks]


def assign_labels(text: str, marks: Sequence[Mark], labeled_line: str) -> list[int]:
    """Return a label for each of `marks`, taken from the marks of `labeled_line`.

    A dropped pronoun's position is often ambiguous, so marks are matched greedily by distance.
    An unmatched mark gets `NO_PRONOUN_LABEL`.
    """
    labeled_text, gold_marks = MARK_SYNTAX.split(labeled_line)
    offsets = _compute_alphanumeric_offsets(text, marks)
    gold_offsets = _compute_alphanumeric_offsets(labeled_text, gold_marks)
    candidates = sorted(
        (abs(offset - gold_offset), mark_index, gold_index)
        for mark_index, offset in enumerate(offsets)
        for gold_index, gold_offset in enumerate(gold_offsets)
    )
    matches: dict[int, int] = {}
    for _, mark_index, gold_index in candidates:
        if mark_index not in matches and gold_index not in matches.values():
            matches[mark_index] = gold_index
    gold_labels = [_get_pronoun_label(mark) for mark in gold_marks]
    return [
        gold_labels[matches[index]] if index in matches else NO_PRONOUN_LABEL
        for index in range(len(marks))
    ]


def expand_marks(line: str) -> str:
    """Replace each pronoun mark by its pronoun as plain text, and keep the placeholders."""
    return MARK_SYNTAX.pattern.sub(
        lambda match: match[0] if match[1] == PLACEHOLDER else match[1], line
    )


class TextEncoder:
    """Encodes raw lines as rows of int32 token ids."""

    def __init__(self, vocabularies: SubwordVocabularies, monolingual: bool) -> None:
        self._vocabularies, self._monolingual = vocabularies, monolingual

    @cached_property
    def _character_counts(self) -> Int64Array:
        """The length of each source subword. A UTF-8 lead byte counts 1, a continuation byte 0."""
        vocabulary = self._vocabularies.source
        subwords = vocabulary.id_to_piece(list(range(len(vocabulary))))
        return np.array(
            [
                int(subword[3:5], 16) >> 6 != 0b10 if vocabulary.is_byte(token_id) else len(subword)
                for token_id, subword in enumerate(subwords)
            ]
        )

    def encode_target(self, lines: Sequence[str]) -> Ragged:
        """Encode target lines, without EOS."""
        normalized = [normalize_target(line, self._monolingual) for line in lines]
        return Ragged.from_lists(
            self._vocabularies.target.encode(normalized, num_threads=get_thread_count())
        )

    def encode_source(
        self, lines: Sequence[str], labeled_lines: Sequence[str] | None = None
    ) -> Ragged:
        """Encode source lines, without EOS, with one mark id per mark.

        Marks do not affect segmentation: each is inserted before the subword that contains its
        position. `labeled_lines` are the same lines with projected or gold marks.
        """
        parsed_lines = [MARK_SYNTAX.split(line) for line in lines]
        normalized = [normalize_source(text, self._monolingual) for text, _ in parsed_lines]
        unmarked = Ragged.from_lists(
            self._vocabularies.source.encode(normalized, num_threads=get_thread_count())
        )
        records: list[tuple[int, int, int, int]] = []
        for row, (text, marks) in enumerate(parsed_lines):
            if marks and normalized[row]:
                labels = [UNKNOWN_LABEL] * len(marks)
                if labeled_lines is not None:
                    labels = assign_labels(text, marks, labeled_lines[row])
                for mark, label in zip(marks, labels, strict=True):
                    offset = len(normalize_source(text[: mark.position], self._monolingual))
                    records.append((row, offset, _get_pronoun_label(mark), label))
        rows, offsets, predicted_labels, gold_labels = np.array(records, np.int64).reshape(-1, 4).T
        character_offsets = compute_offsets(self._character_counts[unmarked.values])
        token_indices = character_offsets[1:].searchsorted(
            character_offsets[unmarked.offsets[rows]] + offsets, "right"
        )
        positions = np.minimum(token_indices, unmarked.offsets[rows + 1]) - unmarked.offsets[rows]
        mark_ids = encode_mark_ids(predicted_labels, gold_labels)
        return unmarked.insert_values(rows, positions, mark_ids)
