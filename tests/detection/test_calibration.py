"""Calibration and threshold selection, on synthetic scores."""

import numpy as np
import pytest

from dptools.detection.calibration import (
    Calibration,
    CandidateScores,
    Predictions,
    select_threshold,
)
from dptools.detection.labels import LabelScheme
from dptools.text.insertions import Insertions


def build_gold(rows):
    """Return a mark of pronoun 0 at position 0 in each of `rows`."""
    return Insertions(rows, 0 * rows, 0 * rows, np.ones(len(rows)))


def test_calibration_fit_corrects_overconfident_scores():
    rng = np.random.default_rng(1)
    log_odds = rng.normal(-1, 1, (5000, 1))
    gold = build_gold(np.flatnonzero(rng.random(5000) < 1 / (1 + np.exp(-log_odds[:, 0]))))
    scores = CandidateScores(
        np.arange(5000), np.zeros(5000, int), 2 * log_odds + 1, np.zeros((5000, 30))
    )
    calibration = Calibration.fit(scores, LabelScheme.POSITION, gold)
    assert (calibration.scale, calibration.bias) == pytest.approx((0.5, -0.5), abs=0.08)


def test_select_threshold_decreases_with_recall_weight():
    probabilities = np.linspace(0.01, 0.99, 4000)
    gold = build_gold(np.flatnonzero(np.random.default_rng(1).random(4000) < probabilities))
    predictions = Predictions(
        np.arange(4000), np.zeros(4000, int), probabilities[:, None] * np.eye(30)[0]
    )
    # With calibrated probabilities, the optimal threshold is half the maximum F1, which is 0.76.
    assert select_threshold(predictions, gold, 1) == pytest.approx(0.38, abs=0.07)
    assert select_threshold(predictions, gold, 2) < 0.27
