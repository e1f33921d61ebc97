"""Reweighting of pronouns by a document's distribution of persons."""

import numpy as np
import pytest

from dptools.detection.config import build_detector_config
from dptools.detection.person_prior import compute_person_weights, estimate_person_prior
from dptools.formats.tokens import TokenizedCorpus
from dptools.text.inventory import INVENTORY


def test_compute_person_weights_separates_narration_quotes_and_documents():
    prior = estimate_person_prior(TokenizedCorpus.from_lines(["我 你 我 你 他"] * 50))
    narration = ["她 说 &quot; 你 给 我 走 &quot;"] * 20
    corpus = TokenizedCorpus.from_lines([*narration, "笑 了 &quot; 走 &quot;", "", "笑 了"])
    rows, positions = np.array([20, 20, 22]), np.array([0, 3, 0])
    config = build_detector_config("context")
    weights = compute_person_weights(corpus, rows, positions, prior, config)
    narration_ratio, quoted_ratio, next_document_ratio = (
        weights[:, INVENTORY.ids_by_form["她"]] / weights[:, INVENTORY.ids_by_form["我"]]
    )
    assert narration_ratio > 100
    assert quoted_ratio <= 1
    assert next_document_ratio == pytest.approx(1)
