"""Configuration of phrase table training, search and tuning."""

from dataclasses import dataclass
from enum import StrEnum

# A phrase pair's alignment matrix must fit in 64 bits, and so must a hypothesis's coverage mask.
MAX_PHRASE_LENGTH = 8
MAX_DISTORTION_LIMIT = 40


class DecoderType(StrEnum):
    """The backends of phrase-based translation, as values of --decoder."""

    BUILT_IN = "embedded"
    MOSES = "moses"


class OptimizerType(StrEnum):
    """The algorithms that tune feature weights on n-best lists."""

    MIRA = "mira"
    MERT = "mert"


# Moses's kbmira treats any two hypotheses in one hash bucket as equal, so it discards most of its
# n-best entries and can converge several BLEU points lower. Moses therefore defaults to MERT.
DEFAULT_OPTIMIZERS = {
    DecoderType.BUILT_IN: OptimizerType.MIRA,
    DecoderType.MOSES: OptimizerType.MERT,
}


@dataclass(frozen=True)
class PhraseTableConfig:
    """Length limits for phrase extraction, in tokens."""

    max_phrase_length: int = 7
    # Sentence pairs with a longer side are skipped.
    max_training_tokens: int = 100


@dataclass(frozen=True)
class SearchConfig:
    """Pruning limits of the stack decoder."""

    # Hypotheses kept in each stack.
    beam_size: int = 400
    # Hypotheses built for each stack.
    pop_limit: int = 8000
    # Longer lines are split into segments, which are decoded independently.
    max_segment_tokens: int = 150
    # Expansion stops this far below a stack's best score, in nats of the highest-weighted model.
    beam_threshold: float = 16.0


# Tuning needs many good hypotheses, and tolerates search errors.
TUNING_SEARCH_CONFIG = SearchConfig(beam_size=100, pop_limit=1000)


@dataclass(frozen=True)
class TuningConfig:
    """Parameters of weight tuning. They are stored in the tuned system's manifest."""

    decoder: DecoderType = DecoderType.BUILT_IN
    optimizer: OptimizerType = OptimizerType.MIRA
    iterations: int = 6
    nbest_size: int = 100
    seed: int = 1
