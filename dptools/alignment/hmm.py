"""The HMM aligner of Vogel, Ney and Tillmann 1996, with agreement (Liang et al. 2006).

A link's transition probability depends on its jump width from the previous link. A null-aligned
token keeps the position of the previous link. A link's posterior under agreement is the product of
its posteriors in the two directions.

Sentence pairs of similar lengths form a SIMD batch. The batch index k is the last axis of every
array, so the innermost loops vectorize. Padding does not change any result.
"""

from typing import NamedTuple

import numpy as np

from dptools.alignment.pairs import SentencePairs
from dptools.arrays.ragged import compute_offsets
from dptools.arrays.types import Float32Array, Float64Array, Int32Array, Int64Array
from dptools.runtime.jit import inline_kernel, kernel

# Jump weights have one bucket per width in [-MAX_JUMP, MAX_JUMP], and a last one for all others.
MAX_JUMP = 7
JUMP_BUCKETS = 2 * MAX_JUMP + 2
_MAX_BATCH_SIZE = 64
_MAX_BATCH_CELLS = 1 << 18
_ONE = np.float32(1)


class HmmParameters(NamedTuple):
    """One direction's parameters, except for the translation probabilities."""

    jump_weights: Float64Array  # (JUMP_BUCKETS,)
    null_emissions: Float64Array  # (emitted tokens of the block,): p(word | null)
    null_probability: float


class Posteriors(NamedTuple):
    """The E-step output of both directions for a block of sentence pairs."""

    links: Float32Array  # (grid cells,)
    target_null: Float64Array  # (target tokens,)
    source_null: Float64Array  # (source tokens,)
    # (direction, 2, JUMP_BUCKETS): the posterior counts, then those that the weights predict.
    jump_counts: Float64Array


class _Batch(NamedTuple):
    """One direction of a SIMD batch of sentence pairs.

    Position 0 precedes the first conditioning token. Position n + 1 follows the last, and is the
    final state. On the padding after its last emitted token, a pair keeps its state unchanged.
    """

    emissions: Float32Array  # (emitted tokens, positions, batch)
    null_weights: Float32Array  # (emitted tokens, batch): p(null) * p(word | null)
    conditioning_lengths: Int64Array  # (batch,)
    emitted_lengths: Int64Array  # (batch,)


def build_initial_jump_weights() -> Float64Array:
    """Return (JUMP_BUCKETS,) weights that decay exponentially around a jump width of +1."""
    return np.append(np.exp(-0.6 * np.abs(np.arange(-MAX_JUMP, MAX_JUMP + 1) - 1)), 0.005)


@kernel
def _convolve_jumps(
    mass: Float32Array, jump_weights: Float64Array, sign: int, out: Float32Array
) -> None:
    """Set out[b] to the sum over a of mass[a] * weight(sign * (b - a)).

    `mass` and `out` are (positions, batch).
    """
    (position_count, batch_size), long_jump_weight = mass.shape, np.float32(jump_weights[-1])
    long_jump_sum = out[0]
    long_jump_sum[:] = 0
    for a in range(position_count):
        for k in range(batch_size):
            long_jump_sum[k] += long_jump_weight * mass[a, k]
    for b in range(position_count - 1, -1, -1):
        out_row = out[b]
        for k in range(batch_size if b else 0):
            out_row[k] = long_jump_sum[k]
        for a in range(max(b - MAX_JUMP, 0), min(b + MAX_JUMP + 1, position_count)):
            weight = np.float32(jump_weights[MAX_JUMP + sign * (b - a)]) - long_jump_weight
            mass_row = mass[a]
            for k in range(batch_size):
                out_row[k] += weight * mass_row[k]


@inline_kernel
def _count_jumps(
    outgoing: Float32Array, incoming: Float32Array, jump_weights: Float64Array, counts: Float64Array
) -> None:
    """Add outgoing[a] * weight(b - a) * incoming[b] to the bucket of b - a in `counts`."""
    for a in range(len(outgoing)):
        for b in range(len(outgoing)):
            bucket, total = MAX_JUMP + b - a if abs(b - a) <= MAX_JUMP else JUMP_BUCKETS - 1, 0.0
            for k in range(outgoing.shape[1]):
                total += outgoing[a, k] * incoming[b, k]
            counts[bucket] += total * jump_weights[bucket]


@inline_kernel
def _compute_scales(
    alpha: Float32Array,
    beta: Float32Array,
    j: int,
    emitted_lengths: Int64Array,
    scales: Float32Array,
) -> None:
    """Set scales[k] to 1 / dot(alpha[:, k], beta[:, k]), or to 1 if token `j` of k is padding."""
    scales[:] = 0
    for b in range(len(alpha)):
        for k in range(len(scales)):
            scales[k] += alpha[b, k] * beta[b, k]
    for k in range(len(scales)):
        scales[k] = _ONE / scales[k] if j < emitted_lengths[k] else _ONE


