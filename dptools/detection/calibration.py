"""Conversion of tagger and n-gram scores to calibrated pronoun probabilities."""

from dataclasses import astuple, dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dptools.arrays.hashing import pack_pair_keys
from dptools.arrays.types import BoolArray, Float64Array, FloatArray, IntArray
from dptools.detection.labels import LabelScheme
from dptools.formats.tokens import TokenizedCorpus
from dptools.lm.insertion import compute_insertion_gains
from dptools.lm.query import LanguageModel
from dptools.text.insertions import Insertions
from dptools.text.inventory import INVENTORY

# The number of top-ranked pronouns per candidate that the language model scores.
_LM_TOP_K = 5
_THRESHOLD_GRID = np.arange(0.1, 0.71, 0.01).round(2)
_SMOOTHING_RADIUS = 4
# The weight of the L2 penalty toward the identity calibration. It matters on small dev sets.
_L2_WEIGHT = 2.0


class CandidateScores(NamedTuple):
    """The uncalibrated scores of the candidate gaps."""

    rows: IntArray  # [candidates]
    positions: IntArray  # [candidates]
    log_odds: FloatArray  # [candidates, tags]: of each non-null tag against the null tag
    lm_gains: Float64Array  # [candidates, pronouns]: the change in the line's log probability


class Predictions(NamedTuple):
    """The pronoun distributions at the candidate gaps."""

    rows: IntArray  # [candidates]
    positions: IntArray  # [candidates]
    probabilities: Float64Array  # [candidates, pronouns]: the remaining mass is for no pronoun

    def filter_by_threshold(self, threshold: float) -> "Predictions":
        """Return the candidates whose total pronoun probability is at least `threshold`."""
        mask = self.probabilities.sum(axis=1) >= threshold
        return Predictions(self.rows[mask], self.positions[mask], self.probabilities[mask])

    def reweight_pronouns(self, weights: Float64Array) -> "Predictions":
        """Multiply by `weights` [candidates, pronouns], preserving each candidate's total."""
        weighted = self.probabilities * weights
        normalized = weighted / np.maximum(weighted.sum(axis=1, keepdims=True), 1e-300)
        return self._replace(
            probabilities=normalized * self.probabilities.sum(axis=1, keepdims=True)
        )

    @property
    def insertions(self) -> Insertions:
        """The most probable pronoun of each candidate, with the candidate's total probability."""
        pronoun_ids, totals = self.probabilities.argmax(axis=1), self.probabilities.sum(axis=1)
        return Insertions(self.rows, self.positions, pronoun_ids, totals)


def compute_lm_gains(
    corpus: TokenizedCorpus,
    rows: IntArray,
    positions: IntArray,
    log_odds: FloatArray,
    label_scheme: LabelScheme,
    lm: LanguageModel | None,
) -> Float64Array:
    """Return the gain in nats from inserting each pronoun at each gap: [candidates, pronouns].

    Only the pronouns of the top-ranked tags are scored, and the others get the minimum of those
    gains. Without `lm`, all gains are 0.
    """
    if lm is None:
        return np.zeros((len(rows), len(INVENTORY.pronouns)))
    pronoun_log_odds = log_odds[:, label_scheme.pronoun_tags - 1]
    top_k = _LM_TOP_K if label_scheme.identifies_pronoun else 1
    cutoffs = np.sort(log_odds, axis=1)[:, -top_k]
    candidates, pronoun_ids = np.nonzero(pronoun_log_odds >= cutoffs[:, None])
    word_ids = lm.look_up_ids([pronoun.text for pronoun in INVENTORY.pronouns])[pronoun_ids]
    lines = lm.encode_corpus(corpus)
    gains = np.full(pronoun_log_odds.shape, np.inf)
    gains[candidates, pronoun_ids] = compute_insertion_gains(
        lm.scorer, lm.order, lines, rows[candidates], positions[candidates], word_ids
    )
    gains = np.where(np.isinf(gains), gains.min(axis=1, keepdims=True), gains)
    return gains * np.log(10)


def _compute_log_probs(
    scores: CandidateScores, label_scheme: LabelScheme, parameters: Tensor
) -> Tensor:
    """Return float64 log probabilities [candidates, 1 + pronouns]. Column 0 is no pronoun."""
    log_odds = torch.from_numpy(scores.log_odds).double()
    lm_gains = torch.from_numpy(scores.lm_gains)
    scale, lm_weight, bias = parameters
    if label_scheme.identifies_pronoun:
        logits = scale * log_odds + lm_weight * lm_gains + bias
    else:
        # As in Wang et al., the tagger selects the gap and the tag, and the LM selects the pronoun.
        tag_columns = torch.from_numpy(label_scheme.pronoun_tags - 1)
        has_other_tag = tag_columns != log_odds.argmax(1, keepdim=True)
        pronoun_log_probs = lm_gains.masked_fill(has_other_tag, -1e3).log_softmax(1)
        logits = scale * log_odds.logsumexp(1, keepdim=True) + bias + pronoun_log_probs
    return torch.nn.functional.pad(logits, (1, 0)).log_softmax(1)


