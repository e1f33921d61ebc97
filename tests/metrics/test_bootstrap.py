"""Tests of bootstrap confidence intervals and paired significance tests."""

import pytest

from dptools.metrics.bootstrap import compare_systems
from dptools.metrics.config import BootstrapConfig
from dptools.metrics.formatting import format_table
from dptools.metrics.statistics import Statistics, build_ratio_formula, stack_rows

LINE_COUNT = 500


def compare_accuracy(*correct_ranges, **overrides):
    """Compare the accuracy of systems that are each correct on one range of the 500 lines."""
    systems = [
        [
            Statistics(
                "accuracy",
                stack_rows(((index in correct_range, 1) for index in range(LINE_COUNT)), 2),
                build_ratio_formula(0, 1),
                {},
            )
        ]
        for correct_range in correct_ranges
    ]
    return compare_systems(list(map(str, correct_ranges)), systems, BootstrapConfig(**overrides))


def test_interval_matches_binomial_interval():
    (score,) = compare_accuracy(range(250))
    half_width = 1.96 * (0.25 / LINE_COUNT) ** 0.5
    assert (score.low, score.high) == pytest.approx((0.5 - half_width, 0.5 + half_width), abs=0.005)
    assert score.difference is None


def test_significance_depends_on_paired_differences():
    scores = compare_accuracy(range(250), range(260), range(100, 360), range(250), range(200))
    consistent, noisy, identical, worse = (score.difference for score in scores[1:])
    assert consistent.value == noisy.value == pytest.approx(0.02)
    # The two systems' own intervals overlap, but the second is never worse on any line.
    assert scores[1].low < scores[0].high
    assert consistent.significant and consistent.low > 0
    # 110 lines better and 100 worse: z is 0.69.
    assert noisy.p == pytest.approx(0.49, abs=0.08)
    assert not noisy.significant and noisy.low < 0 < noisy.high
    assert (identical.p, identical.significant) == (1, False)
    assert worse.significant and worse.high < 0
    rows = format_table(scores, [], 0.95).splitlines()
    assert "significant" in rows[3] and "within noise" in rows[4]


def test_seed_determines_resamples():
    original, repeated, reseeded = (
        compare_accuracy(range(250), seed=seed)[0] for seed in (1, 1, 2)
    )
    assert original == repeated
    assert (original.low, original.high) != (reseeded.low, reseeded.high)
