"""Detector hyperparameters and per-architecture presets. This module does not import torch."""

from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any


class Architecture(StrEnum):
    """The tagger architectures. Each has a preset below and a class in taggers/registry.py."""

    GATED = "gated"
    CONTEXT = "context"
    ELMAN = "elman"
    POSITION = "position"
    ENCODER = "encoder"


# The architectures that users select by name. Any other name refers to a pretrained encoder.
BUILT_IN_ARCHITECTURES = tuple(member for member in Architecture if member != Architecture.ENCODER)


@dataclass(frozen=True)
class DetectorConfig:
    """The hyperparameters of a detector. They are stored in its manifest."""

    architecture: Architecture = Architecture.GATED
    # The Hugging Face Hub id or the directory of the pretrained encoder, if there is one.
    encoder: str = ""
    seed: int = 1
    # Training stops at `token_budget` or `max_epochs`, but not before `min_updates`.
    token_budget: int = 16_000_000
    max_epochs: int = 5
    min_updates: int = 40
    # If nonzero, a long run increases the batch size so as to make about this many updates.
    max_updates: int = 0
    # An update has `shards` batches of `spans_per_batch` spans of `span_lines` consecutive lines.
    shards: int = 2
    spans_per_batch: int = 8
    span_lines: int = 32
    learning_rate: float = 0.004
    # Whether the hidden weight matrices are optimized with Muon instead of Adam.
    use_muon: bool = False
    # Longer lines are skipped in training.
    max_training_tokens: int = 300
    # The fraction of spans whose lines are concatenated into long sentences, to simulate prose.
    line_concatenation_rate: float = 0.15
    # The fraction of overt pronouns that are deleted to create synthetic zero pronouns.
    pronoun_deletion_rate: float = 0.3
    # The weight with which a pronoun's odds as a synthetic deletion are added to its odds as a
    # true zero pronoun.
    deleted_weight: float = 0.5
    # The fraction of input words that are replaced by UNK, to prevent memorization of lines.
    word_dropout: float = 0.0
    # The beta of the F-beta score that selects the threshold.
    recall_weight: float = 1.0
    max_vocabulary: int = 40_000
    embedding_size: int = 128
    hidden_size: int = 96
    context_lines: int = 8
    window_size: int = 5
    # See person_prior.py: the number of preceding lines that are counted (0 disables it), the
    # prior's pseudo-count, the exponent of the probability ratio, and the KL divergence in nats
    # above which the reweighting applies.
    person_prior_lines: int = 100
    person_prior_strength: float = 10.0
    person_prior_exponent: float = 2.0
    person_prior_min_divergence: float = 0.15


_SENTENCE_LEVEL = {"context_lines": 0, "person_prior_lines": 0, "pronoun_deletion_rate": 0.0}
# Each architecture's overrides of the defaults in DetectorConfig.
_PRESETS: dict[Architecture, dict[str, Any]] = {
    Architecture.GATED: {
        "token_budget": 20_000_000,
        "max_epochs": 3,
        "max_updates": 7000,
        "word_dropout": 0.1,
        "learning_rate": 0.01,
        "use_muon": True,
        "hidden_size": 64,
    },
    Architecture.CONTEXT: {},
    Architecture.ELMAN: _SENTENCE_LEVEL
    | {"embedding_size": 64, "hidden_size": 128, "line_concatenation_rate": 0.0},
    Architecture.POSITION: _SENTENCE_LEVEL
    | {"hidden_size": 64, "recall_weight": 2.0, "min_updates": 100},
    Architecture.ENCODER: {
        "shards": 1,
        "span_lines": 4,
        "learning_rate": 5e-5,
        "max_epochs": 2,
        "min_updates": 10,
        "context_lines": 3,
        "person_prior_lines": 0,
        "pronoun_deletion_rate": 0.0,
    },
}
# Fine-tuning an encoder of BERT's size on this many tokens takes ten minutes on one CPU core.
ENCODER_CPU_TOKEN_BUDGET = 12_000
# The gated tagger trains more than twice as fast on a CPU with native bf16. A GPU gets the same
# budget.
GATED_ACCELERATED_TOKEN_BUDGET = 60_000_000


def build_detector_config(name: str, **overrides: Any) -> DetectorConfig:
    """Return the preset for `name`, with `overrides` applied.

    `name` is one of BUILT_IN_ARCHITECTURES, or the Hub id or directory of a pretrained encoder.
    """
    if name in BUILT_IN_ARCHITECTURES:
        architecture, encoder = Architecture(name), ""
    else:
        architecture, encoder = Architecture.ENCODER, name
    return replace(DetectorConfig(architecture, encoder, **_PRESETS[architecture]), **overrides)


@dataclass(frozen=True)
class AdaptationConfig:
    """The hyperparameters of unsupervised domain adaptation."""

    seed: int = 1
    pronoun_deletion_rate: float = 0.3
    max_epochs: int = 3
    token_budget: int = 3_000_000
    # The learning rate, as a fraction of the one that the detector was trained with.
    lr_scale: float = 0.25
