"""The model of Dyer, Chahuneau and Smith 2013: IBM Model 2 with a pull towards the diagonal.

Each word on the emitted side comes from one word on the given side, or from none. In the
forward direction the target is emitted; in the reverse direction, the source.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dptools.alignment.pairs import SentencePairs
from dptools.arrays.types import Array
from dptools.runtime.jit import kernel

_TENSION_RANGE = 0.1, 14.0
# Enough lengths to fit one number; rarer ones would cost more than the E-step.
_COMMON_SHAPES = 1000


class Sweep(NamedTuple):
    best: Array  # each emitted word's best link, or -1
    unlinked: Array  # the probability that it has none
    # The expected number of links, and their expected total distance from the diagonal.
    links: float
    distance: float


@kernel
def sweep(
    pairs: SentencePairs,
    cells: Array,
    side: int,
    null_table: Array,
    tension: float,
    null_share: float,
) -> Sweep:
    """Turn one direction's column of `cells` from word pairs' probabilities into posteriors."""
    given, emitted = (pairs.target, pairs.source) if side else (pairs.source, pairs.target)
    best, unlinked = np.full(len(emitted.values), -1, np.int32), np.zeros(len(emitted.values))
    longest = 1
    for row in range(len(given.offsets) - 1):
        longest = max(longest, given.offsets[row + 1] - given.offsets[row])
    rising, falling, joint = np.empty(longest), np.empty(longest), np.empty(longest)
    null_odds, links, distance, grid = null_share / (1 - null_share), 0.0, 0.0, 0
    for row in range(len(given.offsets) - 1):
        n = given.offsets[row + 1] - given.offsets[row]
        m = emitted.offsets[row + 1] - emitted.offsets[row]
        if n == 0 or m == 0:
            continue
        given_step, emitted_step = (1, n) if side else (m, 1)
        # exp(-tension |x - y|) is the smaller of two products, so no cell needs its own exp.
        up, factor, across = 1.0, np.exp(tension / n), 1 / n
        for i in range(n):
            up *= factor
            rising[i], falling[i] = up, 1 / up
        up, factor = 1.0, np.exp(tension / m)
        for j in range(m):
            up *= factor
            down, place, first = 1 / up, (j + 1) / m, grid + j * emitted_step
            normaliser = total = moment = highest = 0.0
            choice, token = 0, emitted.offsets[row] + j
            for i in range(n):
                prior = min(rising[i] * down, falling[i] * up)
                joint[i] = weight = prior * cells[first + i * given_step, side]
                normaliser, total = normaliser + prior, total + weight
                moment += weight * abs((i + 1) * across - place)
                choice, highest = i if weight > highest else choice, max(weight, highest)
            null = null_table[emitted.values[token]] * normaliser * null_odds
            scale = 1 / (total + null)
            best[token], unlinked[token] = choice if highest > null else -1, null * scale
            links, distance = links + total * scale, distance + moment * scale
            for i in range(n):
                cells[first + i * given_step, side] = joint[i] * scale
        grid += n * m
    return Sweep(best, unlinked, links, distance)


def common_shapes(blocks: Sequence[SentencePairs]) -> tuple[Array, Array]:
    """The source's and the target's lengths of the commonest shapes, and how often each is met."""
    width = 1 + max(side.lengths.max() for block in blocks for side in block)
    counts = np.zeros(width * width, np.int64)
    for source, target in blocks:
        shapes = (source.lengths * width + target.lengths)[source.lengths > 0]
        counts += np.bincount(shapes, minlength=len(counts))
    common = np.argsort(-counts, kind="stable")[: min(_COMMON_SHAPES, np.count_nonzero(counts))]
    return np.stack(np.divmod(common, width)), counts[common]


@kernel
def _mean_distance(shapes: Array, counts: Array, tension: float) -> float:
    total = words = 0.0
    for shape in range(len(counts)):
        n, m = shapes[0, shape], shapes[1, shape]
        for j in range(m):
            mass = moment = 0.0
            for i in range(n):
                distance = abs((i + 1) / n - (j + 1) / m)
                weight = np.exp(-tension * distance)
                mass, moment = mass + weight, moment + weight * distance
            total += counts[shape] * moment / mass
            words += counts[shape]
    return total / words


def fit_tension(shapes: Array, counts: Array, observed_distance: float) -> float:
    """The tension at which the prior expects links as far from the diagonal as was observed.

    `shapes` and `counts` are those of common_shapes, with the given side first.
    """
    low, high = _TENSION_RANGE
    for _ in range(10):
        middle = (low + high) / 2
        if _mean_distance(shapes, counts, middle) > observed_distance:
            low = middle
        else:
            high = middle
    return (low + high) / 2
