"""Batch MIRA (Cherry and Foster 2012)."""

import numpy as np

from dptools.arrays.types import BoolArray, Float64Array, Int64Array
from dptools.runtime.jit import kernel
from dptools.smt.tuning.bleu import REFERENCE_LENGTH, STATISTIC_COUNT, compute_bleu
from dptools.smt.tuning.nbest_pool import NBestPool, compute_model_score, sum_best_statistics

_EPOCH_COUNT = 30
_MAX_STEP_SIZE = 0.01
_BACKGROUND_DECAY = 0.999


@kernel
def _run_epoch(
    pool: NBestPool,
    line_order: Int64Array,
    is_tunable: BoolArray,
    weights: Float64Array,
    weight_sum: Float64Array,
    background: Float64Array,
) -> None:
    """Update the weights from each line's fear hypothesis toward its hope hypothesis.

    `weights`, `weight_sum` and the `background` statistics are modified in place.
    """
    combined, difference = np.empty(STATISTIC_COUNT), np.empty(len(weights))
    for line in line_order:
        hope = fear = pool.line_offsets[line]
        hope_score = fear_score = -np.inf
        hope_gain = fear_gain = 0.0
        for hypothesis in range(pool.line_offsets[line], pool.line_offsets[line + 1]):
            # A line is scored in the context of an exponentially decayed sum of earlier lines.
            for column in range(STATISTIC_COUNT):
                combined[column] = background[column] + pool.statistics[hypothesis, column]
            gain = compute_bleu(combined) * combined[REFERENCE_LENGTH]
            score = compute_model_score(pool, hypothesis, weights)
            if score + gain > hope_score:
                hope, hope_score, hope_gain = hypothesis, score + gain, gain
            if score - gain > fear_score:
                fear, fear_score, fear_gain = hypothesis, score - gain, gain
        margin = compute_model_score(pool, hope, weights) - compute_model_score(pool, fear, weights)
        loss, squared_norm = hope_gain - fear_gain - margin, 0.0
        for column in range(len(weights)):
            difference[column] = pool.features[hope, column] - pool.features[fear, column]
            difference[column] *= is_tunable[column]
            squared_norm += difference[column] ** 2
        step = min(_MAX_STEP_SIZE, loss / squared_norm) if loss > 0 and squared_norm > 0 else 0.0
        for column in range(len(weights)):
            weights[column] += step * difference[column]
            weight_sum[column] += weights[column]
        for column in range(STATISTIC_COUNT):
            background[column] *= _BACKGROUND_DECAY
            background[column] += pool.statistics[hope, column]


def optimize_weights(
    pool: NBestPool, initial_weights: Float64Array, is_tunable: BoolArray, rng: np.random.Generator
) -> Float64Array:
    """Return the averaged weights (weight_count,) of the epoch with the best BLEU on `pool`."""
    line_count = len(pool.line_offsets) - 1
    weights, weight_sum, background = (
        initial_weights.copy(),
        np.zeros(len(initial_weights)),
        np.ones(STATISTIC_COUNT),
    )
    averages = []
    for epoch in range(1, _EPOCH_COUNT + 1):
        _run_epoch(pool, rng.permutation(line_count), is_tunable, weights, weight_sum, background)
        averages.append(weight_sum / (epoch * line_count))
    return max(averages, key=lambda average: compute_bleu(sum_best_statistics(pool, average)))
