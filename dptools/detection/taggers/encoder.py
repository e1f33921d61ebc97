"""A tagger that fine-tunes a pretrained encoder, such as BERT. It needs the `encoder` extra."""

import json
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from dptools.arrays.ragged import Ragged, compute_offsets, concatenate_ranges
from dptools.arrays.types import IntArray
from dptools.detection.batch import DocumentBatch
from dptools.detection.config import (
    BUILT_IN_ARCHITECTURES,
    ENCODER_CPU_TOKEN_BUDGET,
    DetectorConfig,
)
from dptools.detection.labels import LabelScheme
from dptools.detection.taggers.base import NULL_TAG_BIAS, WEIGHTS_FILE, Tagger
from dptools.errors import UserError
from dptools.formats.escapes import unescape_text
from dptools.formats.tokens import TokenizedCorpus
from dptools.nn.autocast import disable_autocast
from dptools.nn.device import DeviceContext, Workload
from dptools.nn.pretrained import load_encoder
from dptools.nn.vocabulary import EOS_ID
from dptools.text.languages import PAUSE, SOURCE, load_language_config

_ENCODER_DIRECTORY = "encoder"
_MAX_WINDOW_SUBWORDS = 256
_WINDOWS_PER_BATCH = 64
# The maximum fraction of the training text's tokens for which the tokenizer has no subword.
_MAX_UNKNOWN_FRACTION = 0.5