def _match_gold(
    rows: IntArray, positions: IntArray, gold: Insertions
) -> tuple[BoolArray, BoolArray]:
    """Return masks of the gaps with any gold mark [gaps] and with each pronoun [gaps, pronouns]."""
    keys, gold_keys = pack_pair_keys(rows, positions), pack_pair_keys(gold.rows, gold.positions)
    pronoun_masks = [
        np.isin(keys, gold_keys[gold.pronoun_ids == pronoun_id])
        for pronoun_id in range(len(INVENTORY.pronouns))
    ]
    return np.isin(keys, gold_keys), np.stack(pronoun_masks, axis=1)


@dataclass(frozen=True)
class Calibration:
    """Platt scaling with an LM feature: `logit = scale * log_odds + lm_weight * gain + bias`."""

    scale: float = 1.0
    lm_weight: float = 0.0
    bias: float = 0.0

    def compute_predictions(
        self, scores: CandidateScores, label_scheme: LabelScheme
    ) -> Predictions:
        """Convert `scores` to pronoun probabilities."""
        parameters = torch.tensor(astuple(self), dtype=torch.double)
        log_probs = _compute_log_probs(scores, label_scheme, parameters)
        return Predictions(scores.rows, scores.positions, log_probs[:, 1:].exp().numpy())

    def shift_bias(self, offset: float) -> "Calibration":
        """Return a copy with `offset` added to the bias."""
        return replace(self, bias=round(self.bias + offset, 4))

    @classmethod
    def fit(
        cls, scores: CandidateScores, label_scheme: LabelScheme, gold: Insertions
    ) -> "Calibration":
        """Estimate the parameters by L2-regularized maximum likelihood on held-out marks."""
        is_marked, is_correct = _match_gold(scores.rows, scores.positions, gold)
        if not label_scheme.identifies_pronoun:
            is_correct[:] = False
        # Marginalize over the pronouns where the gold mark or the tagger specifies none.
        is_correct |= (is_marked & ~is_correct.any(axis=1))[:, None]
        is_incorrect = torch.from_numpy(~np.column_stack([~is_marked, is_correct]))
        initial_parameters = torch.tensor(astuple(cls()), dtype=torch.double)
        parameters = initial_parameters.clone().requires_grad_()
        optimizer = torch.optim.LBFGS([parameters], max_iter=50, line_search_fn="strong_wolfe")

        def compute_loss_and_gradient() -> Tensor:
            optimizer.zero_grad()
            log_probs = _compute_log_probs(scores, label_scheme, parameters)
            log_probs = log_probs.masked_fill(is_incorrect, -1e4)
            penalty = _L2_WEIGHT * (parameters - initial_parameters).square().sum()
            loss = penalty - log_probs.logsumexp(1).sum()
            loss.backward()
            return loss

        optimizer.step(compute_loss_and_gradient)
        return cls(*(round(value, 4) for value in parameters.tolist()))


def select_threshold(
    predictions: Predictions, gold: Insertions, recall_weight: float
) -> float | None:
    """Return the threshold that maximizes the sum of the position and pronoun F-beta scores.

    Beta is `recall_weight`. The result is None if no threshold yields a true positive.
    """
    predicted = predictions.insertions
    is_marked, is_correct = _match_gold(predicted.rows, predicted.positions, gold)
    hit_counts = (
        is_marked.astype(float) + is_correct[np.arange(len(is_marked)), predicted.pronoun_ids]
    )
    is_selected = predicted.probabilities >= _THRESHOLD_GRID[:, None]
    denominators = np.maximum(is_selected.sum(axis=1) + recall_weight**2 * len(gold.rows), 1)
    f_scores = is_selected @ hit_counts / denominators
    # With a few hundred gold pronouns the curve is noisy, so a box filter smooths it.
    padded_scores = np.pad(f_scores, _SMOOTHING_RADIUS, "edge")
    smoothed_scores = np.convolve(padded_scores, np.ones(2 * _SMOOTHING_RADIUS + 1), "valid")
    return float(_THRESHOLD_GRID[smoothed_scores.argmax()]) if f_scores.any() else None
