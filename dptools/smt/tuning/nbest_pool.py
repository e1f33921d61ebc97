"""The union of the n-best lists of all tuning iterations."""

from typing import NamedTuple

import numpy as np

from dptools.arrays.hashing import KeyIndex, find_first_occurrences, hash_phrases
from dptools.arrays.ragged import Ragged, compute_offsets
from dptools.arrays.types import Float64Array, Int64Array
from dptools.runtime.jit import inline_kernel, kernel
from dptools.smt.tuning.bleu import STATISTIC_COUNT


class NBestPool(NamedTuple):
    """The feature vectors and BLEU statistics of hypotheses, grouped by line."""

    line_offsets: Int64Array  # (line_count + 1,) offsets into the hypotheses
    features: Float64Array  # (hypothesis_count, weight_count)
    statistics: Float64Array  # (hypothesis_count, STATISTIC_COUNT)

    @classmethod
    def create_empty(cls, line_count: int, weight_count: int) -> NBestPool:
        """Return a pool of `line_count` lines with no hypotheses."""
        return cls(
            np.zeros(line_count + 1, np.int64),
            np.empty((0, weight_count)),
            np.empty((0, STATISTIC_COUNT)),
        )

    def merge_hypotheses(self, other: NBestPool) -> NBestPool:
        """Return the union, deduplicated by line, statistics, and features to 3 decimals."""
        line_ids = np.concatenate(
            [Ragged(pool.features, pool.line_offsets).row_ids for pool in (self, other)]
        )
        features = np.concatenate([self.features, other.features])
        statistics = np.concatenate([self.statistics, other.statistics])
        keys = np.column_stack([line_ids, np.rint(features * 1000), statistics]).astype(np.int64)
        rows = Ragged(
            np.arange(keys.size, dtype=np.int32), np.arange(len(keys) + 1) * keys.shape[1]
        )
        unique = find_first_occurrences(
            KeyIndex(len(keys)).add(hash_phrases(keys.ravel().view(np.uint64), rows))
        )
        unique = unique[np.argsort(line_ids[unique], kind="stable")]
        counts = np.bincount(line_ids[unique], minlength=len(self.line_offsets) - 1)
        return NBestPool(compute_offsets(counts), features[unique], statistics[unique])


@inline_kernel
def compute_model_score(pool: NBestPool, hypothesis: int, weights: Float64Array) -> float:
    """Return the dot product of a hypothesis's features and `weights`."""
    total = 0.0
    for column in range(len(weights)):
        total += pool.features[hypothesis, column] * weights[column]
    return total


@kernel
def sum_best_statistics(pool: NBestPool, weights: Float64Array) -> Float64Array:
    """Sum the statistics of each line's highest-scoring hypothesis under `weights`."""
    totals = np.zeros(STATISTIC_COUNT)
    for line in range(len(pool.line_offsets) - 1):
        best, best_score = pool.line_offsets[line], -np.inf
        for hypothesis in range(pool.line_offsets[line], pool.line_offsets[line + 1]):
            score = compute_model_score(pool, hypothesis, weights)
            if score > best_score:
                best, best_score = hypothesis, score
        for column in range(STATISTIC_COUNT):
            totals[column] += pool.statistics[best, column]
    return totals
