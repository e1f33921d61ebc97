"""Hypothesis expansion: candidates, future costs, and heuristic scores that need no LM query.

Future costs are log-domain model scores, so higher is better.
"""

import numpy as np

from dptools.arrays.types import Float64Array, Int64Array
from dptools.runtime.jit import inline_kernel, kernel
from dptools.smt.decoding.graph import (
    COVERAGE_MASK,
    FIRST_GAP,
    FUTURE_COST,
    OPTION,
    ORIENTATIONS,
    PARENT,
    SCORE,
    SPAN,
    SearchGraph,
    SearchParameters,
    SourceSpans,
    classify_orientation,
)
from dptools.smt.decoding.options import TranslationOptions
from dptools.smt.tables.extract import DISCONTINUOUS, MONOTONE

# A candidate's ORIENTATIONS field is its orientation + ORIENTATION_RADIX * the predicted next one.
_NO_ORIENTATION, ORIENTATION_RADIX = 3, 4
_COVERAGE_MASK_BITS = 62


@kernel
def compute_future_costs(
    length: int, spans: SourceSpans, options: TranslationOptions
) -> Float64Array:
    """Return the best monotone, context-free score of each column range [start, end).

    The shape is (length + 1, length + 1). A range that no options cover has -inf.
    """
    costs = np.full((length + 1, length + 1), -np.inf)
    for column in range(length + 1):
        costs[column, column] = 0.0
    for span in range(len(spans.starts) - 1, -1, -1):
        start, end = spans.starts[span], spans.ends[span]
        best, phrase = -np.inf, spans.phrase_ids[span]
        for option in range(options.phrase_offsets[phrase], options.phrase_offsets[phrase + 1]):
            monotone_score = options.orientation_scores[option, MONOTONE]
            monotone_score += options.orientation_scores[option, 3 + MONOTONE] * (end < length)
            best = max(best, options.estimates[option] + monotone_score + spans.input_scores[span])
        for range_end in range(end, length + 1):
            costs[start, range_end] = max(costs[start, range_end], best + costs[end, range_end])
    return costs


@inline_kernel
def _extend_coverage(
    gap: int,
    mask: int,
    start: int,
    end: int,
    future_costs: Float64Array,
    offsets: Int64Array,
    distortion_weight: float,
) -> tuple[int, int, float]:
    """Cover [start, end), and return the new first gap, coverage mask and future cost.

    The future cost includes the distortion of returning to the first gap and of skipping the
    covered columns after it (Moore and Quirk 2007).
    """
    mask |= ((1 << (end - start)) - 1) << (start - gap)
    while mask & 1:
        gap, mask = gap + 1, mask >> 1
    total, gap_start, column, bits = 0.0, gap, gap, mask
    length, distortion, min_distortion = len(future_costs) - 1, abs(offsets[end] - offsets[gap]), 0
    while bits:
        if bits & 1:
            total += future_costs[gap_start, column]
            gap_start, distortion = column + 1, distortion + offsets[column + 1] - offsets[column]
        else:
            min_distortion = distortion
        column, bits = column + 1, bits >> 1
    min_distortion = distortion if gap_start < length else min_distortion
    return gap, mask, total + future_costs[gap_start, length] - distortion_weight * min_distortion


@kernel
def index_spans(length: int, spans: SourceSpans) -> tuple[Int64Array, int]:
    """Return an offset table of shape (length, max_width + 2), and the maximum span width.

    The spans of one start and width are those in [table[start, width], table[start, width + 1]).
    """
    max_width = 1
    for span in range(len(spans.starts)):
        max_width = max(max_width, spans.ends[span] - spans.starts[span])
    table = np.empty((length, max_width + 2), np.int64)
    span = 0
    for start in range(length):
        for width in range(max_width + 2):
            while (
                span < len(spans.starts)
                and spans.starts[span] == start
                and spans.ends[span] < start + width
            ):
                span += 1
            table[start, width] = span
    return table, max_width


