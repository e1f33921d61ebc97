"""Vectorized insertion and removal of marks in a tokenized corpus."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dptools.arrays.types import Array, BoolArray, FloatArray, IntArray
from dptools.formats.tokens import TokenizedCorpus, Vocabulary
from dptools.text.inventory import INVENTORY
from dptools.text.marks import MARK_SYNTAX, PLACEHOLDER, format_mark


class Insertions(NamedTuple):
    """Pronoun insertions as parallel arrays of shape (insertions,), sorted by row.

    Entry i inserts the pronoun with id `pronouns[i]` before token `positions[i]` of line `rows[i]`.
    """

    rows: IntArray
    positions: IntArray
    pronoun_ids: IntArray
    probabilities: FloatArray

    @classmethod
    def concatenate(cls, parts: Sequence["Insertions"]) -> "Insertions":
        """Concatenate `parts`, which may be empty, column by column."""
        empty = (*np.empty((3, 0), np.int64), np.empty(0))
        return cls(*map(np.concatenate, zip(empty, *parts, strict=True)))

    def take(self, selection: Array) -> "Insertions":
        """Return the entries that `selection`, an index array or a boolean mask, selects."""
        return Insertions._make(column[selection] for column in self)


def compute_mark_mask(corpus: TokenizedCorpus) -> BoolArray:
    """Return whether each token is a mark. Shape: (tokens,)."""
    marks = list(map(MARK_SYNTAX.parse_token, corpus.words))
    return np.array([mark is not None for mark in marks], bool)[corpus.lines.values]


def insert_marks(corpus: TokenizedCorpus, insertions: Insertions) -> TokenizedCorpus:
    """Return a copy of `corpus` with one mark token per insertion."""
    vocabulary = Vocabulary(corpus.words)
    mark_ids = vocabulary.add([format_mark(pronoun.text) for pronoun in INVENTORY.pronouns])
    lines = corpus.lines.insert_values(
        insertions.rows, insertions.positions, mark_ids[insertions.pronoun_ids]
    )
    return TokenizedCorpus(lines, vocabulary)


def split_marks(corpus: TokenizedCorpus) -> tuple[TokenizedCorpus, Insertions]:
    """Return `corpus` without marks, and the marks. A mark outside the inventory has id -1."""
    marks, is_mark = list(map(MARK_SYNTAX.parse_token, corpus.words)), compute_mark_mask(corpus)
    indices = np.flatnonzero(is_mark)
    rows = np.searchsorted(corpus.lines.offsets, indices, "right") - 1
    unmarked = corpus.lines.remove_values(is_mark)
    positions = indices - np.arange(len(indices)) - unmarked.offsets[rows]
    pronoun_ids = INVENTORY.look_up_pronoun_ids(mark or "" for mark in marks)[
        corpus.lines.values[indices]
    ]
    return TokenizedCorpus(unmarked, corpus.vocabulary), Insertions(
        rows, positions, pronoun_ids, np.ones(len(rows))
    )


def compute_placeholder_mask(corpus: TokenizedCorpus) -> BoolArray:
    """Return whether each token is the <zp> placeholder. Shape: (tokens,)."""
    return corpus.lines.values == corpus.vocabulary.find([format_mark(PLACEHOLDER)])[0]


def select_top_pronouns(probabilities: FloatArray, count: int) -> list[list[tuple[int, float]]]:
    """Return each row's top `count` (pronoun id, probability) pairs, in descending order.

    `probabilities` has shape (candidates, pronouns).
    """
    top_ids = np.argsort(-probabilities, axis=1, kind="stable")[:, :count]
    top_probabilities = np.take_along_axis(probabilities, top_ids, axis=1)
    return [
        list(zip(*row, strict=True))
        for row in zip(top_ids.tolist(), top_probabilities.tolist(), strict=True)
    ]


def convert_marks_to_words(
    corpus: TokenizedCorpus, keep_placeholders: bool = True
) -> TokenizedCorpus:
    """Replace each mark by its pronoun. With `keep_placeholders`, token indices do not change."""
    marks = list(map(MARK_SYNTAX.parse_token, corpus.words))
    vocabulary = Vocabulary()
    unmarked_words = [
        word if mark in (None, PLACEHOLDER) else str(mark)
        for mark, word in zip(marks, corpus.words, strict=True)
    ]
    lines = corpus.lines.map_values(vocabulary.add(unmarked_words))
    if not keep_placeholders:
        lines = lines.remove_values(compute_placeholder_mask(corpus))
    return TokenizedCorpus(lines, vocabulary)
