"""Recurrent layers and embeddings for flat batches of variable-length sequences."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from dptools.arrays.ragged import Ragged
from dptools.arrays.types import IntArray
from dptools.nn.autocast import run_recurrent_layer
from dptools.nn.vocabulary import PAD_ID

# The maximum ratio of the longest to the shortest sequence in a length bucket.
_BUCKET_LENGTH_RATIO = 1.7
# Larger embedding tables get sparse gradients, which cost more per row.
_MAX_DENSE_EMBEDDING_ROWS = 8000


def to_index_tensor(array: IntArray, device: torch.device) -> Tensor:
    """Copy `array` to an int64 tensor of the same shape on `device`."""
    return torch.from_numpy(array.astype(np.int64)).to(device)


class _BucketLayout(NamedTuple):
    """The mapping between flat tokens and padded, time-major length buckets, in one direction."""

    gather_indices: Tensor  # int64 [padded tokens]: the flat index of each padded token
    shapes: list[tuple[int, int]]  # (time steps, sequences) of each bucket
    inverse_indices: Tensor  # int64 [tokens]: the padded index of each flat token


class SequenceBatch:
    """Lines of token ids, EOS included, concatenated without padding. Tensors are on `device`."""

    def __init__(self, lines: Ragged, device: torch.device) -> None:
        self.lines, self._device = lines, device
        self.token_ids = to_index_tensor(lines.values, device)

    def extract_windows(self, window_size: int) -> Tensor:
        """Return the ids centered on each token, padded per line: int64 [tokens, window_size]."""
        rows = self.lines.row_ids[:, None]
        indices = np.arange(len(rows))[:, None] + np.arange(window_size) - window_size // 2
        in_line = (self.lines.offsets[rows] <= indices) & (indices < self.lines.offsets[rows + 1])
        window_ids = np.where(in_line, self.lines.values[indices * in_line], PAD_ID)
        return to_index_tensor(window_ids, self._device)

    def shift_states(self, states: Tensor) -> Tensor:
        """Shift `states` [tokens, features] right by one token, with zeros at each line start."""
        line_starts = to_index_tensor(self.lines.offsets[:-1], self._device)
        return states.roll(1, 0).index_fill(0, line_starts, 0)

    @cached_property
    def _bucket_layouts(self) -> list[_BucketLayout]:
        """The layouts for the forward and the backward direction."""
        lengths, offsets = self.lines.lengths, self.lines.offsets
        bucket_ids = (np.log(np.maximum(lengths, 3)) / np.log(_BUCKET_LENGTH_RATIO)).astype(int)
        layouts = []
        for reverse in (False, True):
            buckets: list[IntArray] = []
            for bucket_id in np.unique(bucket_ids):
                rows = np.flatnonzero(bucket_ids == bucket_id)
                steps = np.arange(lengths[rows].max())[:, None]
                indices = offsets[rows + 1] - 1 - steps if reverse else offsets[rows] + steps
                buckets.append(np.where(steps < lengths[rows], indices, -1))
            padded_indices = np.concatenate([bucket.ravel() for bucket in buckets])
            is_token = padded_indices >= 0
            inverse_indices = np.empty(offsets[-1], np.int64)
            inverse_indices[padded_indices[is_token]] = np.flatnonzero(is_token)
            layouts.append(
                _BucketLayout(
                    torch.from_numpy(padded_indices.clip(0)).to(self._device),
                    [(bucket.shape[0], bucket.shape[1]) for bucket in buckets],
                    torch.from_numpy(inverse_indices).to(self._device),
                )
            )
        return layouts

    def run_rnn(self, rnn: nn.Module, inputs: Tensor, reverse: bool) -> Tensor:
        """Run a unidirectional `rnn` over each line: [tokens, features] to [tokens, hidden].

        Padding follows the tokens in both directions, so it does not affect their outputs. On a
        CPU, length buckets are several times as fast as torch's PackedSequence.
        """
        gather_indices, shapes, inverse_indices = self._bucket_layouts[reverse]
        bucket_sizes = [step_count * row_count for step_count, row_count in shapes]
        buckets = inputs.index_select(0, gather_indices).split(bucket_sizes)
        outputs = [
            run_recurrent_layer(rnn, bucket.view(*shape, -1))[0].flatten(0, 1)
            for bucket, shape in zip(buckets, shapes, strict=True)
        ]
        return torch.cat(outputs).index_select(0, inverse_indices)


class BidirectionalRnn(nn.Module):
    """A bidirectional recurrent layer over the lines of a SequenceBatch."""

    def __init__(
        self, rnn_class: Callable[[int, int], nn.Module], input_size: int, hidden_size: int
    ) -> None:
        super().__init__()
        self.forward_rnn = rnn_class(input_size, hidden_size)
        self.backward_rnn = rnn_class(input_size, hidden_size)

    def forward(self, batch: SequenceBatch, inputs: Tensor) -> Tensor:
        """Map `inputs` [tokens, input_size] to states [tokens, 2 * hidden_size]."""
        forward_states = batch.run_rnn(self.forward_rnn, inputs, reverse=False)
        backward_states = batch.run_rnn(self.backward_rnn, inputs, reverse=True)
        return torch.cat([forward_states, backward_states], dim=1)


def build_embedding(vocabulary_size: int, embedding_size: int) -> nn.Embedding:
    """Return an embedding table initialized from N(0, 0.1²), with sparse gradients if large."""
    is_sparse = vocabulary_size > _MAX_DENSE_EMBEDDING_ROWS
    embedding = nn.Embedding(vocabulary_size, embedding_size, sparse=is_sparse)
    nn.init.normal_(embedding.weight, std=0.1)
    return embedding
