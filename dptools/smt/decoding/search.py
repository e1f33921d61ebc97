"""Stack decoding (Koehn 2004) of one line.

Stack k holds the hypotheses that cover k columns. Its candidates, each a hypothesis of an
earlier stack with a span and an option, are ranked by a heuristic score that needs no language
model query, and only the best are built.
"""

from typing import NamedTuple

import numpy as np

from dptools.arrays.hashing import extend_hash, find_slot
from dptools.arrays.types import Float64Array, Int32Array, Int64Array, UInt32Array, UInt64Array
from dptools.lm.config import STATE_FIELDS
from dptools.lm.query import Scorer, copy_state, hash_state, score_word, write_bos_state
from dptools.runtime.jit import inline_kernel, kernel
from dptools.smt.decoding.expansion import (
    ORIENTATION_RADIX,
    add_candidates,
    compute_future_costs,
    compute_heuristic_score,
    estimate_future_cost,
    index_spans,
)
from dptools.smt.decoding.graph import (
    COVERAGE_MASK,
    FIRST_GAP,
    FUTURE_COST,
    GROUP,
    LM_SCORE,
    NODE_FIELD_COUNT,
    OPTION,
    ORIENTATIONS,
    PARENT,
    SCORE,
    SPAN,
    SearchGraph,
    SearchParameters,
    SourceSpans,
)
from dptools.smt.decoding.heap import build_heap, remove_max, sift_down
from dptools.smt.decoding.options import LN10, TranslationOptions

_LM_CACHE_BITS = 14


class _SearchBuffers(NamedTuple):
    """The preallocated memory for the search of one line."""

    graph: SearchGraph
    lm_states: UInt32Array  # (node_capacity, STATE_FIELDS)
    candidates: SearchGraph
    # A heap, of candidates during expansion and of nodes during pruning.
    priorities: Float64Array
    items: Int64Array
    # A hash table from recombination key to the best node of that group in the current stack.
    group_keys: UInt64Array
    group_nodes: Int32Array
    # A direct-mapped cache from (LM state, option) to a node that has scored that pair.
    cache_keys: UInt64Array
    cache_nodes: Int32Array


@inline_kernel
def _score_option(
    lm: Scorer,
    states: UInt32Array,
    parent: int,
    node: int,
    options: TranslationOptions,
    option: int,
    is_final: bool,
) -> float:
    """Return the LM log probability of `option` after `parent`, with </s> if `is_final`.

    The resulting LM state is written to `states[node]`.
    """
    start, end = options.words.offsets[option], options.words.offsets[option + 1]
    if start == end and not is_final:
        copy_state(states, parent, node)
    total, in_state = 0.0, parent
    for index in range(start, end + is_final):
        # Rows node and node + 1 alternate, so that the last word's state is written to row node.
        out_state = node + ((end + is_final - 1 - index) & 1)
        word = options.lm_ids[index] if index < end else lm.eos_id
        total += score_word(lm, states, in_state, np.int64(word), out_state)
        in_state = out_state
    return total * LN10


@inline_kernel
def _compute_recombination_key(
    graph: SearchGraph,
    node: int,
    spans: SourceSpans,
    options: TranslationOptions,
    states: UInt32Array,
) -> np.uint64:
    """Hash a node's LM state, coverage, last span, and orientation scores for the next phrase."""
    span, option = graph.nodes[node, SPAN], graph.nodes[node, OPTION]
    positions = graph.nodes[node, FIRST_GAP] << 40 | spans.starts[span] << 20 | spans.ends[span]
    key = extend_hash(hash_state(states, node), np.uint64(positions))
    key = extend_hash(key, np.uint64(graph.nodes[node, COVERAGE_MASK]))
    for orientation in range(3):
        key = extend_hash(
            key, np.uint64(np.int64(options.orientation_scores[option, 3 + orientation] * 1e9))
        )
    return key


@inline_kernel
def _score_option_cached(
    lm: Scorer,
    buffers: _SearchBuffers,
    parent: int,
    node: int,
    options: TranslationOptions,
    option: int,
    is_final: bool,
) -> float:
    """Memoize `_score_option`: many parents share an LM state, and queries miss the CPU cache."""
    key = extend_hash(hash_state(buffers.lm_states, parent), np.uint64(2 * option + is_final))
    slot = np.int64(key >> np.uint64(64 - _LM_CACHE_BITS))
    cached_node = buffers.cache_nodes[slot]
    if cached_node and buffers.cache_keys[slot] == key:
        copy_state(buffers.lm_states, cached_node, node)
        return buffers.graph.scores[cached_node, LM_SCORE]
    buffers.cache_keys[slot], buffers.cache_nodes[slot] = key, node
    return _score_option(lm, buffers.lm_states, parent, node, options, option, is_final)


