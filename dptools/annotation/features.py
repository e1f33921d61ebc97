"""The position model's input: source tokens, and their links relative to one English pronoun."""

from typing import NamedTuple

import numpy as np

from dptools.annotation.matching import Mentions
from dptools.arrays.ragged import Ragged, compute_offsets
from dptools.arrays.types import Int32Array, Int64Array
from dptools.runtime.jit import kernel

_MAX_LINK_DISTANCE = 6
_DIAGONAL_BUCKETS = 9
# The cardinality of each categorical feature of a source token:
#   0, 1  the minimum and maximum offset of its linked target tokens from the pronoun (0: no link)
#   2     whether it is before, within or after the pronoun's alignment bounds
#   3     its bucketed distance from the diagonal
FEATURE_SIZES = (2 * _MAX_LINK_DISTANCE + 2, 2 * _MAX_LINK_DISTANCE + 2, 3, _DIAGONAL_BUCKETS)
BOUNDS_COLUMN, WITHIN_BOUNDS = 2, 1
NEIGHBOR_OFFSETS = np.array([-1, 1, -2, 2, 3])


class AlignedCorpus(NamedTuple):
    """Both sides in the annotation model's word ids, and the links. Source lines end in EOS."""

    source: Ragged
    target: Ragged
    links: Ragged


def gather_neighbors(target: Ragged, mentions: Mentions, pad_id: int) -> Int32Array:
    """Return the word ids at NEIGHBOR_OFFSETS from each mention, (mentions, 5), nearest first."""
    positions = mentions.target_positions[:, None] + NEIGHBOR_OFFSETS
    starts = target.offsets[mentions.rows, None]
    in_range = (positions >= 0) & (starts + positions < target.offsets[mentions.rows + 1, None])
    return np.where(in_range, target.values[(starts + positions) * in_range], pad_id)


class PositionFeatures(NamedTuple):
    """One source line per mention. A long line is cropped to a window around the bounds."""

    lines: Ragged
    token_features: Int64Array  # (tokens, len(FEATURE_SIZES))
    window_starts: Int64Array  # (mentions,): the position of the window's first token


@kernel
def _fill_features(corpus: AlignedCorpus, mentions: Mentions, out: PositionFeatures) -> None:
    """Write the word ids and features of every mention into the preallocated `out`."""
    lines, features, window_starts = out
    for mention in range(len(mentions.rows)):
        row, position = mentions.rows[mention], mentions.target_positions[mention]
        words = corpus.source.values[corpus.source.offsets[row] : corpus.source.offsets[row + 1]]
        deleted = mentions.source_positions[mention]
        length, deleted = (len(words) - 1, deleted) if deleted >= 0 else (len(words), len(words))
        low, high = mentions.lower_bounds[mention], mentions.upper_bounds[mention]
        low, high = low - (low > deleted), high - (high > deleted)
        relative_position = position / max(
            corpus.target.offsets[row + 1] - corpus.target.offsets[row] - 1, 1
        )
        base = lines.offsets[mention] - window_starts[mention]
        window_end = lines.offsets[mention + 1] - base
        for i in range(window_starts[mention], window_end):
            lines.values[base + i] = words[i + (i >= deleted)]
            features[base + i, BOUNDS_COLUMN] = int(i >= low) + int(i > high)
            features[base + i, 3] = int(
                (i / max(length - 1, 1) - relative_position + 1) / 2.001 * _DIAGONAL_BUCKETS
            )
        for link in range(corpus.links.offsets[row], corpus.links.offsets[row + 1]):
            i, j = corpus.links.values[link, 0], corpus.links.values[link, 1]
            shifted_i = i - (i > deleted)
            if i != deleted and j != position and window_starts[mention] <= shifted_i < window_end:
                token = base + shifted_i
                offset = (
                    1
                    + _MAX_LINK_DISTANCE
                    + min(max(j - position, -_MAX_LINK_DISTANCE), _MAX_LINK_DISTANCE)
                )
                features[token, 0] = (
                    min(features[token, 0], offset) if features[token, 0] else offset
                )
                features[token, 1] = max(features[token, 1], offset)


def extract_features(
    corpus: AlignedCorpus, mentions: Mentions, max_tokens: int
) -> PositionFeatures:
    """Return each mention's source line and features, with its linked overt pronoun deleted."""
    lengths = corpus.source.offsets[mentions.rows + 1] - corpus.source.offsets[mentions.rows]
    lengths -= mentions.source_positions >= 0
    window_sizes = np.minimum(lengths, max_tokens)
    window_starts = np.clip(
        (mentions.lower_bounds + mentions.upper_bounds - max_tokens) // 2, 0, lengths - window_sizes
    )
    offsets = compute_offsets(window_sizes)
    token_features = np.zeros((offsets[-1], len(FEATURE_SIZES)), np.int64)
    features = PositionFeatures(
        Ragged(np.empty(offsets[-1], np.int32), offsets), token_features, window_starts
    )
    _fill_features(corpus, Mentions(*map(np.ascontiguousarray, mentions)), features)
    return features
