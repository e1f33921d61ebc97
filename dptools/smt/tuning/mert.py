"""Minimum error rate training (Och 2003)."""

import numpy as np

from dptools.arrays.types import BoolArray, Float64Array, Int64Array
from dptools.runtime.jit import kernel
from dptools.runtime.threads import map_in_threads
from dptools.smt.tuning.bleu import STATISTIC_COUNT, compute_bleu
from dptools.smt.tuning.nbest_pool import NBestPool, sum_best_statistics

_RESTART_COUNT = 6
_MAX_ITERATIONS = 8
_MIN_BLEU_GAIN = 1e-4


@kernel
def _compute_upper_envelopes(
    line_offsets: Int64Array, scores: Float64Array, slopes: Float64Array
) -> tuple[Int64Array, Float64Array, Int64Array]:
    """Trace each line's argmax of `scores + step * slopes` as step increases from -inf.

    Return each line's initial argmax (line_count,), the steps at which an argmax changes (n,), and
    the old and new hypothesis of each change (n, 2).
    """
    initial_best = np.empty(len(line_offsets) - 1, np.int64)
    steps, changes = np.empty(len(scores)), np.empty((len(scores), 2), np.int64)
    count = 0
    for line in range(len(initial_best)):
        best = line_offsets[line]
        for other in range(line_offsets[line], line_offsets[line + 1]):
            if (slopes[other], -scores[other]) < (slopes[best], -scores[best]):
                best = other
        initial_best[line] = best
        while True:
            successor, numerator, denominator = -1, 1.0, 0.0
            for other in range(line_offsets[line], line_offsets[line + 1]):
                # The two intersect at score_gap / slope_gap. Cross-multiplying avoids the division.
                score_gap, slope_gap = scores[best] - scores[other], slopes[other] - slopes[best]
                if slope_gap > 1e-9 and score_gap * denominator < numerator * slope_gap:
                    successor, numerator, denominator = other, score_gap, slope_gap
            if successor < 0:
                break
            steps[count] = numerator / denominator
            changes[count, 0], changes[count, 1] = best, successor
            best, count = successor, count + 1
    return initial_best, steps[:count], changes[:count]


@kernel
def _compute_bleu_per_row(totals: Float64Array) -> Float64Array:
    scores = np.empty(len(totals))
    for row in range(len(totals)):
        scores[row] = compute_bleu(totals[row])
    return scores


def run_line_search(
    pool: NBestPool, scores: Float64Array, slopes: Float64Array
) -> tuple[float, float]:
    """Return the maximum BLEU along a direction, and a step size that attains it.

    `scores` and `slopes`, of shape (hypothesis_count,), are the model scores at step 0 and their
    derivatives along the direction.
    """
    initial_best, steps, changes = _compute_upper_envelopes(pool.line_offsets, scores, slopes)
    order = np.argsort(steps, kind="stable")
    steps, changes = steps[order], changes[order]
    deltas = pool.statistics[changes[:, 1]] - pool.statistics[changes[:, 0]]
    totals = np.cumsum(
        np.vstack([pool.statistics[initial_best].sum(0), deltas.reshape(-1, STATISTIC_COUNT)]), 0
    )
    edges = (
        np.concatenate([steps[:1] - 0.2, steps, steps[-1:] + 0.2]) if len(steps) else np.zeros(2)
    )
    # The interval between coinciding changes is empty, so no step attains its BLEU.
    interval_bleus = np.where(np.diff(edges) > 1e-7, _compute_bleu_per_row(totals), 0)
    best = interval_bleus.argmax()
    return float(interval_bleus[best]), float(edges[best] + edges[best + 1]) / 2


def optimize_weights(
    pool: NBestPool, initial_weights: Float64Array, is_tunable: BoolArray, rng: np.random.Generator
) -> Float64Array:
    """Maximize BLEU by coordinate ascent from `initial_weights` and random perturbations of it.

    The arrays have shape (weight_count,). The result's tunable weights have an L1 norm of 1.
    """
    tunable_indices = np.flatnonzero(is_tunable)
    feature_columns = np.ascontiguousarray(pool.features.T)

    def normalize_weights(weights: Float64Array) -> Float64Array:
        weights[tunable_indices] /= np.abs(weights[tunable_indices]).sum() or 1
        return weights

    def run_coordinate_ascent(
        restart: tuple[Float64Array, list[Int64Array]],
    ) -> tuple[float, Float64Array]:
        weights, coordinate_orders = restart
        best_bleu = compute_bleu(sum_best_statistics(pool, weights))
        for coordinate_order in coordinate_orders:
            scores = np.einsum("hf,f->h", pool.features, normalize_weights(weights))
            previous_bleu = best_bleu
            for column in coordinate_order:
                bleu, step = run_line_search(pool, scores, feature_columns[column])
                if bleu > best_bleu:
                    best_bleu = bleu
                    weights[column] += step
                    scores += step * feature_columns[column]
            if best_bleu - previous_bleu < _MIN_BLEU_GAIN:
                break
        return best_bleu, normalize_weights(weights)

    center = normalize_weights(initial_weights.copy())
    # All random draws precede the threads, so the result is independent of thread scheduling.
    restarts = [
        (
            center
            + bool(index) * is_tunable * rng.normal(0, 1 / len(tunable_indices), len(center)),
            [rng.permutation(tunable_indices) for _ in range(_MAX_ITERATIONS)],
        )
        for index in range(_RESTART_COUNT)
    ]
    return max(map_in_threads(run_coordinate_ascent, restarts), key=lambda result: result[0])[1]