@inline_kernel
def add_candidates(
    graph: SearchGraph,
    parents: Int64Array,
    width: int,
    spans: SourceSpans,
    span_table: Int64Array,
    options: TranslationOptions,
    future_costs: Float64Array,
    parameters: SearchParameters,
    candidates: SearchGraph,
    count: int,
) -> int:
    """Append each expansion of `parents` by a span of `width` columns. Return the new `count`.

    A candidate starts with its span's best option. Its SCORE and FUTURE_COST exclude every term
    that depends on the option.
    """
    length, offsets, limit = len(future_costs) - 1, spans.word_offsets, parameters.distortion_limit
    for parent in parents:
        gap, mask = graph.nodes[parent, FIRST_GAP], graph.nodes[parent, COVERAGE_MASK]
        previous = graph.nodes[parent, SPAN]
        previous_start, previous_end = (
            (spans.starts[previous], spans.ends[previous]) if parent else (-1, 0)
        )
        for start in range(gap, min(length, gap + _COVERAGE_MASK_BITS) - width + 1):
            # A span after the first gap must end within the distortion limit of that gap.
            if start > gap and offsets[start + width] - offsets[gap] > limit:
                break
            start_span, end_span = span_table[start, width], span_table[start, width + 1]
            distortion = abs(offsets[start] - offsets[previous_end])
            overlaps = mask >> (start - gap) & ((1 << width) - 1)
            if start_span == end_span or overlaps or distortion > limit:
                continue
            new_gap, new_mask, future_cost = _extend_coverage(
                gap, mask, start, start + width, future_costs, offsets, parameters.distortion_weight
            )
            if future_cost == -np.inf:
                continue
            orientation = classify_orientation(previous_start, previous_end, start, start + width)
            score = graph.scores[parent, SCORE] - parameters.distortion_weight * distortion
            if parent:
                score += options.orientation_scores[graph.nodes[parent, OPTION], 3 + orientation]
            next_orientation = MONOTONE if new_gap == start + width else DISCONTINUOUS
            next_orientation = _NO_ORIENTATION if new_gap == length else next_orientation
            for span in range(start_span, end_span):
                candidates.nodes[count, PARENT], candidates.nodes[count, SPAN] = parent, span
                candidates.nodes[count, OPTION] = options.phrase_offsets[spans.phrase_ids[span]]
                candidates.nodes[count, ORIENTATIONS] = (
                    orientation + ORIENTATION_RADIX * next_orientation
                )
                candidates.nodes[count, FIRST_GAP] = new_gap
                candidates.nodes[count, COVERAGE_MASK] = new_mask
                candidates.scores[count, SCORE] = score + spans.input_scores[span]
                candidates.scores[count, FUTURE_COST] = future_cost
                count += 1
    return count


@inline_kernel
def estimate_future_cost(
    candidates: SearchGraph, candidate: int, options: TranslationOptions
) -> float:
    """Return a candidate's future cost, with the score of its predicted next orientation."""
    next_orientation, cost = (
        candidates.nodes[candidate, ORIENTATIONS] // ORIENTATION_RADIX,
        candidates.scores[candidate, FUTURE_COST],
    )
    if next_orientation == _NO_ORIENTATION:
        return cost
    return (
        cost + options.orientation_scores[candidates.nodes[candidate, OPTION], 3 + next_orientation]
    )


@inline_kernel
def compute_heuristic_score(
    candidates: SearchGraph, candidate: int, options: TranslationOptions
) -> float:
    """Return a candidate's priority: score plus future cost, with a context-free LM estimate."""
    option, orientation = (
        candidates.nodes[candidate, OPTION],
        candidates.nodes[candidate, ORIENTATIONS] % ORIENTATION_RADIX,
    )
    score = candidates.scores[candidate, SCORE] + estimate_future_cost(
        candidates, candidate, options
    )
    return score + options.estimates[option] + options.orientation_scores[option, orientation]
