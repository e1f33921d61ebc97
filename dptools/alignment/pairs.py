"""Sentence pairs and their grids. A grid has one cell per (source token, target token)."""

import logging
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dptools.arrays.ragged import Ragged, partition_by_cost
from dptools.arrays.types import BoolArray, UInt64Array
from dptools.runtime.jit import kernel

logger = logging.getLogger(__name__)

MAX_ALIGNED_TOKENS = 2000
_BLOCK_CELLS = 1 << 21


class SentencePairs(NamedTuple):
    """The word ids of a parallel corpus, one row per line."""

    source: Ragged
    target: Ragged

    def split_blocks(self) -> Iterator["SentencePairs"]:
        """Yield consecutive blocks of about _BLOCK_CELLS grid cells, to bound memory use."""
        for start, end in partition_by_cost(
            self.source.lengths * self.target.lengths + 1, _BLOCK_CELLS
        ):
            yield SentencePairs(
                self.source.slice_rows(start, end), self.target.slice_rows(start, end)
            )

    def find_invalid_rows(self, max_tokens: int) -> tuple[BoolArray, BoolArray]:
        """Return two disjoint (rows,) masks: exactly one empty side, and over `max_tokens`."""
        source_lengths, target_lengths = self.source.lengths, self.target.lengths
        one_sided = (source_lengths == 0) != (target_lengths == 0)
        return one_sided, (np.maximum(source_lengths, target_lengths) > max_tokens) & ~one_sided

    def clear_rows(self, mask: BoolArray) -> "SentencePairs":
        """Return the pairs with both sides empty in the rows where `mask` is true."""
        return SentencePairs(self.source.clear_rows(mask), self.target.clear_rows(mask))

    def filter_for_training(self, max_tokens: int) -> "SentencePairs":
        """Clear the rows that are invalid for training, and log their counts."""
        one_sided, too_long = self.find_invalid_rows(max_tokens)
        for mask, cause in ((one_sided, "one side empty"), (too_long, f"over {max_tokens} tokens")):
            if mask.any():
                logger.warning(
                    f"Skipped in training: {mask.sum():,} pairs with {cause} "
                    f"(the first on line {mask.argmax() + 1})."
                )
        return self.clear_rows(one_sided | too_long)


@kernel
def compute_grid_keys(source: Ragged, target: Ragged) -> UInt64Array:
    """Return `source id << 32 | target id` for each grid cell, in source-major order."""
    cell_count = 0
    for row in range(len(source.offsets) - 1):
        target_length = target.offsets[row + 1] - target.offsets[row]
        cell_count += (source.offsets[row + 1] - source.offsets[row]) * target_length
    keys = np.empty(cell_count, np.uint64)
    cell = 0
    for row in range(len(source.offsets) - 1):
        for i in range(source.offsets[row], source.offsets[row + 1]):
            high_bits = np.uint64(np.uint32(source.values[i])) << np.uint64(32)
            for j in range(target.offsets[row], target.offsets[row + 1]):
                keys[cell] = high_bits | np.uint64(np.uint32(target.values[j]))
                cell += 1
    return keys
