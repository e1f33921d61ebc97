"""Sequence packing: batches in which several examples occupy one row, to minimize padding.

A flat index addresses a (rows, length) tensor in row-major order. Integer tensors are int64.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from dptools.arrays.ragged import Ragged, compute_offsets, concatenate_ranges
from dptools.arrays.types import BoolArray, Int64Array, IntArray
from dptools.seq2seq.config import BackboneType, Seq2SeqConfig
from dptools.seq2seq.data.subwords import (
    EOS_ID,
    FIRST_MARK_ID,
    FIRST_PRONOUN_ID,
    NO_PRONOUN_LABEL,
    PAD_ID,
    PLACEHOLDER_ID,
    decode_mark_ids,
)
from dptools.seq2seq.variants import VariantAddition

# The segment id of padding, and the padding value among flat indices.
PAD_SEGMENT = PAD_INDEX = -1
_MIN_ROW_CAPACITY = 48
# Each packing iteration adds one example to this fraction of the rows, those with the lowest load.
_ROW_FRACTION_PER_ITERATION = 0.25


class PackedSequences(NamedTuple):
    """The source or target side of a batch."""

    token_ids: Tensor  # (rows, length)
    positions: Tensor  # (rows, length): the position within the example
    segment_ids: Tensor  # (rows, length): the example's index, or PAD_SEGMENT
    flat_indices: Tensor  # (tokens,): the non-padding tokens, in example order


class DocumentLayout(NamedTuple):
    """The grouping of source tokens into sentences, and of sentences into windows."""

    sentence_ids: Tensor  # (rows, length), padded with the sentence count
    window_sentence_ids: Tensor  # (windows, max sentences), padded with the sentence count
    sentence_indices: Tensor  # (sentences,): flat indices into `window_sentence_ids`
    # (sentences, history_tokens): flat indices of the preceding tokens, nearest first, or PAD_INDEX
    history_indices: Tensor
    placeholder_indices: Tensor  # (placeholders,): flat indices into the source
    placeholder_labels: Tensor  # (placeholders,)


class SampledVocabulary(NamedTuple):
    """The subset of the target vocabulary over which the sampled softmax is computed."""

    token_ids: Tensor  # (subset,), sorted
    log_weights: Tensor  # float32 (subset,): the log of the inverse inclusion probability


class Batch(NamedTuple):
    """The input of `Seq2SeqModel.forward`."""

    source: PackedSequences
    document: DocumentLayout | None
    # The decoder input: each target, preceded by EOS.
    target: PackedSequences
    # (target tokens,): the next token at each position, as an index into any sampled vocabulary.
    output_ids: Tensor
    target_lengths: Tensor  # (examples,), including EOS
    sampled_vocabulary: SampledVocabulary | None


def move_to_device(value: Any, device: torch.device) -> Any:
    """Copy a tensor, or nested named tuples of tensors, to `device` asynchronously."""
    if isinstance(value, Tensor):
        return (value.pin_memory() if device.type == "cuda" else value).to(
            device, non_blocking=True
        )
    return value and type(value)(*(move_to_device(field, device) for field in value))


def _to_index_tensor(array: IntArray) -> Tensor:
    return torch.from_numpy(np.ascontiguousarray(array, np.int64))


def assign_rows(source_lengths: Int64Array, target_lengths: Int64Array) -> Int64Array:
    """Return a row index for each example, balancing the row lengths of both sides."""
    row_capacity = max(_MIN_ROW_CAPACITY, int(source_lengths.max()), int(target_lengths.max()))
    source_tokens, target_tokens = int(source_lengths.sum()), int(target_lengths.sum())
    row_count = min(max(max(source_tokens, target_tokens) // row_capacity, 1), len(source_lengths))
    fractions = np.column_stack(
        [source_lengths / source_tokens, target_lengths / max(target_tokens, 1)]
    )
    order = np.argsort(-fractions.sum(axis=1), kind="stable")
    rows, loads = np.empty(len(source_lengths), np.int64), np.zeros((row_count, 2))
    step = max(int(row_count * _ROW_FRACTION_PER_ITERATION), 1)
    for start in range(0, len(order), step):
        examples = order[start : start + step]
        least_loaded = np.argsort(loads.max(axis=1), kind="stable")[: len(examples)]
        # A row with more source than target tokens gets an example with the opposite imbalance.
        row_imbalances = loads[least_loaded, 0] - loads[least_loaded, 1]
        least_loaded = least_loaded[np.argsort(row_imbalances, kind="stable")]
        example_imbalances = fractions[examples, 1] - fractions[examples, 0]
        examples = examples[np.argsort(example_imbalances, kind="stable")]
        rows[examples] = least_loaded
        loads[least_loaded] += fractions[examples]
    return rows


def _scatter_values(
    values: IntArray, flat_indices: IntArray, shape: tuple[int, ...], padding_value: int
) -> Tensor:
    padded = np.full(shape, padding_value, np.int64)
    padded.ravel()[flat_indices] = values
    return torch.from_numpy(padded)


def _pack_sequences(sequences: Ragged, rows: IntArray) -> PackedSequences:
    """Concatenate the sequences that `rows` assigns to the same row, in their original order."""
    lengths, order = sequences.lengths, np.argsort(rows, kind="stable")
    row_lengths = np.bincount(rows, lengths).astype(np.int64)
    shape = len(row_lengths), int(row_lengths.max())
    starts = np.empty(sequences.row_count, np.int64)
    starts[order] = compute_offsets(lengths[order])[:-1]
    flat_indices = concatenate_ranges(
        starts - compute_offsets(row_lengths)[rows] + rows * shape[1], lengths
    )
    return PackedSequences(
        _scatter_values(sequences.values, flat_indices, shape, PAD_ID),
        _scatter_values(concatenate_ranges(0 * lengths, lengths), flat_indices, shape, 0),
        _scatter_values(sequences.row_ids, flat_indices, shape, PAD_SEGMENT),
        _to_index_tensor(flat_indices),
    )


def _add_eos(sequences: Ragged, prepend: bool = False) -> Ragged:
    insertion_points = sequences.offsets[:-1] if prepend else sequences.offsets[1:]
    values = np.insert(sequences.values.astype(np.int64), insertion_points, EOS_ID)
    return Ragged(values, compute_offsets(sequences.lengths + 1))


def sample_vocabulary(
    target_ids: IntArray, vocabulary_size: int, sample_size: int, rng: np.random.Generator
) -> SampledVocabulary | None:
    """Return `target_ids`, EOS and `sample_size` other ids, or None for the full softmax.

    The weights make the estimate of the softmax denominator unbiased.
    """
    is_target = np.zeros(vocabulary_size, bool)
    is_target[target_ids] = is_target[EOS_ID] = True
    negative_ids = np.flatnonzero(~is_target)
    if not sample_size or len(negative_ids) <= sample_size:
        return None
    token_ids = np.union1d(
        np.flatnonzero(is_target), rng.choice(negative_ids, sample_size, replace=False)
    )
    log_weights = np.where(is_target[token_ids], 0, np.log(len(negative_ids) / sample_size))
    return SampledVocabulary(_to_index_tensor(token_ids), torch.from_numpy(log_weights).float())


class BatchPacker:
    """Builds batches for one configuration. `is_sentence_end` is indexed by source token id."""

    def __init__(self, config: Seq2SeqConfig, is_sentence_end: BoolArray) -> None:
        self._config, self._variant = config, config.parsed_variant
        # A line of a translation corpus is one sentence, regardless of its punctuation.
        self._is_sentence_end = is_sentence_end & config.monolingual

    def resolve_marks(self, source: Ragged) -> tuple[Ragged, Int64Array]:
        """Return the encoder input, with EOS, and the gold label of each mark.

        Depending on the variant, a mark becomes a placeholder or its pronoun, or is removed.
        """
        values = source.values.astype(np.int64)
        mark_indices = np.flatnonzero(values >= FIRST_MARK_ID)
        predicted_labels, gold_labels = decode_mark_ids(values[mark_indices])
        variant = self._variant
        values[mark_indices] = (
            PLACEHOLDER_ID if variant.recovers_pronouns else FIRST_PRONOUN_ID + predicted_labels
        )
        is_removed = np.zeros(len(values), bool)
        if not variant.recovers_pronouns:
            has_no_pronoun = predicted_labels >= NO_PRONOUN_LABEL
            is_removed[mark_indices] = has_no_pronoun | (not variant.needs_detector)
        return _add_eos(Ragged(values, source.offsets).remove_values(is_removed)), gold_labels

    def _build_document_layout(
        self, source: Ragged, window_offsets: IntArray, packed: PackedSequences, labels: IntArray
    ) -> DocumentLayout:
        flat_indices, is_end = packed.flat_indices.numpy(), self._is_sentence_end[source.values]
        is_start = np.roll(is_end, 1) & ~is_end & (source.values != EOS_ID)
        is_start[source.offsets[:-1]] = True
        sentence_starts, sentence_ids = np.flatnonzero(is_start), np.cumsum(is_start) - 1
        sentence_count = len(sentence_starts)
        window_sizes = np.diff(sentence_starts.searchsorted(source.offsets[window_offsets]))
        window_shape = len(window_sizes), window_sizes.max()
        sentence_indices = concatenate_ranges(
            np.arange(window_shape[0]) * window_shape[1], window_sizes
        )
        history_length = self._config.history_tokens * (
            VariantAddition.HISTORY_ATTENTION in self._variant.additions
        )
        history = sentence_starts[:, None] - np.arange(1, history_length + 1)
        in_window = history >= np.repeat(source.offsets[window_offsets[:-1]], window_sizes)[:, None]
        return DocumentLayout(
            _scatter_values(sentence_ids, flat_indices, packed.token_ids.shape, sentence_count),
            _scatter_values(
                np.arange(sentence_count), sentence_indices, window_shape, sentence_count
            ),
            _to_index_tensor(sentence_indices),
            _to_index_tensor(np.where(in_window, flat_indices[np.maximum(history, 0)], PAD_INDEX)),
            _to_index_tensor(flat_indices[source.values == PLACEHOLDER_ID]),
            _to_index_tensor(labels if self._variant.recovers_pronouns else labels[:0]),
        )

    def pack_batch(
        self,
        source: Ragged,
        target: Ragged,
        window_offsets: IntArray,
        sampled_vocabulary: SampledVocabulary | None = None,
    ) -> Batch:
        """Pack examples into CPU tensors. `window_offsets` (windows + 1,) indexes the examples."""
        source, labels = self.resolve_marks(source)
        decoder_input, output_ids = _add_eos(target, prepend=True), _add_eos(target).values
        rows = np.arange(source.row_count)
        # An LSTM would carry its state across the examples of a row, so it gets one per row.
        if self._config.backbone == BackboneType.TRANSFORMER:
            rows = assign_rows(source.lengths, decoder_input.lengths)
        packed_source, document = _pack_sequences(source, rows), None
        if self._variant.has_context:
            document = self._build_document_layout(source, window_offsets, packed_source, labels)
        if sampled_vocabulary:
            output_ids = sampled_vocabulary.token_ids.numpy().searchsorted(output_ids)
        return Batch(
            packed_source,
            document,
            _pack_sequences(decoder_input, rows),
            _to_index_tensor(output_ids),
            _to_index_tensor(decoder_input.lengths),
            sampled_vocabulary,
        )