@kernel
def _run_forward_backward(
    batch: _Batch, parameters: HmmParameters, jump_counts: Float64Array
) -> None:
    """Overwrite `batch.emissions` with link posteriors.

    `jump_counts` is a (2, JUMP_BUCKETS) accumulator, or is empty to skip the counting.
    """
    m, position_count, batch_size = batch.emissions.shape
    # `alphas` are the scaled forward probabilities. `link_alphas` exclude the null transition.
    link_alphas = np.empty_like(batch.emissions)
    alphas = np.zeros((m + 1, position_count, batch_size), np.float32)
    scratch = np.zeros((7, position_count, batch_size), np.float32)
    scales = np.empty(batch_size, np.float32)
    position_mask, jump_scales, buffer, product = scratch[0], scratch[1], scratch[2], scratch[3]
    beta, outgoing, ones = scratch[4], scratch[5], scratch[6]
    ones[:], alphas[0, 0] = 1, 1
    for k in range(batch_size):
        position_mask[1 : batch.conditioning_lengths[k] + 2, k] = 1
    # `jump_scales` normalizes the jump weights from each position to sum to `link_probability`.
    _convolve_jumps(position_mask, parameters.jump_weights, np.int64(-1), jump_scales)
    link_probability = np.float32(1 - parameters.null_probability)
    for a in range(position_count):
        for k in range(batch_size):
            jump_scales[a, k] = link_probability / jump_scales[a, k]
    for j in range(m):
        previous_alpha, alpha, link_alpha = alphas[j], alphas[j + 1], link_alphas[j]
        emissions, null_weights = batch.emissions[j], batch.null_weights[j]
        for a in range(position_count):
            for k in range(batch_size):
                buffer[a, k] = previous_alpha[a, k] * jump_scales[a, k]
        _convolve_jumps(buffer, parameters.jump_weights, np.int64(1), product)
        for b in range(position_count):
            for k in range(batch_size):
                link_alpha[b, k] = product[b, k] * emissions[b, k]
            for k in range(batch_size):
                alpha[b, k] = link_alpha[b, k] + null_weights[k] * previous_alpha[b, k]
        _compute_scales(alpha, ones, j, batch.emitted_lengths, scales)
        for b in range(position_count):
            for k in range(batch_size):
                link_alpha[b, k] *= scales[k]
                alpha[b, k] *= scales[k]

    # `beta` is the backward probability of each position. `buffer` is that of a jump to the
    # position, including the emission.
    buffer[:] = 0
    for k in range(batch_size):
        buffer[batch.conditioning_lengths[k] + 1, k] = 1
    for j in range(m, -1, -1):
        if j < m:
            link_alpha, emissions = link_alphas[j], batch.emissions[j]
            null_weights = batch.null_weights[j]
            _compute_scales(alphas[j + 1], beta, j, batch.emitted_lengths, scales)
            for b in range(position_count):
                for k in range(batch_size):
                    product[b, k] = beta[b, k] * scales[k]
                for k in range(batch_size):
                    buffer[b, k] = product[b, k] * emissions[b, k]
                for k in range(batch_size):
                    emissions[b, k] = product[b, k] * link_alpha[b, k]
                for k in range(batch_size):
                    beta[b, k] = product[b, k] * null_weights[k]
        _convolve_jumps(buffer, parameters.jump_weights, np.int64(-1), product)
        for a in range(position_count):
            for k in range(batch_size):
                beta[a, k] += product[a, k] * jump_scales[a, k]
        if len(jump_counts):
            _compute_scales(alphas[j], beta, np.int64(0), batch.emitted_lengths, scales)
            for a in range(position_count):
                for k in range(batch_size):
                    outgoing[a, k] = alphas[j, a, k] * jump_scales[a, k] * scales[k]
            _count_jumps(outgoing, buffer, parameters.jump_weights, jump_counts[0])
            for a in range(position_count):
                for k in range(batch_size):
                    outgoing[a, k] *= product[a, k] * jump_scales[a, k] / link_probability
            _count_jumps(outgoing, position_mask, parameters.jump_weights, jump_counts[1])


@kernel
def _allocate_batch(
    conditioning_lengths: Int64Array,
    emitted_lengths: Int64Array,
    emitted_starts: Int64Array,
    parameters: HmmParameters,
) -> _Batch:
    """Return a batch with zero emissions. `emitted_starts` index `parameters.null_emissions`."""
    batch_size = len(conditioning_lengths)
    null_weights = np.ones((emitted_lengths.max(), batch_size), np.float32)
    for k in range(batch_size):
        for j in range(emitted_lengths[k]):
            null_weights[j, k] = (
                parameters.null_probability * parameters.null_emissions[emitted_starts[k] + j]
            )
    shape = len(null_weights), conditioning_lengths.max() + 2, batch_size
    return _Batch(np.zeros(shape, np.float32), null_weights, conditioning_lengths, emitted_lengths)


