"""Metric configuration. Commands read their defaults here, so it imports nothing heavy."""

from dataclasses import dataclass
from enum import StrEnum

from dptools.alignment.config import Symmetrization

# APT and AZPT need high-recall alignments: an unaligned pronoun gives little evidence.
SYMMETRIZATION = Symmetrization.GROW_DIAG_FINAL_AND


class Counting(StrEnum):
    """The unit and the lines that pronoun F1 counts."""

    # Every mark of every line.
    MARKS = "marks"
    # One tag per word (Wang et al. 2016).
    WANG = "wang"
    # Only the lines that have a gold mark (Tan et al. 2021).
    TAN = "tan"


class MatchLevel(StrEnum):
    """What a predicted mark and a gold mark must have in common to match."""

    POSITION = "position"
    # The position and the category: personal, possessive or reflexive.
    CATEGORY = "category"
    # The position and the pronoun.
    PRONOUN = "pronoun"
    # The pronoun, at any position in the line.
    LINE = "line"


class BleuTokenizer(StrEnum):
    """The tokenizer that BLEU applies to hypotheses and references."""

    MTEVAL_13A = "13a"
    MOSES = "moses"


class AzptRules(StrEnum):
    """The variant of AZPT's search window and matching."""

    # The paper's definition.
    STRICT = "strict"
    # The authors' more lenient script, which produced the published scores.
    AUTHORS = "authors"


@dataclass(frozen=True)
class BootstrapConfig:
    """Parameters of bootstrap resampling."""

    resample_count: int = 1000
    seed: int = 12345
    confidence: float = 0.95


@dataclass(frozen=True)
class AptConfig:
    """Parameters of APT."""

    # Compare only the aligned words that are in the pronoun list.
    pronouns_only: bool = True
    # Move a link that reaches no pronoun to a nearby pronoun.
    repair_links: bool = True
    # Let two translations without a pronoun (both OTHER) count as identical.
    other_equal: bool = False
    # The cases that enter the score.
    cases: tuple[int, ...] = (1, 2, 3, 4, 5, 6)
    # Groups of equivalent words. None selects one group per grammatical person.
    equivalence_groups: tuple[frozenset[str], ...] | None = None


@dataclass(frozen=True)
class RankerConfig:
    """Hyperparameters of the CRC ranker. They are stored in its manifest."""

    encoder: str = "sentence-transformers/all-MiniLM-L6-v2"
    seed: int = 1
    context_lines: int = 2
    max_subwords: int = 128
    hidden_size: int = 128
    dropout: float = 0.1
    margin: float = 0.1
    epochs: int = 6
    batch_size: int = 32
    learning_rate: float = 0.001
    # The maximum number of pairs to synthesize from monolingual text, if there is any.
    synthetic_pair_count: int = 8000
