"""Confidence intervals and paired significance tests by bootstrap resampling (Koehn 2004)."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import numpy as np

from dptools.arrays.types import Float64Array
from dptools.metrics.config import BootstrapConfig
from dptools.metrics.statistics import Statistics


@dataclass(frozen=True)
class Difference:
    """A system's score minus the first system's. The field names are keys of `dp-eval --json`."""

    value: float
    # The bounds of the confidence interval.
    low: float
    high: float
    # The two-sided p-value.
    p: float
    significant: bool


@dataclass(frozen=True)
class Score:
    """One metric of one system. The field names, except `decimals`, are `dp-eval --json` keys."""

    system: str
    metric: str
    value: float
    # The bounds of the confidence interval.
    low: float
    high: float
    # None for the first system.
    difference: Difference | None
    details: dict[str, float]
    signature: str
    decimals: int


def _resample_scores(systems: Sequence[Statistics], config: BootstrapConfig) -> Float64Array:
    """Score every system on the same resamples of lines. The shape is (systems, resamples)."""
    line_count = len(systems[0].rows)
    rng = np.random.default_rng(config.seed)
    scores = np.empty((len(systems), config.resample_count))
    for sample_index in range(config.resample_count):
        weights = np.bincount(
            rng.integers(line_count, size=line_count), minlength=line_count
        ).astype(float)
        scores[:, sample_index] = [system.formula(weights @ system.rows) for system in systems]
    return scores


def _compute_interval(samples: Float64Array, config: BootstrapConfig) -> tuple[float, float]:
    """Return the percentile interval of `samples`, which has shape (resamples,)."""
    tail_probability = (1 - config.confidence) / 2
    low, high = np.quantile(samples, [tail_probability, 1 - tail_probability]).tolist()
    return low, high


def _test_difference(value: float, samples: Float64Array, config: BootstrapConfig) -> Difference:
    """Test whether the paired differences in `samples`, of shape (resamples,), differ from 0."""
    tail_count = int(min((samples <= 0).sum(), (samples >= 0).sum()))
    p_value = min(2 * (tail_count + 1) / (len(samples) + 1), 1.0)
    return Difference(
        value, *_compute_interval(samples, config), p_value, p_value < 1 - config.confidence
    )


def _format_signature_value(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return ",".join(map(str, value)) if isinstance(value, tuple) else str(value)


def compare_systems(
    names: Sequence[str], systems: Sequence[Sequence[Statistics]], config: BootstrapConfig
) -> list[Score]:
    """Score each system on each metric, and test it against the first system.

    `systems` is indexed by system, then metric. The result is ordered by metric, then system.
    """
    bootstrap_signature = {
        "bs": config.resample_count,
        "seed": config.seed,
        "dptools": version("dropped-pronoun-tools"),
    }
    scores = []
    for metric in zip(*systems, strict=True):
        samples = _resample_scores(metric, config)
        for index, (name, statistics) in enumerate(zip(names, metric, strict=True)):
            delta, delta_samples = statistics.value - metric[0].value, samples[index] - samples[0]
            entries = statistics.extend_signature(bootstrap_signature).signature.items()
            scores.append(
                Score(
                    name,
                    statistics.name,
                    statistics.value,
                    *_compute_interval(samples[index], config),
                    _test_difference(delta, delta_samples, config) if index else None,
                    statistics.compute_details(),
                    "|".join(f"{key}:{_format_signature_value(value)}" for key, value in entries),
                    statistics.decimals,
                )
            )
    return scores
