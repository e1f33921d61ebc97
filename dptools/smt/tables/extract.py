"""Extraction of the phrase pairs that are consistent with a word alignment (Koehn et al. 2003)."""

import numpy as np

from dptools.arrays.hashing import hash_phrase
from dptools.arrays.prefetch import PREFETCH_DISTANCE, prefetch_row
from dptools.arrays.ragged import Ragged
from dptools.arrays.types import Int32Array, UInt64Array
from dptools.runtime.jit import inline_kernel, kernel
from dptools.smt.config import MAX_PHRASE_LENGTH

# A record is one occurrence of a phrase pair: a row of uint64 with these fields.
SOURCE_HASH, TARGET_HASH = 0, 1
LINKS = 2  # a link sets bit MAX_PHRASE_LENGTH * target position + source position
SOURCE_SPAN, TARGET_SPAN = 3, 4  # the phrases' positions in the corpus, from pack_span()
STATISTICS = 5  # target phrase count << ORIENTATION_BITS | 3 * previous orientation + next
RECORD_FIELD_COUNT = 6
ORIENTATION_BITS = 4
MONOTONE, SWAP, DISCONTINUOUS = range(3)
LENGTH_BITS = 8


@inline_kernel
def pack_span(start: int, length: int) -> int:
    """Pack a token offset and a length below 2 ** LENGTH_BITS into one integer."""
    return start << LENGTH_BITS | length


@inline_kernel
def unpack_span(span: np.uint64) -> tuple[int, int]:
    """Return the start and the exclusive end of a packed span."""
    start = int(np.int64(span) >> LENGTH_BITS)
    return start, start + int(np.int64(span) & ((1 << LENGTH_BITS) - 1))


@kernel
def get_span_words(words: Int32Array, span: np.uint64) -> Int32Array:
    """Return the view of `words` that a packed span selects."""
    start, end = unpack_span(span)
    return words[start:end]


@inline_kernel
def prefetch_words(
    records: UInt64Array, index: int, source: Int32Array, target: Int32Array
) -> None:
    """Prefetch the words of a later record: a loop over records accesses the corpus at random."""
    prefetch_index = min(index + PREFETCH_DISTANCE, len(records) - 1)
    prefetch_row(source, unpack_span(records[prefetch_index, SOURCE_SPAN])[0])
    prefetch_row(target, unpack_span(records[prefetch_index, TARGET_SPAN])[0])


@inline_kernel
def _classify_orientation(has_monotone_link: bool, has_swap_link: bool) -> int:
    """Return the word-based orientation, from the links at two corners of a phrase pair."""
    if has_monotone_link == has_swap_link:
        return DISCONTINUOUS
    return MONOTONE if has_monotone_link else SWAP


@kernel
def extract_phrases(
    source: Ragged,
    target: Ragged,
    links: Ragged,
    source_hashes: UInt64Array,
    target_hashes: UInt64Array,
    start_row: int,
    end_row: int,
    max_length: int,
    records: UInt64Array,
) -> int:
    """Fill `records` (capacity, RECORD_FIELD_COUNT) from the sentence pairs [start_row, end_row).

    Return the number of occurrences, which may exceed the capacity.
    """
    count = 0
    for row in range(start_row, end_row):
        source_start, target_start = source.offsets[row], target.offsets[row]
        source_length, target_length = (
            source.offsets[row + 1] - source_start,
            target.offsets[row + 1] - target_start,
        )
        # The alignment matrix is padded by 1, with links between the sentences' starts and ends.
        matrix = np.zeros((source_length + 2, target_length + 2), np.bool_)
        matrix[0, 0] = matrix[source_length + 1, target_length + 1] = True
        min_target, max_target = np.full(source_length, target_length), np.full(source_length, -1)
        min_source, max_source = np.full(target_length, source_length), np.full(target_length, -1)
        for link in range(links.offsets[row], links.offsets[row + 1]):
            i, j = links.values[link, 0], links.values[link, 1]
            matrix[i + 1, j + 1] = True
            min_target[i], max_target[i] = min(min_target[i], j), max(max_target[i], j)
            min_source[j], max_source[j] = min(min_source[j], i), max(max_source[j], i)
        # A phrase pair is a box of the matrix: target top..bottom, source left..right, inclusive.
        for top in range(target_length):
            low, high = source_length, -1
            for bottom in range(top, min(top + max_length, target_length)):
                low, high = min(low, min_source[bottom]), max(high, max_source[bottom])
                is_consistent = 0 <= high < low + max_length
                link_bits = np.uint64(0)
                for i in range(low, high + 1 if is_consistent else 0):
                    is_consistent &= min_target[i] >= top and max_target[i] <= bottom
                    for j in range(max(min_target[i], top), min(max_target[i], bottom) + 1):
                        bit = np.uint64(MAX_PHRASE_LENGTH * (j - top) + i - low)
                        link_bits |= np.uint64(matrix[i + 1, j + 1]) << bit
                if not is_consistent:
                    continue
                target_span = pack_span(target_start + top, bottom - top + 1)
                target_hash = hash_phrase(target_hashes, get_span_words(target.values, target_span))
                # The source phrase may extend over unaligned words at either end.
                for left in range(low, max(high - max_length, -1), -1):
                    if left < low and max_target[left] >= 0:
                        break
                    for right in range(high, min(left + max_length, source_length)):
                        if right > high and max_target[right] >= 0:
                            break
                        count += 1
                        if count > len(records):
                            continue
                        source_span = pack_span(source_start + left, right - left + 1)
                        words = get_span_words(source.values, source_span)
                        previous_orientation = _classify_orientation(
                            matrix[left, top], matrix[right + 2, top]
                        )
                        next_orientation = _classify_orientation(
                            matrix[right + 2, bottom + 2], matrix[left, bottom + 2]
                        )
                        record = records[count - 1]
                        record[SOURCE_HASH] = hash_phrase(source_hashes, words)
                        record[TARGET_HASH] = target_hash
                        record[LINKS] = link_bits << np.uint64(low - left)
                        record[SOURCE_SPAN], record[TARGET_SPAN] = source_span, target_span
                        record[STATISTICS] = 3 * previous_orientation + next_orientation
    return count
