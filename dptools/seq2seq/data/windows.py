"""Splitting documents into context windows, for training batches and for inference."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dptools.arrays.ragged import Ragged, compute_offsets, concatenate_ranges, partition_by_cost
from dptools.arrays.types import IntArray
from dptools.seq2seq.config import Seq2SeqConfig
from dptools.seq2seq.data.dataset import DatasetSplit

# With `batch_examples`, windows are sorted by length within buckets of this many batches.
_BATCHES_PER_BUCKET = 20


def _get_window_size(config: Seq2SeqConfig) -> int:
    """Return the maximum lines per window. A monolingual example is a document by itself."""
    return (
        config.window_lines if config.parsed_variant.has_context and not config.monolingual else 1
    )


class EpochBatchSampler:
    """The batches of one epoch. Each batch has one row of example indices per window.

    `seed` randomizes the window boundaries and order. With None, windows are not shuffled.
    """

    def __init__(
        self, split: DatasetSplit, config: Seq2SeqConfig, seed: Sequence[int] | None
    ) -> None:
        rng = np.random.default_rng(seed or 0)
        window_size, indices = _get_window_size(config), np.arange(split.source.row_count)
        document_positions = indices - np.maximum.accumulate(indices * split.is_document_start)
        shift = rng.integers(window_size) if seed else 0
        starts = np.flatnonzero(
            split.is_document_start | (document_positions % window_size == shift)
        )
        sizes = np.diff(starts, append=len(indices))
        # Source plus target tokens, with EOS. `batch_tokens` limits the mean of the two sides.
        token_counts = np.add.reduceat(split.source.lengths + split.target.lengths + 2, starts)
        order = rng.permutation(len(starts)) if seed else np.arange(len(starts))
        if config.batch_examples:
            bucket_ids = np.arange(len(order)) // (_BATCHES_PER_BUCKET * config.batch_examples)
            order = order[np.lexsort((token_counts[order], bucket_ids))]
            self._batch_bounds = list(partition_by_cost(sizes[order], config.batch_examples))
            rng.shuffle(self._batch_bounds)
        else:
            self._batch_bounds = list(
                partition_by_cost(token_counts[order], 2 * config.batch_tokens)
            )
        self._window_starts, self._window_sizes = starts[order], sizes[order]

    def __len__(self) -> int:
        return len(self._batch_bounds)

    def __getitem__(self, batch_index: int) -> Ragged:
        windows = slice(*self._batch_bounds[batch_index])
        return Ragged(
            concatenate_ranges(self._window_starts[windows], self._window_sizes[windows]),
            compute_offsets(self._window_sizes[windows]),
        )

    def __iter__(self) -> Iterator[Ragged]:
        return map(self.__getitem__, range(len(self)))


class Window(NamedTuple):
    """Consecutive encoded lines. The first `context_line_count` of them produce no output."""

    lines: list[IntArray]
    context_line_count: int


class WindowSplitter:
    """Groups a stream of lines into overlapping windows, regardless of how it is batched."""

    def __init__(self, config: Seq2SeqConfig) -> None:
        window_size = _get_window_size(config)
        self._max_context_lines = window_size // 4
        self._max_pending_lines = window_size - self._max_context_lines
        self._context_lines: list[IntArray] = []
        self._pending_lines: list[IntArray] = []

    def _flush_window(self) -> list[Window]:
        lines, context_count = self._context_lines + self._pending_lines, len(self._context_lines)
        self._context_lines = lines[len(lines) - min(self._max_context_lines, len(lines)) :]
        self._pending_lines = []
        return [Window(lines, context_count)] if len(lines) > context_count else []

    def add_line(self, line: IntArray) -> list[Window]:
        """Buffer `line`, and return the window that it completes, if any."""
        self._pending_lines.append(line)
        return self._flush_window() if len(self._pending_lines) == self._max_pending_lines else []

    def end_document(self) -> list[Window]:
        """Return the incomplete window, if any, and clear the context."""
        windows = self._flush_window()
        self._context_lines = []
        return windows
