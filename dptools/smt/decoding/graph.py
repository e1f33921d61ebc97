"""The data structures of the search: its inputs, and the graph of hypotheses that it builds."""

from typing import NamedTuple

import numpy as np

from dptools.arrays.types import Float64Array, Int64Array
from dptools.runtime.jit import inline_kernel
from dptools.smt.tables.extract import DISCONTINUOUS, MONOTONE, SWAP


class SourceSpans(NamedTuple):
    """A line's source phrases that have translation options, sorted by start and end column."""

    starts: Int64Array  # (span_count,)
    ends: Int64Array  # (span_count,), exclusive
    phrase_ids: Int64Array  # (span_count,) indices into TranslationOptions.phrase_offsets
    input_features: Float64Array  # (span_count, INPUT_SCORE_COUNT)
    input_scores: Float64Array  # (span_count,) weighted sums of `input_features`
    # (column_count + 1,) the number of words before each column; the unit of distortion.
    word_offsets: Int64Array


class SearchParameters(NamedTuple):
    """The weights and pruning limits that the search kernels read."""

    lm_weight: float
    distortion_weight: float
    distortion_limit: int
    beam_size: int
    pop_limit: int
    beam_threshold: float


# The fields of a node. GROUP is its recombination group: hypotheses that have the same
# continuations at the same cost, of which only the best is expanded. Coverage is the first
# uncovered column, FIRST_GAP, and a COVERAGE_MASK whose bit k stands for column FIRST_GAP + k.
PARENT, SPAN, OPTION, GROUP, FIRST_GAP, COVERAGE_MASK = range(6)
NODE_FIELD_COUNT = 6
# A candidate has no group yet, and stores its orientations in that field.
ORIENTATIONS = GROUP
# The scores of a node. LM_SCORE is the unweighted log probability of its last phrase.
SCORE, LM_SCORE, FUTURE_COST = range(3)


class SearchGraph(NamedTuple):
    """Every hypothesis that the search built. Node 0 is the empty hypothesis."""

    nodes: Int64Array  # (node_count, NODE_FIELD_COUNT)
    scores: Float64Array  # (node_count, 3)
    best_node: np.int64


@inline_kernel
def classify_orientation(previous_start: int, previous_end: int, start: int, end: int) -> int:
    """Return the orientation of the source span [start, end) relative to the previous span."""
    if start == previous_end:
        return MONOTONE
    return SWAP if end == previous_start else DISCONTINUOUS
