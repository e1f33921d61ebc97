"""Scored insertion candidates for dropped pronouns, and greedy selection among them."""

from typing import NamedTuple

import numpy as np

from dptools.arrays.types import Array, Float64Array, Int64Array, IntArray
from dptools.runtime.jit import kernel


class Candidates(NamedTuple):
    """Parallel (candidates,) arrays, sorted by mention. Each mention has at least one candidate."""

    mention_ids: IntArray  # the index of the dropped pronoun, from 0
    positions: IntArray
    pronouns: IntArray  # source pronoun ids
    scores: Float64Array  # log probabilities, up to a constant per mention

    def take(self, indices: IntArray) -> "Candidates":
        """Return the candidates at `indices`."""
        columns: list[Array] = [column[indices] for column in self]
        return Candidates(*columns)

    def compute_offsets(self) -> Int64Array:
        """Return the (mentions + 1,) offsets of each mention's candidates."""
        return np.flatnonzero(np.diff(self.mention_ids, prepend=-1, append=-1))

    def normalize_scores(self) -> "Candidates":
        """Return the candidates with a log-softmax applied to each mention's scores."""
        log_totals = np.logaddexp.reduceat(self.scores, self.compute_offsets()[:-1])
        return self._replace(scores=self.scores - log_totals[self.mention_ids])


@kernel
def _select_greedily(
    offsets: Int64Array,
    positions: Int64Array,
    scores: Float64Array,
    rows: Int64Array,
    penalty: float,
) -> Int64Array:
    """Return each mention's selected candidate index. Penalties are applied to `scores`."""
    selected = np.full(len(rows), -1)
    start = 0
    while start < len(rows):
        end = start
        while end < len(rows) and rows[end] == rows[start]:
            end += 1
        for _ in range(start, end):
            best_mention, best_index = -1, -1
            for mention in range(start, end):
                for index in range(
                    offsets[mention], offsets[mention + 1] if selected[mention] < 0 else 0
                ):
                    if best_index < 0 or scores[index] > scores[best_index]:
                        best_mention, best_index = mention, index
            selected[best_mention] = best_index
            for mention in range(start, end):
                for index in range(
                    offsets[mention], offsets[mention + 1] if selected[mention] < 0 else 0
                ):
                    scores[index] -= penalty * (positions[index] == positions[best_index])
        start = end
    return selected


def select_candidates(
    candidates: Candidates, rows: IntArray, penalty: float
) -> tuple[Candidates, Int64Array]:
    """Select one candidate per mention, greedily by descending probability within each line.

    `rows` is (mentions,). Each selection subtracts `penalty` from the score of its position for the
    line's remaining mentions. Return the candidates with their final log probabilities, and the
    (mentions,) indices of the selected ones.
    """
    normalized = candidates.normalize_scores()
    positions, rows = normalized.positions.astype(np.int64), np.ascontiguousarray(rows)
    selected = _select_greedily(
        normalized.compute_offsets(), positions, normalized.scores, rows, penalty
    )
    return normalized.normalize_scores(), selected
