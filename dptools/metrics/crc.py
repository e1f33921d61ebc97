"""CRC: a trained ranker of pronouns in a common reference context (Jwalapuram et al. 2019)."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import nn
from torch.nn.utils.rnn import pad_sequence

from dptools.metrics.config import RankerConfig
from dptools.metrics.crc_encoder import EncodedCandidate, FrozenEncoder
from dptools.metrics.crc_pairs import (
    Candidate,
    ContrastivePair,
    build_candidate,
    tokenize_lowercase,
)
from dptools.metrics.statistics import (
    Statistics,
    build_count_formula,
    build_ratio_formula,
    stack_rows,
)
from dptools.nn.config import AUTO_DEVICE, DeviceConfig, ScheduleConfig
from dptools.nn.device import DeviceContext, Workload
from dptools.nn.optimizers import build_scheduler
from dptools.runtime.progress import track_progress
from dptools.storage.manifest import ModelFormat, compute_fingerprint
from dptools.storage.stored_names import RANKER_WEIGHTS

FORMAT = ModelFormat("CRC ranker", 1, "`dp-eval crc-train`")
COMPARABILITY_NOTE = (
    "This ranker is retrained: its scores do not compare with published CRC scores."
)
_WEIGHTS_FILE = "weights.safetensors"
_INFERENCE_BATCH_SIZE = 512


class RankerHead(nn.Module):
    """Attention from the pronouns over the sequence, then a residual, a layer norm and an MLP."""

    def __init__(self, d_model: int, config: RankerConfig) -> None:
        super().__init__()
        self.query = nn.Linear(d_model, d_model)
        self.norm = nn.LayerNorm(d_model)
        self.scoring_head = nn.Sequential(
            nn.Dropout(config.dropout),
            nn.Linear(d_model, config.hidden_size),
            nn.ReLU(),
            nn.Linear(config.hidden_size, 1),
        )

    def forward(self, batch: Sequence[EncodedCandidate]) -> torch.Tensor:
        """Return each candidate's mean pronoun score: float32, shape (batch,)."""
        device = self.query.weight.device
        states, state_mask = _pad_with_mask([item.hidden_states for item in batch], device)
        pronouns, pronoun_mask = _pad_with_mask(
            [item.hidden_states[item.pronoun_mask] for item in batch], device
        )
        attended = nn.functional.scaled_dot_product_attention(
            self.query(pronouns), states, states, state_mask[:, None]
        )
        scores = self.scoring_head(self.norm(pronouns + attended)).squeeze(-1).float()
        return (scores * pronoun_mask).sum(dim=1) / pronoun_mask.sum(dim=1).clamp(min=1)


def _pad_with_mask(
    sequences: list[torch.Tensor], device: torch.device
) -> tuple[torch.Tensor, torch.Tensor]:
    """Pad to float32 (batch, length, d_model). The bool (batch, length) mask is False on pads."""
    padded = pad_sequence(sequences, batch_first=True)
    mask = torch.arange(padded.shape[1]) < torch.tensor([[len(row)] for row in sequences])
    return padded.to(device).float(), mask.to(device)


def _flatten_pairs(pairs: Sequence[ContrastivePair]) -> list[Candidate]:
    """Return the positive candidates at even indices and the negative ones at odd indices."""
    return [candidate for pair in pairs for candidate in (pair.positive, pair.negative)]


