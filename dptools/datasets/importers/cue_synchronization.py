"""Estimation of the time offset between two subtitle files, at every cue.

The offset is the state of a hidden Markov model over the source cues. It can drift or jump, and an
additional state stands for scenes that the target lacks. A cue's score in a state is the
log-likelihood ratio that its start and end coincide with those of target cues by more than chance.
Max-marginals give both the best offset of each cue and its margin over any other offset.

Arrays of times have the shape (cues, 2): start and end in milliseconds, sorted by start.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from dptools.arrays.types import Float64Array

_BIN_MS = 100
_MAX_OFFSET_BINS = 6000
_OFFSET_COUNT = 2 * _MAX_OFFSET_BINS + 1
# Between 24 and 25 frames per second. Drift covers the difference between 23.976 and 24.
_TIME_SCALES = (1, 25 / 24, 24 / 25)
# The Laplace scale of the difference between corresponding times, and their prior probability.
_ERROR_SCALE_MS = 200
_MATCH_PROBABILITY = 0.75

# Scores and costs are natural logarithms.
_ZERO_OFFSET_PRIOR = 8.0
_DRIFT_COST = 1.5
# A jump costs the sum of the two.
_DESYNCHRONIZATION_COST = 6.0
_RESYNCHRONIZATION_COST = 14.0
_MIN_MARGIN = 3.5
# Among all offsets, a few cues match by chance. This is the score of about eight exact matches.
_MIN_RUN_SCORE = 25.0
# With a mean score above this, no other time scale is tried.
_CONCLUSIVE_MEAN_SCORE = 2.0

# The offset drifts by one bin per cue, and by one more for each such interval between two cues.
_DRIFT_INTERVAL_MS = 8000
_MAX_DRIFT_BINS = 10
# Offsets within this distance are the same hypothesis.
_NEIGHBORHOOD_BINS = 7
_SCORE_RADIUS_CUES = 2
_UNMATCHED_RADIUS_CUES = 4
# A file with fewer cues needs no minimum score if its offset is near zero throughout.
_SHORT_FILE_CUES = 30
# Longer files are processed in blocks, which bounds the memory.
_MAX_BLOCK_CUES = 2000
_MAX_BLOCK_MS = 6 * 3_600_000


def _score_times(times: Float64Array, target_times: Float64Array) -> Float64Array:
    """Return the log-likelihood ratio that each of `times` corresponds to a target time."""
    distinct_times = np.unique(target_times)
    intervals = np.diff(distinct_times)
    typical_interval = np.clip(np.median(intervals) if len(intervals) else np.inf, 1500, 4000)
    padded = np.concatenate([[-np.inf], distinct_times, [np.inf]])
    indices = padded.searchsorted(times)
    errors = np.minimum(times - padded[indices - 1], padded[indices] - times)
    density = np.exp(-errors / _ERROR_SCALE_MS) / (2 * _ERROR_SCALE_MS)
    return np.log(1 - _MATCH_PROBABILITY + _MATCH_PROBABILITY * density * typical_interval)


def _apply_transition(scores: Float64Array, drift_bins: int, is_forward: bool) -> Float64Array:
    """Return the best score of each state after one transition. The last state is unmatched."""
    costs = _DESYNCHRONIZATION_COST, _RESYNCHRONIZATION_COST
    exit_cost, entry_cost = costs if is_forward else costs[::-1]
    result = scores.copy()
    offset_scores = result[:-1]
    result[-1] = max(result[-1], offset_scores.max() - exit_cost)
    for _ in range(drift_bins):
        drifted = offset_scores - _DRIFT_COST
        np.maximum(offset_scores[1:], drifted[:-1], out=offset_scores[1:])
        np.maximum(offset_scores[:-1], drifted[1:], out=offset_scores[:-1])
    np.maximum(offset_scores, result[-1] - entry_cost, out=offset_scores)
    return result


def _decode_offsets(source: Float64Array, target: Float64Array) -> Float64Array:
    """Return the offset in bins, its margin and its score for each source cue: shape (3, cues).

    The offset is NaN where the cue is in the unmatched state.
    """
    origin = source[0, 0] // _BIN_MS * _BIN_MS
    bins = np.rint((source - origin).clip(0, 2 * _MAX_BLOCK_MS) / _BIN_MS).astype(int)
    grid = origin + _BIN_MS * (np.arange(bins.max() + _OFFSET_COUNT) - _MAX_OFFSET_BINS)
    start_scores, end_scores = (_score_times(grid, times) for times in target.T)
    gaps = np.diff(source[:, 0], append=source[-1, 0])
    drift_bins = np.minimum(1 + gaps // _DRIFT_INTERVAL_MS, _MAX_DRIFT_BINS).astype(int)

    def score_cue(index: int) -> Float64Array:
        start, end = bins[index]
        scores = np.zeros(_OFFSET_COUNT + 1)
        np.add(start_scores[start:][:_OFFSET_COUNT], end_scores[end:][:_OFFSET_COUNT], scores[:-1])
        return scores

    forward = np.empty((len(source), _OFFSET_COUNT + 1), np.float32)
    scores = np.zeros(_OFFSET_COUNT + 1)
    scores[[_MAX_OFFSET_BINS, -1]] = _ZERO_OFFSET_PRIOR, -_DESYNCHRONIZATION_COST
    for index in range(len(source)):
        forward[index] = scores = scores + score_cue(index)
        scores = _apply_transition(scores, drift_bins[index], is_forward=True)

    result, backward = np.empty((3, len(source))), np.zeros(_OFFSET_COUNT + 1)
    for index in reversed(range(len(source))):
        marginals, cue_scores = forward[index] + backward, score_cue(index)
        state = int(marginals.argmax())
        best_score = marginals[state]
        marginals[:-1][
            max(state - _NEIGHBORHOOD_BINS, 0) : state + _NEIGHBORHOOD_BINS + 1
        ] = -np.inf
        offset = state - _MAX_OFFSET_BINS if state < _OFFSET_COUNT else np.nan
        result[:, index] = offset, best_score - marginals.max(), cue_scores[state]
        backward = _apply_transition(backward + cue_scores, drift_bins[index - 1], is_forward=False)
    return result


def _sum_windows(values: Float64Array, radius: int) -> Float64Array:
    return np.convolve(np.pad(values, radius), np.ones(2 * radius + 1), "valid")


def _verify_offsets(
    offsets: Float64Array, margins: Float64Array, scores: Float64Array
) -> Float64Array:
    """Return `offsets` with NaN wherever the evidence for the offset is insufficient."""
    is_verified = margins >= _MIN_MARGIN
    if len(offsets) >= _SHORT_FILE_CUES or not (abs(offsets) <= _MAX_DRIFT_BINS).all():
        is_verified &= _sum_windows(scores, _SCORE_RADIUS_CUES) > 0
        # The boundary of an unmatched scene is uncertain by several cues.
        is_verified &= ~np.isnan(_sum_windows(offsets, _UNMATCHED_RADIUS_CUES))
        jumps = np.flatnonzero(~(abs(np.diff(offsets)) <= _MAX_DRIFT_BINS)) + 1
        # A cue next to a jump may belong to the other side of it, and match by chance.
        is_verified[jumps] = is_verified[jumps - 1] = False
        for start, end in pairwise([0, *jumps, len(offsets)]):
            is_verified[start:end] &= scores[start:end].sum() >= _MIN_RUN_SCORE
    return np.where(is_verified, offsets, np.nan)


def _split_blocks(source: Float64Array) -> Iterator[Float64Array]:
    boundaries = np.flatnonzero(np.diff(source[:, 0] // _MAX_BLOCK_MS)) + 1
    for block in np.split(source, boundaries):
        yield from np.array_split(block, -(-len(block) // _MAX_BLOCK_CUES))


def synchronize_times(source: Float64Array, target: Float64Array) -> Float64Array:
    """Return the `source` times on the clock of `target`, with NaN for unverified cues."""
    best_score, best_times = -np.inf, source
    for scale in _TIME_SCALES:
        blocks = [_decode_offsets(block, target) for block in _split_blocks(source * scale)]
        score = sum(block[2].sum() for block in blocks) - _ZERO_OFFSET_PRIOR * (scale != 1)
        if score > best_score:
            offsets = np.concatenate([_verify_offsets(*block) for block in blocks])
            best_score, best_times = score, source * scale + _BIN_MS * offsets[:, None]
        if score > _CONCLUSIVE_MEAN_SCORE * min(len(source), len(target)):
            break
    return best_times