@kernel
def _fill_batch_posteriors(
    lengths: Int64Array,
    starts: Int64Array,
    cells: Float32Array,
    forward: HmmParameters,
    reverse: HmmParameters,
    count_jumps: bool,
    posteriors: Posteriors,
) -> None:
    """Run both directions on one batch, and write the results into `posteriors`.

    `lengths` is (2, batch): source and target. `starts` is (3, batch): the index of each pair's
    first source token, target token and grid cell.
    """
    source_lengths, target_lengths = lengths[0].copy(), lengths[1].copy()
    forward_batch = _allocate_batch(source_lengths, target_lengths, starts[1], forward)
    reverse_batch = _allocate_batch(target_lengths, source_lengths, starts[0], reverse)
    for k in range(len(source_lengths)):
        cell = starts[2, k]
        for i in range(source_lengths[k]):
            for j in range(target_lengths[k]):
                forward_batch.emissions[j, i + 1, k] = cells[cell + j, 0]
                reverse_batch.emissions[i, j + 1, k] = cells[cell + j, 1]
            cell += target_lengths[k]
    _run_forward_backward(forward_batch, forward, posteriors.jump_counts[0][: 2 * count_jumps])
    _run_forward_backward(reverse_batch, reverse, posteriors.jump_counts[1][: 2 * count_jumps])
    for k in range(len(source_lengths)):
        source_start, target_start, cell = starts[0, k], starts[1, k], starts[2, k]
        posteriors.target_null[target_start : target_start + target_lengths[k]] = 1
        for i in range(source_lengths[k]):
            null_posterior = 1.0
            for j in range(target_lengths[k]):
                forward_posterior = forward_batch.emissions[j, i + 1, k]
                reverse_posterior = reverse_batch.emissions[i, j + 1, k]
                posteriors.links[cell + j] = forward_posterior * reverse_posterior
                posteriors.target_null[target_start + j] -= forward_posterior
                null_posterior -= reverse_posterior
            posteriors.source_null[source_start + i] = null_posterior
            cell += target_lengths[k]


@kernel
def _fill_posteriors(
    lengths: Int64Array,
    starts: Int64Array,
    cells: Float32Array,
    forward: HmmParameters,
    reverse: HmmParameters,
    count_jumps: bool,
    posteriors: Posteriors,
) -> None:
    """Split length-sorted pairs into cache-sized batches for _fill_batch_posteriors."""
    start = 0
    while start < lengths.shape[1]:
        end, max_target_length = start + 1, lengths[1, start]
        while end < min(start + _MAX_BATCH_SIZE, lengths.shape[1]):
            max_target_length = max(max_target_length, lengths[1, end])
            if lengths[0, end] * max_target_length * (end + 1 - start) > _MAX_BATCH_CELLS:
                break
            end += 1
        batch = lengths[:, start:end], starts[:, start:end]
        _fill_batch_posteriors(*batch, cells, forward, reverse, count_jumps, posteriors)
        start = end


def compute_posteriors(
    pairs: SentencePairs,
    cells: Float32Array,
    forward: HmmParameters,
    reverse: HmmParameters,
    jump_sample_rows: int,
) -> Posteriors:
    """Run the E-step in both directions, counting jumps in the first `jump_sample_rows` pairs.

    `cells` is (grid cells, 2): each word pair's forward and reverse translation probability.
    """
    source, target = pairs
    posteriors = Posteriors(
        np.empty(len(cells), np.float32),
        np.zeros(len(target.values)),
        np.zeros(len(source.values)),
        np.zeros((2, 2, JUMP_BUCKETS)),
    )
    lengths = np.stack([source.lengths, target.lengths])
    starts = np.stack([source.offsets, target.offsets, compute_offsets(lengths.prod(axis=0))])
    # Sort by source length, then by target length in alternating order, so that adjacent pairs
    # also have similar target lengths where the source length changes.
    rows = np.lexsort((np.where(lengths[0] % 2, lengths[1], -lengths[1]), lengths[0]))
    rows = rows[lengths.min(axis=0)[rows] > 0]
    for count_jumps in (True, False):
        selected_rows = rows[(rows < jump_sample_rows) == count_jumps]
        selection = lengths.take(selected_rows, axis=1), starts.take(selected_rows, axis=1)
        _fill_posteriors(*selection, cells, forward, reverse, count_jumps, posteriors)
    return posteriors


@kernel
def decode_posteriors(
    pairs: SentencePairs, posteriors: Float32Array, min_posterior: float
) -> tuple[Int32Array, Int32Array]:
    """Return the most probable linked position of each target token and of each source token.

    `posteriors` is (grid cells,). The position is -1 if no posterior exceeds `min_posterior`.
    """
    source, target = pairs
    best = np.full(len(target.values), -1, np.int32), np.full(len(source.values), -1, np.int32)
    maxima = np.full(len(target.values), min_posterior), np.full(len(source.values), min_posterior)
    cell = 0
    for row in range(len(source.offsets) - 1):
        for i in range(source.offsets[row], source.offsets[row + 1]):
            for j in range(target.offsets[row], target.offsets[row + 1]):
                if posteriors[cell] > maxima[0][j]:
                    maxima[0][j], best[0][j] = posteriors[cell], i - source.offsets[row]
                if posteriors[cell] > maxima[1][i]:
                    maxima[1][i], best[1][i] = posteriors[cell], j - target.offsets[row]
                cell += 1
    return best