class Ranker:
    """A frozen encoder with a trainable head that scores a sentence's pronouns."""

    def __init__(self, config: RankerConfig, device_config: DeviceConfig = AUTO_DEVICE) -> None:
        self.config = config
        self._device = DeviceContext.select(device_config, Workload.RANKER)
        self._encoder = FrozenEncoder(config.encoder, config.max_subwords, self._device)
        torch.manual_seed(config.seed)
        self._head = RankerHead(self._encoder.d_model, config).to(self._device.device).eval()
        self._signature = {"encoder": config.encoder, "context": config.context_lines}
        if self._device.bf16:
            self._signature["precision"] = "bf16"

    def _score_batch(self, batch: Sequence[EncodedCandidate]) -> torch.Tensor:
        with self._device.autocast():
            return self._head(batch)

    def fit(self, pairs: Sequence[ContrastivePair]) -> None:
        """Train the head on `pairs` with a margin ranking loss."""
        config = self.config
        encoded = self._encoder.encode_candidates(_flatten_pairs(pairs))
        batches = [
            batch.tolist()
            for _ in range(config.epochs)
            for batch in torch.randperm(len(pairs)).split(config.batch_size)
        ]
        optimizer = torch.optim.AdamW(self._head.parameters(), config.learning_rate)
        set_learning_rates = build_scheduler([optimizer], ScheduleConfig())
        self._head.train()
        for update, batch in enumerate(
            track_progress(batches, "training the ranker", len(batches)), 1
        ):
            set_learning_rates(update, len(batches))
            scores = self._score_batch(
                [encoded[2 * index + side] for index in batch for side in (0, 1)]
            )
            torch.relu(config.margin - scores[::2] + scores[1::2]).mean().backward()
            optimizer.step()
            optimizer.zero_grad()
        self._head.eval()

    def save(self, directory: Path, pair_counts: dict[str, int]) -> None:
        """Write the head's weights, and a manifest with the config and `pair_counts`."""
        settings = asdict(self.config) | {"pairs": pair_counts}
        with FORMAT.create(directory, settings, self.config.seed) as temporary_directory:
            save_file(
                RANKER_WEIGHTS.encode_keys(self._head.state_dict()),
                temporary_directory / _WEIGHTS_FILE,
            )

    @classmethod
    def load(cls, directory: Path, device_config: DeviceConfig = AUTO_DEVICE) -> "Ranker":
        """Load a saved ranker. The checksum of its weights becomes part of the signature."""
        settings = FORMAT.open(directory)
        del settings["pairs"]
        ranker = cls(RankerConfig(**settings), device_config)
        weights_path = directory / _WEIGHTS_FILE
        ranker._head.load_state_dict(RANKER_WEIGHTS.decode_keys(load_file(weights_path)))
        ranker._signature["ranker"] = f"{compute_fingerprint(weights_path)['crc32']:08x}"
        return ranker

    @torch.no_grad()
    def score_candidates(self, candidates: Sequence[Candidate]) -> list[float]:
        """Return one score per candidate. Higher is better."""
        scores = []
        for start in range(0, len(candidates), _INFERENCE_BATCH_SIZE):
            encoded = self._encoder.encode_candidates(
                candidates[start : start + _INFERENCE_BATCH_SIZE]
            )
            scores += self._score_batch(encoded).tolist()
        return scores

    def compute_accuracy(self, pairs: Sequence[ContrastivePair]) -> Statistics:
        """Compute the fraction of pairs whose reference scores higher. A tie is an error."""
        scores = self.score_candidates(_flatten_pairs(pairs))
        # The pairs of one sentence are correlated, so the sentence is the resampling unit.
        counts = {pair.positive: [0, 0] for pair in pairs}
        for pair, positive, negative in zip(pairs, scores[::2], scores[1::2], strict=True):
            counts[pair.positive][0] += positive > negative
            counts[pair.positive][1] += 1
        rows = stack_rows(counts.values(), 2)
        return Statistics(
            "ranker accuracy",
            rows,
            build_ratio_formula(0, 1),
            self._signature,
            {"pairs": build_count_formula(1)},
        )

    def compute_crc(self, hypotheses: Sequence[str], reference: Sequence[str]) -> Statistics:
        """Compute the mean score of the hypotheses that contain a pronoun."""
        candidates = [
            build_candidate(reference, row, self.config.context_lines)._replace(
                words=tokenize_lowercase(line)
            )
            for row, line in enumerate(hypotheses)
        ]
        scores = iter(
            self.score_candidates(
                [candidate for candidate in candidates if candidate.pronoun_positions]
            )
        )
        rows = stack_rows(
            (
                (next(scores), 1) if candidate.pronoun_positions else (0, 0)
                for candidate in candidates
            ),
            2,
        )
        return Statistics(
            "CRC",
            rows,
            build_ratio_formula(0, 1),
            self._signature,
            {"lines": build_count_formula(1)},
        )
