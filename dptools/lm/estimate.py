"""Interpolated modified Kneser-Ney estimation (Chen and Goodman 1998), compatible with lmplz."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from dptools.arrays.hashing import KeyIndex, find_first_occurrences
from dptools.arrays.prefetch import prefetch_ahead
from dptools.arrays.ragged import Ragged
from dptools.arrays.types import (
    Float32Array,
    Float64Array,
    Int32Array,
    Int64Array,
    IntArray,
    UInt64Array,
)
from dptools.errors import UserError
from dptools.formats.escapes import escape_text
from dptools.formats.tokens import TokenizedCorpus, Vocabulary
from dptools.runtime.jit import kernel
from dptools.runtime.progress import track_progress
from dptools.runtime.threads import map_in_threads

logger = logging.getLogger(__name__)

SPECIAL_WORDS = ("<unk>", "<s>", "</s>")
UNK_ID, BOS_ID, EOS_ID = range(3)
_RESERVED_WORDS = frozenset([*SPECIAL_WORDS, "<UNK>"])
_FALLBACK_DISCOUNTS = (0.0, 0.5, 1.0, 1.5)
_BLOCK_TOKENS = 1 << 18


@dataclass
class NgramTable:
    """The n-grams of one order. Every array is (n-grams,), indexed by n-gram id."""

    context_ids: Int32Array  # the (n-1)-gram without the last word
    word_ids: Int32Array  # the last word
    suffix_ids: Int32Array  # the (n-1)-gram without the first word
    log_probabilities: Float32Array
    log_backoffs: Float32Array  # 0 for an n-gram that is not a context


@dataclass(frozen=True)
class NgramModel:
    """A backoff model in log10, with one table per order, starting with the unigrams."""

    words: list[str]
    tables: list[NgramTable]

    def expand_ngrams(self, order: int, start: int, end: int) -> Int32Array:
        """Return the word ids, (end - start, order), of the n-grams with ids in [start, end)."""
        ngram_ids: IntArray = np.arange(start, end)
        word_ids = np.empty((len(ngram_ids), order), np.int32)
        for position in reversed(range(order)):
            word_ids[:, position] = self.tables[position].word_ids[ngram_ids]
            ngram_ids = self.tables[position].context_ids[ngram_ids]
        return word_ids


def escape_reserved_word(word: str) -> str:
    """Escape a corpus token such as <s>, so that the model treats it as an ordinary word."""
    return escape_text(word) if word in _RESERVED_WORDS else word


def read_training_text(batches: Iterable[Sequence[str]]) -> TokenizedCorpus:
    """Encode batches of lines with a vocabulary that starts with SPECIAL_WORDS."""
    corpus = TokenizedCorpus.from_batches(batches)
    vocabulary = Vocabulary(SPECIAL_WORDS)
    word_ids = vocabulary.add([escape_reserved_word(word) for word in corpus.words])
    return TokenizedCorpus(corpus.lines.map_values(word_ids), vocabulary)


@kernel
def _concatenate_sentences(lines: Ragged) -> Int32Array:
    """Concatenate the lines, each in <s> and </s>. Skip empty lines, which end documents."""
    tokens, offset = np.empty(len(lines.values) + 2 * len(lines.offsets), np.int32), 0
    for row in range(len(lines.offsets) - 1):
        if lines.offsets[row + 1] > lines.offsets[row]:
            tokens[offset] = BOS_ID
            for word in lines.values[lines.offsets[row] : lines.offsets[row + 1]]:
                tokens[offset + 1], offset = word, offset + 1
            tokens[offset + 1], offset = EOS_ID, offset + 2
    return tokens[:offset]


@kernel
def _compute_ngram_keys(
    tokens: Int32Array, context_ids: Int32Array, order: int
) -> tuple[Int64Array, UInt64Array]:
    """Return the start position and `context id << 32 | word id` of each n-gram occurrence."""
    starts, keys = np.empty(len(context_ids), np.int64), np.empty(len(context_ids), np.uint64)
    count = 0
    for start in range(len(context_ids)):
        if context_ids[start] >= 0 and tokens[start + order - 2] != EOS_ID:
            context, word = np.uint64(context_ids[start]), np.uint64(tokens[start + order - 1])
            starts[count], keys[count], count = start, context << np.uint64(32) | word, count + 1
    return starts[:count], keys[:count]


@kernel
def _count_ids(ids: Int32Array, size: int) -> Int32Array:
    """Count like np.bincount, in a third of the memory. Negative ids are ignored."""
    counts = np.zeros(size, np.int32)
    for index in range(len(ids)):
        prefetch_ahead(counts, ids, index)
        if ids[index] >= 0:
            counts[ids[index]] += 1
    return counts


def _index_ngrams(
    tokens: Int32Array, ngram_ids: Int32Array, order: int, expected_size: int
) -> NgramTable:
    """Return the distinct n-grams of `order`, with zero weights.

    `ngram_ids` is (tokens,): the id of the (n-1)-gram that starts at each token, or -1. It is
    overwritten with the ids of the n-grams.
    """
    ngram_index, blocks = KeyIndex(expected_size), []

    def compute_block_keys(start: int) -> tuple[Int64Array, UInt64Array]:
        return _compute_ngram_keys(tokens[start:], ngram_ids[start : start + _BLOCK_TOKENS], order)

    starts = range(0, len(tokens), _BLOCK_TOKENS)
    for start, (positions, keys) in zip(
        starts, map_in_threads(compute_block_keys, starts), strict=True
    ):
        block_ids, previous_size = ngram_ids[start:], len(ngram_index)
        ids = ngram_index.add(keys)
        new_positions = positions[find_first_occurrences(ids, previous_size)]
        blocks.append(
            (
                block_ids[new_positions],
                tokens[start + new_positions + order - 1],
                block_ids[new_positions + 1],
            )
        )
        block_ids[:_BLOCK_TOKENS] = -1
        block_ids[positions] = ids
    del ngram_index
    return _create_table(*(np.concatenate(column) for column in zip(*blocks, strict=True)))


def _create_table(
    context_ids: Int32Array, word_ids: Int32Array, suffix_ids: Int32Array
) -> NgramTable:
    return NgramTable(context_ids, word_ids, suffix_ids, *np.zeros((2, len(word_ids)), np.float32))


def compute_discounts(counts: Int32Array) -> Float64Array | None:
    """Return the (4,) discounts for counts 0, 1, 2 and 3+, or None if the data is too sparse."""
    histogram = _count_ids(np.minimum(counts, 5), 6).astype(float)
    if not histogram[1:4].all():
        return None
    ratio = histogram[1] / (histogram[1] + 2 * histogram[2])
    discounts = np.array(
        [0, *(k - (k + 1) * ratio * histogram[k + 1] / histogram[k] for k in (1, 2, 3))]
    )
    return discounts if (discounts[1:] > 0).all() else None


@kernel
def _interpolate_probabilities(
    context_ids: Int32Array,
    suffix_ids: Int32Array,
    counts: Int32Array,
    discounts: Float64Array,
    lower_probabilities: Float64Array,
) -> tuple[Float64Array, Float64Array]:
    """Return the probabilities, (n-grams,), and the backoffs of the contexts, ((n-1)-grams,)."""
    # For each context: its total count and its total discount.
    sums = np.zeros((len(lower_probabilities), 2))
    for ngram in range(len(counts)):
        prefetch_ahead(sums, context_ids, ngram)
        sums[context_ids[ngram], 0] += counts[ngram]
        sums[context_ids[ngram], 1] += discounts[min(counts[ngram], 3)]
    probabilities, backoffs = np.empty(len(counts)), np.ones(len(lower_probabilities))
    for ngram in range(len(counts)):
        prefetch_ahead(sums, context_ids, ngram)
        prefetch_ahead(lower_probabilities, suffix_ids, ngram)
        total_count, total_discount = sums[context_ids[ngram], 0], sums[context_ids[ngram], 1]
        discounted_count = counts[ngram] - discounts[min(counts[ngram], 3)]
        probabilities[ngram] = (
            discounted_count + total_discount * lower_probabilities[suffix_ids[ngram]]
        ) / total_count
    for context in range(len(lower_probabilities)):
        if sums[context, 0]:
            backoffs[context] = sums[context, 1] / sums[context, 0]
    return probabilities, backoffs


def _count_ngrams(
    corpus: TokenizedCorpus, max_order: int
) -> tuple[list[NgramTable], list[Int32Array]]:
    """Return the table and the adjusted counts of each order up to `max_order`."""
    tokens, vocabulary_size = _concatenate_sentences(corpus.lines), len(corpus.words)
    zeros = np.zeros(vocabulary_size, np.int32)
    tables = [_create_table(zeros, np.arange(vocabulary_size, dtype=np.int32), zeros)]
    counts, ngram_ids = [zeros], tokens.copy()
    for order in track_progress(range(2, max_order + 1), "counting n-grams", max_order - 1):
        table = _index_ngrams(tokens, ngram_ids, order, max(len(counts[-1]), len(tokens) // 16))
        # Below the highest order, the adjusted count is the number of distinct preceding words.
        # A sentence-initial n-gram has none, and keeps its raw count.
        continuation_counts = _count_ids(table.suffix_ids, len(counts[-1]))
        counts[-1] = np.where(continuation_counts > 0, continuation_counts, counts[-1])
        tables.append(table)
        counts.append(_count_ids(ngram_ids, len(table.word_ids)))
    return tables, counts


def estimate_model(corpus: TokenizedCorpus, max_order: int) -> NgramModel:
    """Estimate a model of order `max_order` from the result of read_training_text."""
    if not len(corpus.lines.values):
        raise UserError("There is no text to estimate a language model from: every line is empty.")
    (tables, counts_by_order), vocabulary_size = _count_ngrams(corpus, max_order), len(corpus.words)
    probabilities = np.array([1 / (vocabulary_size - 1)])  # uniform over all words except <s>
    fallback_orders = []
    for order, (table, counts) in enumerate(zip(tables, counts_by_order, strict=True), 1):
        discounts = compute_discounts(counts)
        if discounts is None:
            discounts = np.array(_FALLBACK_DISCOUNTS)
            fallback_orders.append(str(order))
        probabilities, backoffs = _interpolate_probabilities(
            table.context_ids, table.suffix_ids, counts, discounts, probabilities
        )
        np.log10(probabilities, out=table.log_probabilities, casting="same_kind")
        table.log_probabilities.clip(max=0, out=table.log_probabilities)
        if order > 1:
            np.log10(backoffs, out=tables[order - 2].log_backoffs, casting="same_kind")
    if fallback_orders:
        logger.warning(
            "Too little text to estimate the Kneser-Ney discounts of order "
            f"{', '.join(fallback_orders)}: using the fallback discounts 0.5, 1 and 1.5."
        )
    tables[0].log_probabilities[BOS_ID] = 0
    return NgramModel(corpus.words, tables)
