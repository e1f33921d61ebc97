"""Scoring of extracted phrase pairs, with the features of Moses's phrase and reordering tables."""

from typing import NamedTuple

import numpy as np

from dptools.arrays.hashing import KeyIndex
from dptools.arrays.types import Float64Array, Int32Array, Int64Array, UInt64Array
from dptools.runtime.jit import inline_kernel
from dptools.smt.config import MAX_PHRASE_LENGTH
from dptools.smt.tables.extract import (
    LINKS,
    ORIENTATION_BITS,
    SOURCE_HASH,
    SOURCE_SPAN,
    STATISTICS,
    TARGET_HASH,
    TARGET_SPAN,
    prefetch_words,
    unpack_span,
)
from dptools.smt.tables.lexicon import Lexicon, compute_lexical_weight, get_link_mask

PHRASE_SCORE_COUNT, ORIENTATION_SCORE_COUNT = 4, 6
_ORIENTATION_SMOOTHING = 0.5


class ScoredPairs(NamedTuple):
    """Distinct phrase pairs. Each field has one row per pair."""

    records: UInt64Array  # one occurrence, with the pair's most frequent alignment
    scores: Float64Array  # p(f|e), lex(f|e), p(e|f), lex(e|f)
    orientations: Float64Array  # monotone, swap, discontinuous; to the previous phrase, then next
    counts: Int64Array  # c(e), c(f), c(f, e)


def add_target_counts(records: UInt64Array) -> UInt64Array:
    """Store each target phrase's count in its records' STATISTICS field, and return `records`.

    `records` must include every occurrence of each of its target phrases.
    """
    ids = KeyIndex(len(records)).add(np.ascontiguousarray(records[:, TARGET_HASH]))
    records[:, STATISTICS] |= np.bincount(ids).astype(np.uint64)[ids] << np.uint64(ORIENTATION_BITS)
    return records


@inline_kernel
def _find_run_end(records: UInt64Array, column: int, start: int, limit: int) -> int:
    """Return the end of the run of equal values in `column` from `start`, at most `limit`."""
    end = start + 1
    while end < limit and records[end, column] == records[start, column]:
        end += 1
    return end


@inline_kernel
def _is_alignment_greater(left: np.uint64, right: np.uint64, by_source: bool) -> bool:
    """Compare two alignments as Moses does: lexicographically, by each word's sorted links."""
    for position in range(MAX_PHRASE_LENGTH):
        left_mask, right_mask = (
            get_link_mask(left, position, by_source),
            get_link_mask(right, position, by_source),
        )
        if left_mask != right_mask:
            lowest_differing_bit = (left_mask ^ right_mask) & -(left_mask ^ right_mask)
            if left_mask & lowest_differing_bit:
                return right_mask < lowest_differing_bit
            return left_mask > lowest_differing_bit
    return False


@inline_kernel
def _find_most_frequent_alignment(
    records: UInt64Array, start: int, end: int, by_source: bool
) -> np.uint64:
    """Return the mode of the sorted LINKS in [start, end). A tie goes to the greater one."""
    best, max_count = records[start, LINKS], 0
    while start < end:
        links, run_end = records[start, LINKS], _find_run_end(records, LINKS, start, end)
        if run_end - start > max_count or (
            run_end - start == max_count and _is_alignment_greater(links, best, by_source)
        ):
            best, max_count = links, run_end - start
        start = run_end
    return best


@inline_kernel
def _score_sorted_records(
    records: UInt64Array,
    source: Int32Array,
    target: Int32Array,
    inverse_lexicon: Lexicon,
    direct_lexicon: Lexicon,
    output: ScoredPairs,
) -> int:
    """Write one row of `output` for each distinct phrase pair, and return the row count."""
    row = start = source_end = source_count = np.int64(0)
    while start < len(records):
        if start == source_end:
            source_end = _find_run_end(records, np.int64(SOURCE_HASH), start, len(records))
            source_count = source_end - start
        end = _find_run_end(records, np.int64(TARGET_HASH), start, source_end)
        count, target_count = end - start, np.int64(records[start, STATISTICS]) >> ORIENTATION_BITS
        record, orientations = output.records[row], output.orientations[row]
        for field in range(len(record)):
            record[field] = records[start, field]
        for index in range(start, end):
            prefetch_words(records, index, source, target)
            previous_orientation, next_orientation = divmod(
                np.int64(records[index, STATISTICS]) & ((1 << ORIENTATION_BITS) - 1), 3
            )
            orientations[previous_orientation] += 1
            orientations[3 + next_orientation] += 1
            # Keep the earliest occurrence, so that the result is independent of thread scheduling.
            record[TARGET_SPAN] = min(record[TARGET_SPAN], records[index, TARGET_SPAN])
        for orientation in range(ORIENTATION_SCORE_COUNT):
            orientations[orientation] = (orientations[orientation] + _ORIENTATION_SMOOTHING) / (
                count + 3 * _ORIENTATION_SMOOTHING
            )
        (f_start, f_end), (e_start, e_end) = (
            unpack_span(record[SOURCE_SPAN]),
            unpack_span(record[TARGET_SPAN]),
        )
        source_phrase, target_phrase = source[f_start:f_end], target[e_start:e_end]
        for lexicon, column, total in (
            (inverse_lexicon, 0, target_count),
            (direct_lexicon, 2, source_count),
        ):
            record[LINKS] = _find_most_frequent_alignment(records, start, end, lexicon.emits_source)
            output.scores[row, column] = count / total
            output.scores[row, column + 1] = compute_lexical_weight(
                lexicon, source_phrase, target_phrase, record[LINKS]
            )
        output.counts[row, 0], output.counts[row, 1] = target_count, source_count
        output.counts[row, 2] = count
        row, start = row + 1, end
    return int(row)


def score_pairs(
    records: UInt64Array, source: Int32Array, target: Int32Array, lexicons: tuple[Lexicon, Lexicon]
) -> ScoredPairs:
    """Score the distinct phrase pairs of `records`, sorted by source hash, then target hash.

    `records` must include every occurrence of each of its source phrases. `source` and `target`
    are the word ids of the whole corpus.
    """
    order = np.lexsort([records[:, column] for column in (LINKS, TARGET_HASH, SOURCE_HASH)])
    capacity = len(records)
    output = ScoredPairs(
        np.empty_like(records),
        np.empty((capacity, PHRASE_SCORE_COUNT)),
        np.zeros((capacity, ORIENTATION_SCORE_COUNT)),
        np.empty((capacity, 3), np.int64),
    )
    pair_count = _score_sorted_records(
        records.take(order, axis=0), source, target, *lexicons, output
    )
    return ScoredPairs._make(field[:pair_count] for field in output)