class EncoderTagger(Tagger):
    """A pretrained encoder with a linear classifier over the subword states around each gap."""

    label_scheme = LabelScheme.PRONOUN
    training_workload = inference_workload = Workload.ENCODER_TAGGER

    def __init__(self, name: str, config: DetectorConfig) -> None:
        super().__init__()
        self.config = config
        self.tokenizer, self.encoder = load_encoder(name)
        self.output = nn.Linear(2 * self.encoder.config.hidden_size, self.logit_count)
        with torch.no_grad():
            self.output.bias[0] = NULL_TAG_BIAS

    @classmethod
    def from_corpus(cls, corpus: TokenizedCorpus, config: DetectorConfig) -> Self:
        """Load the pretrained `config.encoder`. Its tokenizer must cover `corpus`."""
        try:
            tagger = cls(config.encoder, config)
            tagger._check_tokenizer(corpus)
        except UserError as error:
            names = ", ".join(BUILT_IN_ARCHITECTURES)
            raise UserError(f"{error}\nThe detectors that need no encoder are {names}.") from None
        return tagger

    def _check_tokenizer(self, corpus: TokenizedCorpus) -> None:
        """Reject a tokenizer that lacks a special token, or maps most of `corpus` to UNK."""
        for name in ("cls_token", "sep_token", "pad_token", "unk_token"):
            if getattr(self.tokenizer, name) is None:
                raise UserError(
                    f"The tokenizer of {self.config.encoder} has no {name}. "
                    "Specify a BERT-style encoder."
                )
        subwords = self.encode_words(corpus.words)
        is_known = np.zeros(len(corpus.words), bool)
        is_known[subwords.row_ids[subwords.values != self.tokenizer.unk_token_id]] = True
        word_ids = corpus.lines.values[corpus.lines.values != EOS_ID]
        unknown_count = np.count_nonzero(~is_known[word_ids])
        if unknown_count > _MAX_UNKNOWN_FRACTION * len(word_ids):
            raise UserError(
                f"The tokenizer of {self.config.encoder} maps {unknown_count / len(word_ids):.0%} "
                f"of the training tokens to {self.tokenizer.unk_token}. "
                "Specify an encoder that was pretrained on the language of the text."
            )

    @classmethod
    def select_token_budget(cls, config: DetectorConfig, device: DeviceContext) -> int:
        return config.token_budget if device.is_cuda else ENCODER_CPU_TOKEN_BUDGET

    def get_external_config(self) -> dict[str, Any]:
        return dict(json.loads(self.encoder.config.to_json_string()))

    def encode_words(self, words: list[str]) -> Ragged:
        """Return the subword ids of each word. PAUSE maps to a comma, and EOS to SEP."""
        comma = load_language_config(SOURCE)["clause_ends"][0]
        surface_forms = [comma if word == PAUSE else unescape_text(word) for word in words]
        subword_ids = self.tokenizer(surface_forms, add_special_tokens=False)["input_ids"]
        subword_ids[EOS_ID] = [self.tokenizer.sep_token_id]
        return Ragged.from_lists([ids or [self.tokenizer.unk_token_id] for ids in subword_ids])

    def _encode_windows(self, windows: Ragged) -> Tensor:
        """Prepend CLS to each window and encode it: float32 [windows + subwords, hidden]."""
        lengths = windows.lengths + 1
        mask = np.arange(lengths.max()) < lengths[:, None]
        input_ids = np.full(mask.shape, self.tokenizer.pad_token_id)
        input_ids[mask] = np.insert(
            windows.values, windows.offsets[:-1], self.tokenizer.cls_token_id
        )
        attention_mask = torch.from_numpy(mask).to(self.device)
        outputs = self.encoder(
            torch.from_numpy(input_ids).to(self.device), attention_mask=attention_mask
        )
        return outputs.last_hidden_state[attention_mask].float()

    def _compute_window_bounds(
        self, subwords: Ragged, batch: DocumentBatch
    ) -> tuple[IntArray, IntArray, IntArray]:
        """Return the window start, chunk start and end of each window, as subword offsets.

        A window is a chunk of one line, preceded by its left context. A long line has several.
        """
        max_length = min(_MAX_WINDOW_SUBWORDS, self.encoder.config.max_position_embeddings - 3)
        line_offsets = subwords.offsets[batch.lines.offsets]
        rows = np.arange(batch.lines.row_count)
        context_line_counts = np.minimum(batch.context_line_counts, self.config.context_lines)
        context_starts = line_offsets[rows - context_line_counts]
        chunk_size = max_length // 2
        chunk_counts = -(-np.diff(line_offsets) // chunk_size)
        chunk_rows = np.repeat(rows, chunk_counts)
        chunk_indices = concatenate_ranges(np.zeros(len(chunk_counts), int), chunk_counts)
        chunk_starts = line_offsets[chunk_rows] + chunk_size * chunk_indices
        ends = np.minimum(chunk_starts + chunk_size, line_offsets[chunk_rows + 1])
        return np.maximum(context_starts[chunk_rows], ends - max_length), chunk_starts, ends

    def forward(self, subwords_by_word: Ragged, batch: DocumentBatch) -> Tensor:
        subwords = subwords_by_word.take(batch.lines.values)
        window_starts, chunk_starts, ends = self._compute_window_bounds(subwords, batch)
        windows = Ragged(
            subwords.values[concatenate_ranges(window_starts, ends - window_starts)],
            compute_offsets(ends - window_starts),
        )
        states = torch.cat(
            [
                self._encode_windows(windows.slice_rows(start, start + _WINDOWS_PER_BATCH))
                for start in range(0, windows.row_count, _WINDOWS_PER_BATCH)
            ]
        )
        cls_indices = compute_offsets(windows.lengths + 1)[:-1]
        state_indices = concatenate_ranges(
            cls_indices + 1 + chunk_starts - window_starts, ends - chunk_starts
        )
        word_starts = torch.from_numpy(state_indices[subwords.offsets[:-1]]).to(self.device)
        with disable_autocast(self.device):
            return self.output(torch.cat([states[word_starts - 1], states[word_starts]], dim=1))

    def save(self, directory: Path) -> None:
        self.tokenizer.save_pretrained(directory / _ENCODER_DIRECTORY)
        self.encoder.save_pretrained(directory / _ENCODER_DIRECTORY)
        save_file(self.output.state_dict(), directory / WEIGHTS_FILE)

    @classmethod
    def load(cls, directory: Path, config: DetectorConfig) -> Self:
        tagger = cls(str(directory / _ENCODER_DIRECTORY), config)
        tagger.output.load_state_dict(load_file(directory / WEIGHTS_FILE))
        return tagger
