"""The input of a tagger: consecutive lines, with their document boundaries."""

from typing import NamedTuple

import numpy as np

from dptools.arrays.ragged import Ragged, compute_offsets
from dptools.arrays.types import BoolArray, IntArray
from dptools.formats.tokens import TokenizedCorpus, Vocabulary
from dptools.nn.vocabulary import SPECIAL_TOKENS, append_eos
from dptools.text.languages import PAUSE, SOURCE, load_language_config

# The mean number of lines that concatenation merges into one.
_MEAN_CONCATENATED_LINES = 5


def build_input_corpus(corpus: TokenizedCorpus) -> TokenizedCorpus:
    """Append EOS to each line, and add the special tokens and line separators to the vocabulary."""
    vocabulary = Vocabulary([*SPECIAL_TOKENS, PAUSE, *load_language_config(SOURCE)["clause_ends"]])
    lines = append_eos(corpus.lines.map_values(vocabulary.add(corpus.words)))
    return TokenizedCorpus(lines, vocabulary)


def count_context_lines(is_empty: BoolArray, span_starts: IntArray | int = 0) -> IntArray:
    """Return the number of preceding lines in each line's document: [lines].

    A document starts after an empty line, and at each row in `span_starts`.
    """
    rows = np.arange(len(is_empty))
    is_document_start = np.roll(is_empty, 1) | np.isin(rows, span_starts)
    return rows - np.maximum.accumulate(rows * is_document_start)


class DocumentBatch(NamedTuple):
    """Lines of token ids, EOS included, and how much document context precedes each line."""

    lines: Ragged
    context_line_counts: IntArray  # [lines]

    @classmethod
    def from_lines(cls, lines: Ragged, span_starts: IntArray | int = 0) -> "DocumentBatch":
        """Build a batch whose documents start after EOS-only lines and at `span_starts`."""
        return cls(lines, count_context_lines(lines.lengths == 1, span_starts))

    def concatenate_lines(
        self,
        is_selected: BoolArray,
        vocabulary: Vocabulary,
        is_punctuation: BoolArray,
        rng: np.random.Generator,
    ) -> "DocumentBatch":
        """Join selected lines to their successors at random, and punctuate them like prose.

        A separator replaces the EOS of a joined line, so every token keeps its flat index.
        `is_selected` is [lines] and `is_punctuation` is [vocabulary].
        """
        lines, eos_indices = self.lines, self.lines.offsets[1:] - 1
        has_text = lines.lengths > 1
        has_successor = np.append((self.context_line_counts > 0)[1:] & has_text[1:], False)
        is_joined = is_selected & has_text & has_successor
        is_joined &= rng.random(lines.row_count) > 1 / _MEAN_CONCATENATED_LINES
        clause_end_ids = vocabulary.find(load_language_config(SOURCE)["clause_ends"])
        pause_id = vocabulary.find([PAUSE])[0]
        token_ids = lines.values.copy()
        token_ids[(token_ids == pause_id) & is_selected[lines.row_ids]] = clause_end_ids[0]
        separator_ids = rng.choice(clause_end_ids, is_joined.sum())
        join_indices = eos_indices[is_joined]
        token_ids[join_indices] = np.where(
            is_punctuation[token_ids[join_indices - 1]], pause_id, separator_ids
        )
        is_boundary = np.append(True, ~is_joined)
        span_starts = compute_offsets(is_boundary[:-1])[
            np.flatnonzero(self.context_line_counts == 0)
        ]
        return DocumentBatch.from_lines(Ragged(token_ids, lines.offsets[is_boundary]), span_starts)