@inline_kernel
def _build_hypotheses(
    lm: Scorer,
    buffers: _SearchBuffers,
    spans: SourceSpans,
    options: TranslationOptions,
    parameters: SearchParameters,
    candidate_count: int,
    node_count: int,
    is_final: bool,
) -> int:
    """Pop candidates by heuristic score, and score and recombine them. Return the node count."""
    graph, candidates, priorities, items = (
        buffers.graph,
        buffers.candidates,
        buffers.priorities,
        buffers.items,
    )
    for candidate in range(candidate_count):
        priorities[candidate] = compute_heuristic_score(candidates, candidate, options)
        items[candidate] = candidate
    build_heap(priorities, items, candidate_count)
    max_node_count, best_score = node_count + parameters.pop_limit, -np.inf
    while (
        candidate_count
        and node_count < max_node_count
        and priorities[0] >= best_score - parameters.beam_threshold
    ):
        candidate, node = items[0], node_count
        node_count += 1
        for field in range(NODE_FIELD_COUNT):
            graph.nodes[node, field] = candidates.nodes[candidate, field]
        parent, option = graph.nodes[node, PARENT], graph.nodes[node, OPTION]
        lm_score = _score_option_cached(lm, buffers, parent, node, options, option, is_final)
        score = candidates.scores[candidate, SCORE] + parameters.lm_weight * lm_score
        score += options.scores[option]
        score += options.orientation_scores[
            option, candidates.nodes[candidate, ORIENTATIONS] % ORIENTATION_RADIX
        ]
        graph.scores[node, SCORE], graph.scores[node, LM_SCORE] = score, lm_score
        graph.scores[node, FUTURE_COST] = estimate_future_cost(candidates, candidate, options)
        best_score = max(best_score, score + graph.scores[node, FUTURE_COST])

        key = (
            np.uint64(0)
            if is_final
            else _compute_recombination_key(graph, node, spans, options, buffers.lm_states)
        )
        slot = find_slot(buffers.group_keys, buffers.group_nodes, key)
        group_best = buffers.group_nodes[slot]
        graph.nodes[node, GROUP] = node if group_best < 0 else graph.nodes[group_best, GROUP]
        if group_best < 0 or score > graph.scores[group_best, SCORE]:
            buffers.group_keys[slot], buffers.group_nodes[slot] = key, node

        if option + 1 < options.phrase_offsets[spans.phrase_ids[graph.nodes[node, SPAN]] + 1]:
            candidates.nodes[candidate, OPTION] += 1
            priorities[0] = compute_heuristic_score(candidates, candidate, options)
            sift_down(priorities, items, candidate_count, np.int64(0))
        else:
            candidate_count = remove_max(priorities, items, candidate_count)
    return node_count


@inline_kernel
def _fill_stack(buffers: _SearchBuffers, stack: Int64Array) -> int:
    """Fill `stack` with the best groups' best nodes, clear the groups, and return the count."""
    heap_size = np.int64(0)
    for slot in range(len(buffers.group_nodes)):
        node, buffers.group_nodes[slot] = buffers.group_nodes[slot], -1
        if node >= 0:
            buffers.priorities[heap_size] = (
                buffers.graph.scores[node, SCORE] + buffers.graph.scores[node, FUTURE_COST]
            )
            buffers.items[heap_size] = node
            heap_size += 1
    build_heap(buffers.priorities, buffers.items, heap_size)
    count = min(int(heap_size), len(stack))
    for rank in range(count):
        stack[rank] = buffers.items[0]
        heap_size = remove_max(buffers.priorities, buffers.items, heap_size)
    return count


@kernel
def _allocate_buffers(max_nodes: int, max_candidates: int, pop_limit: int) -> _SearchBuffers:
    slot_count = 2
    while slot_count < 2 * pop_limit:
        slot_count *= 2
    return _SearchBuffers(
        SearchGraph(
            np.empty((max_nodes, NODE_FIELD_COUNT), np.int64), np.empty((max_nodes, 3)), np.int64(0)
        ),
        np.empty((max_nodes, STATE_FIELDS), np.uint32),
        SearchGraph(
            np.empty((max_candidates, NODE_FIELD_COUNT), np.int64),
            np.empty((max_candidates, 3)),
            np.int64(0),
        ),
        np.empty(max_candidates),
        np.empty(max_candidates, np.int64),
        np.empty(slot_count, np.uint64),
        np.full(slot_count, -1, np.int32),
        np.empty(1 << _LM_CACHE_BITS, np.uint64),
        np.zeros(1 << _LM_CACHE_BITS, np.int32),
    )


@kernel
def search_line(
    lm: Scorer,
    length: int,
    spans: SourceSpans,
    options: TranslationOptions,
    parameters: SearchParameters,
) -> SearchGraph:
    """Decode a line of `length` columns, and return its search graph."""
    future_costs = compute_future_costs(length, spans, options)
    span_table, max_width = index_spans(length, spans)
    max_candidates = max(parameters.beam_size * len(spans.starts), parameters.pop_limit)
    buffers = _allocate_buffers(
        length * parameters.pop_limit + 2, max_candidates, parameters.pop_limit
    )
    graph, candidates, node_count = buffers.graph, buffers.candidates, np.int64(1)
    write_bos_state(lm, buffers.lm_states)
    graph.nodes[0], graph.scores[0] = 0, 0.0
    stacks, stack_sizes = (
        np.zeros((length + 1, parameters.beam_size), np.int64),
        np.zeros(length + 1, np.int64),
    )
    stack_sizes[0] = 1
    for covered in range(1, length + 1):
        candidate_count = np.int64(0)
        for width in range(1, min(max_width, covered) + 1):
            parents = stacks[covered - width, : stack_sizes[covered - width]]
            candidate_count = add_candidates(
                graph,
                parents,
                width,
                spans,
                span_table,
                options,
                future_costs,
                parameters,
                candidates,
                candidate_count,
            )
        node_count = _build_hypotheses(
            lm, buffers, spans, options, parameters, candidate_count, node_count, covered == length
        )
        stack_sizes[covered] = _fill_stack(buffers, stacks[covered])
    return SearchGraph(graph.nodes[:node_count], graph.scores[:node_count], stacks[length, 0])
