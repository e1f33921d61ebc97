"""Batched inference on context windows of encoded lines."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from dptools.arrays.ragged import Ragged, compute_offsets, partition_by_cost
from dptools.arrays.types import IntArray
from dptools.nn.device import DeviceContext
from dptools.seq2seq.data.packing import Batch, BatchPacker, move_to_device
from dptools.seq2seq.data.subwords import FIRST_MARK_ID, PAD_ID, SubwordVocabularies
from dptools.seq2seq.data.windows import Window
from dptools.seq2seq.model.layers import gather_vectors
from dptools.seq2seq.model.seq2seq_model import Seq2SeqModel
from dptools.seq2seq.search import run_beam_search

_ENCODER_BATCH_TOKENS = 4096
# Sentences per beam search batch, by device type.
_SEARCH_BATCH_SIZES = {"cpu": 64, "cuda": 512}


def _concatenate_lines(windows: Sequence[Window]) -> Ragged:
    lines = [line for window in windows for line in window.lines]
    return Ragged(np.concatenate(lines), compute_offsets([len(line) for line in lines]))


def _find_output_rows(windows: Sequence[Window]) -> IntArray:
    """Return the rows of `_concatenate_lines(windows)` that are not only context."""
    return np.flatnonzero(
        [
            index >= window.context_line_count
            for window in windows
            for index in range(len(window.lines))
        ]
    )


class WindowDecoder:
    """Runs a model on windows, and returns one result per line that is not only context."""

    def __init__(
        self, model: Seq2SeqModel, vocabularies: SubwordVocabularies, device: DeviceContext
    ) -> None:
        self._model, self._vocabularies, self._device = model, vocabularies, device
        self._packer = BatchPacker(model.config, vocabularies.compute_sentence_end_mask())

    def _encode_windows(
        self, windows: Sequence[Window]
    ) -> Iterator[tuple[Batch, Tensor, Tensor | None]]:
        """Yield each encoder batch with the two results of `Backbone.encode`."""
        token_counts = np.array([sum(map(len, window.lines)) for window in windows])
        for start, end in partition_by_cost(token_counts, _ENCODER_BATCH_TOKENS):
            source = _concatenate_lines(windows[start:end])
            window_offsets = compute_offsets([len(window.lines) for window in windows[start:end]])
            empty_target = Ragged(source.values[:0], 0 * source.offsets)
            batch = move_to_device(
                self._packer.pack_batch(source, empty_target, window_offsets), self._device.device
            )
            yield batch, *self._model.backbone.encode(batch)

    @torch.inference_mode()
    def predict_labels(self, windows: Sequence[Window]) -> list[list[int]]:
        """Return, for each line, the most probable label of each of its placeholders."""
        if not windows:
            return []
        with self._device.autocast():
            batch_log_probs = [
                log_probs
                for _, _, log_probs in self._encode_windows(windows)
                if log_probs is not None
            ]
        source = _concatenate_lines(windows)
        mark_offsets = compute_offsets(source.values >= FIRST_MARK_ID)[source.offsets]
        labels = Ragged(torch.cat(batch_log_probs).argmax(dim=1).cpu().numpy(), mark_offsets)
        return [labels.get_row(row).tolist() for row in _find_output_rows(windows)]

    @torch.inference_mode()
    def generate_outputs(self, windows: Sequence[Window]) -> list[str]:
        """Return the detokenized best hypothesis for each line."""
        if not windows:
            return []
        with self._device.autocast():
            token_states = [
                gather_vectors(memory, batch.source.flat_indices)
                for batch, memory, _ in self._encode_windows(windows)
            ]
        # Padding positions index an extra zero vector and an extra PAD_ID at the end.
        memory = functional.pad(torch.cat(token_states), (0, 0, 0, 1))
        source = self._packer.resolve_marks(_concatenate_lines(windows))[0]
        output_rows = _find_output_rows(windows)
        token_ids, lengths = np.append(source.values, PAD_ID), source.lengths
        config, device = self._model.config, self._device

        @torch.inference_mode()
        def search_batch(rows: IntArray) -> list[list[int]]:
            positions = np.arange(lengths[rows].max())
            indices = source.offsets[rows, None] + positions
            indices[positions >= lengths[rows, None]] = len(source.values)
            max_lengths = 2 * lengths[rows] + 10
            if config.monolingual:
                max_lengths[:] = config.max_tokens
            index_tensor, source_ids, max_length_tensor = (
                torch.from_numpy(array).to(device.device)
                for array in (indices, token_ids[indices], max_lengths)
            )
            with device.autocast():
                cache = self._model.init_cache(gather_vectors(memory, index_tensor), source_ids)
                return run_beam_search(self._model.decode_step, cache, max_length_tensor, config)

        order = output_rows[np.argsort(-lengths[output_rows], kind="stable")]
        batch_size = _SEARCH_BATCH_SIZES[device.device.type]
        batches = [order[start : start + batch_size] for start in range(0, len(order), batch_size)]
        outputs_by_row: dict[int, list[int]] = {}
        for rows, outputs in zip(batches, device.map_parallel(search_batch, batches), strict=True):
            outputs_by_row.update(zip(rows.tolist(), outputs, strict=True))
        return [
            self._vocabularies.decode_target(outputs_by_row[row]) for row in output_rows.tolist()
        ]
