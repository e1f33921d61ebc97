"""The HMM's forward-backward kernels, checked against brute-force enumeration."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dptools.alignment.hmm import JUMP_BUCKETS, MAX_JUMP, HmmParameters, compute_posteriors
from dptools.alignment.pairs import SentencePairs
from dptools.arrays.ragged import Ragged


def enumerate_posteriors(emissions, parameters):
    """Return (m, n + 1) posteriors by summing over all paths. Column 0 is the null word.

    Position 0 is the initial state, and n + 1 the final state.
    """
    m, n = emissions.shape

    def compute_transition(a, b):
        weights = [
            parameters.jump_weights[MAX_JUMP + c - a if abs(c - a) <= MAX_JUMP else -1]
            for c in range(n + 2)
        ]
        return (1 - parameters.null_probability) * weights[b] / sum(weights[1:])

    marginals, total = np.zeros((m, n + 1)), 0
    for path in itertools.product(range(n + 1), repeat=m):
        weight, position = 1, 0
        for j, i in enumerate(path):
            if i:
                weight, position = weight * compute_transition(position, i) * emissions[j, i - 1], i
            else:
                weight *= parameters.null_probability * parameters.null_emissions[j]
        weight *= compute_transition(position, n + 1)
        marginals[range(m), path] += weight
        total += weight
    return marginals / total


@given(st.sampled_from([(1, 1), (2, 3), (4, 3), (9, 1), (1, 9)]), st.integers(0, 3))
def test_compute_posteriors_matches_path_enumeration(shape, seed):
    n, m = shape
    rng = np.random.default_rng(seed)
    cells = rng.uniform(0.01, 1, (n * m, 2)).astype(np.float32)
    directions = [
        HmmParameters(rng.uniform(0.1, 1, JUMP_BUCKETS), rng.uniform(0.01, 1, k), 0.2)
        for k in (m, n)
    ]
    actual = compute_posteriors(
        SentencePairs(Ragged.from_lists([range(n)]), Ragged.from_lists([range(m)])),
        cells,
        *directions,
        1,
    )
    expected_forward = enumerate_posteriors(
        cells[:, 0].reshape(n, m).T.astype(float), directions[0]
    )
    expected_reverse = enumerate_posteriors(cells[:, 1].reshape(n, m).astype(float), directions[1])
    assert actual.links == pytest.approx(
        (expected_forward[:, 1:].T * expected_reverse[:, 1:]).ravel(), abs=1e-6
    )
    assert actual.target_null == pytest.approx(expected_forward[:, 0], abs=1e-6)
    assert actual.source_null == pytest.approx(expected_reverse[:, 0], abs=1e-6)
    # The posterior and predicted counts each sum to one jump per link, plus the final jump.
    assert actual.jump_counts[0].sum(axis=1) == pytest.approx(
        [expected_forward[:, 1:].sum() + 1] * 2
    )


@given(st.lists(st.tuples(st.integers(1, 20), st.integers(1, 20)), min_size=2, max_size=90))
def test_compute_posteriors_is_batch_invariant(shapes):
    rng = np.random.default_rng(0)
    cells = [rng.uniform(1e-6, 1, (n * m, 2)).astype(np.float32) for n, m in shapes]
    jump_weights = rng.uniform(0.1, 1, JUMP_BUCKETS)

    def compute_batch(shapes, cells):
        pairs = SentencePairs(
            *(Ragged.from_lists(list(map(range, side))) for side in zip(*shapes, strict=True))
        )
        directions = [
            HmmParameters(jump_weights, 0.01 * (1 + side.values), 0.2) for side in pairs[::-1]
        ]
        return compute_posteriors(pairs, np.concatenate(cells), *directions, len(shapes))

    unbatched = [
        compute_batch([shape], [pair_cells])
        for shape, pair_cells in zip(shapes, cells, strict=True)
    ]
    batched = compute_batch(shapes, cells)
    assert batched.links.tolist() == np.concatenate([result.links for result in unbatched]).tolist()
    np.testing.assert_allclose(
        batched.jump_counts, sum(result.jump_counts for result in unbatched), 1e-4
    )
