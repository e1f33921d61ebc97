"""The frozen pretrained English encoder of the CRC ranker."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import torch

from dptools.metrics.crc_pairs import Candidate
from dptools.nn.device import DeviceContext
from dptools.nn.pretrained import load_encoder
from dptools.runtime.progress import track_progress

_BATCH_SIZE = 64


class EncodedCandidate(NamedTuple):
    """The encoder's output for a candidate and its context, on the CPU."""

    # float16, shape (subwords, d_model).
    hidden_states: torch.Tensor
    # bool, shape (subwords,). True at the first subword of each pronoun outside the context.
    pronoun_mask: torch.Tensor


def _compute_pronoun_offsets(candidate: Candidate) -> list[int]:
    """Return each pronoun's character offset in the space-joined context and sentence."""
    offsets = [0, *accumulate(len(word) + 1 for word in candidate.context + candidate.words)]
    return [offsets[len(candidate.context) + j] for j in candidate.pronoun_positions]


class FrozenEncoder:
    """A Hugging Face encoder and its tokenizer, used without gradients."""

    def __init__(self, name_or_path: str, max_subwords: int, device: DeviceContext) -> None:
        self._tokenizer, model = load_encoder(name_or_path)
        self._model, self._device = model.to(device.device), device
        # Left truncation removes the context before any of the sentence.
        self._tokenizer.truncation_side, self._tokenizer.padding_side = "left", "right"
        self._max_subwords = max_subwords
        self.d_model: int = self._model.config.hidden_size

    @torch.no_grad()
    def _encode_batch(self, batch: Sequence[Candidate]) -> list[EncodedCandidate]:
        inputs = self._tokenizer(
            [" ".join(candidate.context + candidate.words) for candidate in batch],
            padding=True,
            truncation=True,
            max_length=self._max_subwords,
            return_tensors="pt",
        )
        with self._device.autocast():
            hidden_states = self._model(**inputs.to(self._device.device)).last_hidden_state.cpu()
        encoded = []
        for row, length in enumerate(inputs["attention_mask"].sum(dim=1).tolist()):
            pronoun_indices = {
                inputs.char_to_token(row, offset) for offset in _compute_pronoun_offsets(batch[row])
            }
            pronoun_mask = torch.tensor([index in pronoun_indices for index in range(length)])
            # float16, because training keeps every encoding in memory.
            encoded.append(EncodedCandidate(hidden_states[row, :length].half(), pronoun_mask))
        return encoded

    def encode_candidates(self, candidates: Sequence[Candidate]) -> list[EncodedCandidate]:
        """Encode each unique candidate once, in length-sorted batches. The order is preserved."""
        unique = sorted(dict.fromkeys(candidates), key=lambda candidate: sum(map(len, candidate)))
        encodings: dict[Candidate, EncodedCandidate] = {}
        batch_starts = range(0, len(unique), _BATCH_SIZE)
        for start in track_progress(batch_starts, "encoding", len(batch_starts)):
            batch = unique[start : start + _BATCH_SIZE]
            encodings.update(zip(batch, self._encode_batch(batch), strict=True))
        return [encodings[candidate] for candidate in candidates]
