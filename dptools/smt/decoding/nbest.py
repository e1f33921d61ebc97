"""Extraction of the n best distinct translations and their features from a search graph."""

from typing import NamedTuple

import numpy as np

from dptools.arrays.hashing import EMPTY_PHRASE_HASH, extend_hash, find_slot
from dptools.arrays.ragged import Ragged
from dptools.arrays.types import Float64Array, Int32Array, Int64Array
from dptools.runtime.jit import kernel
from dptools.smt.decoding.graph import (
    GROUP,
    LM_SCORE,
    OPTION,
    PARENT,
    SCORE,
    SPAN,
    SearchGraph,
    SourceSpans,
    classify_orientation,
)
from dptools.smt.decoding.heap import push_item, remove_max
from dptools.smt.decoding.options import TranslationOptions

# Many derivations yield the same words. As in Moses, this many are tried per n-best entry.
_DERIVATIONS_PER_TRANSLATION = 20


class FeatureIndices(NamedTuple):
    """The start indices of the context-dependent features in the feature vector."""

    lm: int
    distortion: int
    input: int
    reordering: Int64Array  # (reordering_table_count,)


@kernel
def _find_group_successors(graph: SearchGraph, ranking: Int64Array) -> Int64Array:
    """Return, for each node, the next best node of its recombination group, or -1."""
    successors, group_tails = np.full(len(graph.nodes), -1), np.full(len(graph.nodes), -1)
    for node in ranking:
        group = graph.nodes[node, GROUP]
        if group_tails[group] >= 0:
            successors[group_tails[group]] = node
        group_tails[group] = node
    return successors


@kernel
def _find_best_derivations(
    graph: SearchGraph,
    ranking: Int64Array,
    options: TranslationOptions,
    length: int,
    nbest_size: int,
) -> tuple[Int64Array, Int64Array]:
    """Return the nodes of each derivation in reverse order (n, length), and their counts (n,).

    A derivation deviates from an earlier one, its base, in one node: that is replaced by a
    lower-scoring node of the same group, followed by the best path back to the root.
    """
    successors = _find_group_successors(graph, ranking)
    attempts_left = nbest_size * _DERIVATIONS_PER_TRANSLATION if len(ranking) else 1
    capacity = attempts_left * (length + 1) + 1
    bases, deviations = np.empty(capacity, np.int64), np.empty(capacity, np.int64)
    priorities, items = np.empty(capacity), np.empty(capacity, np.int64)
    bases[0], deviations[0], priorities[0], items[0] = -1, graph.best_node, 0.0, 0
    derivation_count = heap_size = np.int64(1)
    slot_count = 2
    while slot_count < 2 * nbest_size:
        slot_count *= 2
    seen_keys, seen_ids = np.empty(slot_count, np.uint64), np.full(slot_count, -1, np.int32)
    paths, lengths = np.empty((nbest_size, length), np.int64), np.zeros(nbest_size, np.int64)
    stack = np.empty(length + 1, np.int64)
    path_count = 0
    while heap_size and attempts_left and path_count < nbest_size:
        attempts_left -= 1
        derivation, score = items[0], priorities[0]
        heap_size = remove_max(priorities, items, heap_size)

        depth, ancestor = 0, derivation
        while ancestor >= 0:
            stack[depth], depth, ancestor = deviations[ancestor], depth + 1, bases[ancestor]
        node, step_count, key = graph.best_node, 0, EMPTY_PHRASE_HASH
        while node:
            while depth and graph.nodes[stack[depth - 1], GROUP] == graph.nodes[node, GROUP]:
                node, depth = stack[depth - 1], depth - 1
            paths[path_count, step_count], step_count = node, step_count + 1
            option = graph.nodes[node, OPTION]
            for index in range(
                options.words.offsets[option + 1], options.words.offsets[option], -1
            ):
                key = extend_hash(key, np.uint64(options.words.values[index - 1]))
            node = graph.nodes[node, PARENT]
        slot = find_slot(seen_keys, seen_ids, key)
        if seen_ids[slot] < 0:
            seen_keys[slot], seen_ids[slot], lengths[path_count] = key, path_count, step_count
            path_count += 1

        node = deviations[derivation]
        while node:
            if successors[node] >= 0:
                bases[derivation_count] = (
                    bases[derivation] if node == deviations[derivation] else derivation
                )
                deviations[derivation_count] = successors[node]
                loss = graph.scores[node, SCORE] - graph.scores[successors[node], SCORE]
                heap_size = push_item(priorities, items, heap_size, score - loss, derivation_count)
                derivation_count += 1
            node = graph.nodes[node, PARENT]
    return paths[:path_count], lengths[:path_count]


@kernel
def _collect_words_and_features(
    graph: SearchGraph,
    paths: Int64Array,
    lengths: Int64Array,
    spans: SourceSpans,
    options: TranslationOptions,
    indices: FeatureIndices,
) -> tuple[Int32Array, Int64Array, Float64Array]:
    """Return the concatenated word ids of `paths`, their offsets, and their feature vectors."""
    offsets = np.zeros(len(paths) + 1, np.int64)
    for row in range(len(paths)):
        offsets[row + 1] = offsets[row]
        for step in range(lengths[row]):
            option = graph.nodes[paths[row, step], OPTION]
            offsets[row + 1] += options.words.offsets[option + 1] - options.words.offsets[option]
    words = np.empty(offsets[-1], np.int32)
    features = np.zeros((len(paths), options.features.shape[1]))
    word_count = 0
    for row in range(len(paths)):
        previous, previous_start, previous_end = -1, -1, 0
        for step in range(lengths[row] - 1, -1, -1):
            node = paths[row, step]
            option, span = graph.nodes[node, OPTION], graph.nodes[node, SPAN]
            for index in range(options.words.offsets[option], options.words.offsets[option + 1]):
                words[word_count], word_count = options.words.values[index], word_count + 1
            for column in range(features.shape[1]):
                features[row, column] += options.features[option, column]
            for column in range(spans.input_features.shape[1]):
                features[row, indices.input + column] += spans.input_features[span, column]
            features[row, indices.lm] += graph.scores[node, LM_SCORE]
            distortion = spans.word_offsets[spans.starts[span]] - spans.word_offsets[previous_end]
            features[row, indices.distortion] -= abs(distortion)
            orientation = classify_orientation(
                previous_start, previous_end, spans.starts[span], spans.ends[span]
            )
            for table in range(len(indices.reordering)):
                column = indices.reordering[table] + orientation
                features[row, column] += options.orientation_features[option, table, orientation]
                if previous >= 0:
                    features[row, column + 3] += options.orientation_features[
                        previous, table, 3 + orientation
                    ]
            previous, previous_start, previous_end = option, spans.starts[span], spans.ends[span]
    return words, offsets, features


def extract_nbest(
    graph: SearchGraph,
    length: int,
    spans: SourceSpans,
    options: TranslationOptions,
    indices: FeatureIndices,
    nbest_size: int,
) -> tuple[Ragged, Float64Array]:
    """Return the word ids and the features (n, padded_weight_count) of the n best, best first."""
    scores = graph.scores[: None if nbest_size > 1 else 0, SCORE]
    # The search breaks ties in favor of the earlier node, so the sort must be stable.
    ranking = np.argsort(-scores, kind="stable")
    paths, lengths = _find_best_derivations(graph, ranking, options, length, nbest_size)
    words, offsets, features = _collect_words_and_features(
        graph, paths, lengths, spans, options, indices
    )
    return Ragged(words, offsets), features
