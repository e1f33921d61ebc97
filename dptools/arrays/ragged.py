"""Ragged arrays: variable-length rows stored as flat values and offsets."""

from collections.abc import Iterator, Sequence
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from dptools.arrays.types import Array, BoolArray, Int32Array, Int64Array, IntArray


def compute_offsets(lengths: IntArray | BoolArray | Sequence[int]) -> Int64Array:
    """Return the prefix sums of `lengths`, from 0, with shape (len(lengths) + 1,)."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def concatenate_ranges(starts: IntArray, lengths: IntArray) -> Int64Array:
    """Concatenate range(start, start + length) for each pair, with shape (lengths.sum(),)."""
    offsets = compute_offsets(lengths)
    return np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])


def partition_by_cost(costs: IntArray, budget: int) -> Iterator[tuple[int, int]]:
    """Partition the rows into consecutive (start, end) ranges that each cost about `budget`."""
    cumulative_costs = compute_offsets(costs)
    boundaries = np.searchsorted(cumulative_costs, np.arange(budget, cumulative_costs[-1], budget))
    return pairwise(np.unique([0, *boundaries, len(costs)]).tolist())


class Ragged(NamedTuple):
    """A ragged array whose row r is values[offsets[r]:offsets[r + 1]]. Kernels accept it directly.

    `values` has shape (total length, ...), and `offsets` has shape (rows + 1,).
    """

    values: Array
    offsets: Int64Array

    @classmethod
    def from_lists(cls, rows: Sequence[Sequence[int]], dtype: type = np.int32) -> "Ragged":
        """Build a ragged array from nested sequences."""
        values: Array = np.fromiter(chain.from_iterable(rows), dtype)
        return cls(values, compute_offsets([len(row) for row in rows]))

    @classmethod
    def concatenate(cls, parts: Sequence["Ragged"]) -> "Ragged":
        """Concatenate the rows of `parts`."""
        if not parts:
            return cls.from_lists([])
        lengths = np.concatenate([part.lengths for part in parts])
        return cls(np.concatenate([part.values for part in parts]), compute_offsets(lengths))

    @property
    def row_count(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> Int64Array:
        """The length of each row, with shape (rows,)."""
        return np.diff(self.offsets)

    @property
    def row_ids(self) -> Int32Array:
        """The row index of each value, with shape (len(values),)."""
        return np.repeat(np.arange(self.row_count, dtype=np.int32), self.lengths)

    def get_row(self, index: int) -> Array:
        """Return a view of one row."""
        return self.values[self.offsets[index] : self.offsets[index + 1]]

    def slice_rows(self, start: int, end: int) -> "Ragged":
        """Return the rows in [start, end). The values are a view."""
        offsets = self.offsets[start : end + 1]
        return Ragged(self.values[offsets[0] : offsets[-1]], offsets - offsets[0])

    def take(self, indices: IntArray) -> "Ragged":
        """Return a copy of the rows at `indices`."""
        starts = self.offsets[indices]
        lengths = self.offsets[indices + 1] - starts
        return Ragged(self.values[concatenate_ranges(starts, lengths)], compute_offsets(lengths))

    def clear_rows(self, mask: BoolArray) -> "Ragged":
        """Return the array with the rows selected by `mask`, of shape (rows,), made empty."""
        if not mask.any():
            return self
        keep_mask = np.repeat(~mask, self.lengths)
        return Ragged(self.values[keep_mask], compute_offsets(self.lengths * ~mask))

    def remove_values(self, mask: BoolArray) -> "Ragged":
        """Return the array without the values selected by `mask`, of shape (len(values),)."""
        return Ragged(self.values[~mask], compute_offsets(~mask)[self.offsets])

    def map_values(self, table: Array) -> "Ragged":
        """Return the array with each value v replaced by table[v]."""
        return Ragged(table[self.values], self.offsets)

    def insert_values(self, rows: IntArray, positions: IntArray, values: Array) -> "Ragged":
        """Insert values[i] before positions[i] of row rows[i]. Ties keep their input order."""
        order = np.lexsort((positions, rows))
        flat_indices = (self.offsets[rows] + positions)[order]
        lengths = self.lengths + np.bincount(rows, minlength=self.row_count)
        return Ragged(
            np.insert(self.values, flat_indices, values[order], 0), compute_offsets(lengths)
        )
