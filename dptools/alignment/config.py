"""Alignment configuration. The diagonal model's defaults are those of `fast_align -d -o -v`."""

from dataclasses import dataclass
from enum import StrEnum


class AlignerType(StrEnum):
    """The built-in HMM and diagonal models, and the external fast_align program."""

    HMM = "hmm"
    DIAGONAL = "diagonal"
    FAST_ALIGN = "fast_align"


class Symmetrization(StrEnum):
    """The heuristics that merge forward and reverse links."""

    GROW_DIAG_FINAL_AND = "grow-diag-final-and"
    GROW_DIAG_FINAL = "grow-diag-final"
    GROW_DIAG = "grow-diag"
    INTERSECT = "intersect"
    UNION = "union"
    FORWARD = "forward"
    REVERSE = "reverse"


DEFAULT_SYMMETRIZATION = Symmetrization.GROW_DIAG_FINAL_AND


@dataclass(frozen=True)
class AlignmentConfig:
    """The hyperparameters of the built-in aligners and of fast_align."""

    aligner: AlignerType = AlignerType.HMM
    # As in fast_align, the count includes a final iteration that only decodes the links.
    iterations: int = 5
    null_probability: float = 0.08
    initial_tension: float = 4.0
    dirichlet_prior: float = 0.01
    max_training_tokens: int = 200
    # The EM iterations of the diagonal model that initialize the HMM. The rest train the HMM.
    diagonal_iterations: int = 2
    hmm_null_probability: float = 0.2
    min_posterior: float = 0.1
    # Training by agreement shrinks the expected counts, so rare words need a larger Dirichlet
    # prior to keep their links.
    hmm_prior: float = 0.1
