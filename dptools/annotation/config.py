"""Annotation configuration."""

from dataclasses import dataclass
from enum import StrEnum


class AnnotationMethod(StrEnum):
    """A trained position model, or the n-gram method of Wang et al. 2016."""

    POSITION_MODEL = "placer"
    NGRAM = "ngram"


@dataclass(frozen=True)
class AnnotationConfig:
    """The annotation method and the position model's hyperparameters."""

    method: str = AnnotationMethod.POSITION_MODEL
    seed: int = 1
    # Training stops after `example_budget` examples or `max_epochs` epochs, whichever comes first.
    max_examples: int = 600_000
    max_epochs: int = 2
    min_updates: int = 40
    shard_count: int = 2
    batch_size: int = 256
    learning_rate: float = 0.008
    max_training_tokens: int = 80
    source_vocabulary_size: int = 6000
    target_vocabulary_size: int = 1500
    embedding_size: int = 64
    hidden_size: int = 64
    # Links are denser around overt pronouns than around dropped ones, so training masks some.
    link_dropout: float = 0.15
    # Subtracted from the log probability of a position that a more probable pronoun occupies.
    shared_position_penalty: float = 3.0
