"""Confusion networks: lines of columns, each of which holds alternative words or an epsilon."""

from typing import NamedTuple

import numpy as np

from dptools.arrays.hashing import EMPTY_PHRASE_HASH, extend_hash
from dptools.arrays.ragged import Ragged, compute_offsets
from dptools.arrays.types import BoolArray, Float64Array, Int64Array, UInt64Array
from dptools.runtime.jit import kernel
from dptools.smt.moses_ini import INPUT_SCORE_COUNT

# The word id of an epsilon alternative.
NO_WORD_ID = -1
# The fields of a span.
LINE, START, END, UNIGRAM_ID = range(4)
# A higher limit would multiply the paths through a span, for phrases that are rarely in a table.
_MAX_INSERTIONS_PER_PHRASE = 2


class ConfusionNetwork(NamedTuple):
    """A batch of confusion networks, one per line. Plain text has one alternative per column."""

    line_offsets: Int64Array  # (line_count + 1,) offsets into the rows of `columns`
    columns: Ragged  # int32 word ids or NO_WORD_ID; no two adjacent columns both have an epsilon
    scores: Float64Array  # (alternative_count, INPUT_SCORE_COUNT)

    @property
    def has_alternatives(self) -> bool:
        """Whether any column has more than one alternative."""
        return len(self.columns.values) > self.columns.row_count

    def compute_word_offsets(self, line: int) -> Int64Array:
        """Count the single-alternative columns before each column of `line`, and before its end."""
        return compute_offsets(
            self.columns.slice_rows(*self.line_offsets[line : line + 2]).lengths == 1
        )

    def slice_lines(self, start: int, end: int) -> ConfusionNetwork:
        """Return the lines in [start, end)."""
        offsets = self.line_offsets[start : end + 1]
        alternatives = slice(*self.columns.offsets[offsets[[0, -1]]])
        columns = self.columns.slice_rows(offsets[0], offsets[-1])
        return ConfusionNetwork(offsets - offsets[0], columns, self.scores[alternatives])

    def split_long_lines(
        self, max_length: int, is_boundary: BoolArray
    ) -> tuple[ConfusionNetwork, Int64Array]:
        """Split lines into segments of at most `max_length` columns.

        A split preferably follows a word whose id is set in `is_boundary`. Return a network with
        one line per segment, and each line's offset into the segments, of shape (line_count + 1,).
        """
        lengths = np.diff(self.line_offsets)
        segment_counts = np.ones(len(lengths), np.int64)
        split_points = []
        for line in np.flatnonzero(lengths > max_length):
            start, end = self.line_offsets[line : line + 2]
            while end - start > max_length:
                # The last column may be an epsilon, so it never forms a segment alone.
                ends = np.arange(start + max_length // 3, start + max_length - 1)
                is_valid = self.columns.offsets[ends] - self.columns.offsets[ends - 1] == 1
                is_preferred = (
                    is_valid & is_boundary[self.columns.values[self.columns.offsets[ends - 1]]]
                )
                start = ends[is_preferred if is_preferred.any() else is_valid][-1]
                split_points.append(start)
                segment_counts[line] += 1
        offsets = np.sort(np.concatenate([self.line_offsets, np.array(split_points, np.int64)]))
        return self._replace(line_offsets=offsets), compute_offsets(segment_counts)


@kernel
def _fill_spans(
    network: ConfusionNetwork,
    word_hashes: UInt64Array,
    max_length: int,
    spans: Int64Array,
    hashes: UInt64Array,
    scores: Float64Array,
) -> int:
    """Fill the buffers of `find_spans`. Return the span count, which may exceed their capacity."""
    count = 0
    max_depth = 2 * max_length + 2
    path, prefix_hashes = np.empty(max_depth, np.int64), np.empty(max_depth + 1, np.uint64)
    offsets, words = network.columns.offsets, network.columns.values
    for line in range(len(network.line_offsets) - 1):
        line_start, line_end = network.line_offsets[line], network.line_offsets[line + 1]
        for start in range(line_start, line_end):
            # Depth-first search: path[d] is the alternative selected in column start + d.
            depth, path[0], prefix_hashes[0] = 0, offsets[start] - 1, EMPTY_PHRASE_HASH
            while depth >= 0:
                path[depth] += 1
                if path[depth] == offsets[start + depth + 1]:
                    depth -= 1
                    continue
                length, insertion_count, unigram = 0, 0, NO_WORD_ID
                for step in range(depth + 1):
                    if words[path[step]] != NO_WORD_ID:
                        is_inserted = offsets[start + step + 1] - offsets[start + step] > 1
                        length, insertion_count = length + 1, insertion_count + is_inserted
                        unigram = (
                            words[path[step]] if length == 1 and not is_inserted else NO_WORD_ID
                        )
                if length > max_length or insertion_count > _MAX_INSERTIONS_PER_PHRASE:
                    continue
                word, end = words[path[depth]], start + depth + 1
                prefix_hashes[depth + 1] = prefix_hashes[depth]
                if word != NO_WORD_ID:
                    prefix_hashes[depth + 1] = extend_hash(prefix_hashes[depth], word_hashes[word])
                # An epsilon attaches to the following word, so that no path is enumerated twice.
                if length and (word != NO_WORD_ID or end == line_end):
                    if count < len(spans):
                        spans[count, LINE], spans[count, UNIGRAM_ID] = line, unigram
                        spans[count, START], spans[count, END] = (
                            start - line_start,
                            end - line_start,
                        )
                        hashes[count] = prefix_hashes[depth + 1]
                        for step in range(depth + 1):
                            for column in range(INPUT_SCORE_COUNT):
                                scores[count, column] += network.scores[path[step], column]
                    count += 1
                if end < line_end and depth + 1 < max_depth:
                    depth += 1
                    path[depth] = offsets[end] - 1
    return count


def find_spans(
    network: ConfusionNetwork, word_hashes: UInt64Array, max_length: int
) -> tuple[Int64Array, UInt64Array, Float64Array]:
    """Enumerate every source phrase of up to `max_length` words.

    Return their spans (n, 4), hashes (n,) and input scores (n, INPUT_SCORE_COUNT). A span's
    UNIGRAM_ID is the word id if the phrase is one word that was not inserted, else NO_WORD_ID.
    """
    capacity = len(network.scores) * max_length
    while True:
        buffers = (
            np.empty((capacity, 4), np.int64),
            np.empty(capacity, np.uint64),
            np.zeros((capacity, INPUT_SCORE_COUNT)),
        )
        count = _fill_spans(network, word_hashes, max_length, *buffers)
        if count <= capacity:
            return buffers[0][:count], buffers[1][:count], buffers[2][:count]
        capacity = count
