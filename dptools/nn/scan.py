"""A bidirectional gated linear recurrence over unpadded sequences.

The gates depend only on the input, so a few large matrix multiplications compute them all, whereas
an LSTM needs a small one per time step. A CPU runs the recurrence in numba kernels, and other
devices as a parallel scan. In the kernels, gates, candidates, states and their gradients are
float32 [tokens, 2 directions, units].
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from dptools.arrays.types import Float32Array, IntArray
from dptools.runtime.jit import kernel


@kernel
def _compute_states(
    forget_gates: Float32Array, candidates: Float32Array, offsets: IntArray, states: Float32Array
) -> None:
    """Run the forward pass, and write the result to `states`."""
    for row in range(len(offsets) - 1):
        first_token, last_token = offsets[row], offsets[row + 1] - 1
        for direction, token, step in ((0, first_token, 1), (1, last_token, -1)):
            states[token, direction] = 0
            for _ in range(last_token - first_token):
                gate, candidate = forget_gates[token, direction], candidates[token, direction]
                state, next_state = states[token, direction], states[token + step, direction]
                for unit in range(len(state)):
                    next_state[unit] = candidate[unit] + gate[unit] * (
                        state[unit] - candidate[unit]
                    )
                token += step


@kernel
def _compute_gradients(
    forget_gates: Float32Array,
    candidates: Float32Array,
    offsets: IntArray,
    states: Float32Array,
    state_grads: Float32Array,
    input_grads: Float32Array,
) -> None:
    """Run the backward pass: `input_grads[0]` is for the gates, and `[1]` for the candidates."""
    next_state_grad = np.empty(forget_gates.shape[2], np.float32)
    for row in range(len(offsets) - 1):
        first_token, last_token = offsets[row], offsets[row + 1] - 1
        for direction, token, step in ((0, last_token, -1), (1, first_token, 1)):
            next_state_grad[:] = 0
            for _ in range(last_token - first_token + 1):
                gate, candidate = forget_gates[token, direction], candidates[token, direction]
                state, state_grad = states[token, direction], state_grads[token, direction]
                gate_grad = input_grads[0, token, direction]
                candidate_grad = input_grads[1, token, direction]
                for unit in range(len(state)):
                    upstream_grad = next_state_grad[unit]
                    gate_grad[unit] = upstream_grad * (state[unit] - candidate[unit])
                    candidate_grad[unit] = upstream_grad - upstream_grad * gate[unit]
                    next_state_grad[unit] = state_grad[unit] + upstream_grad * gate[unit]
                token += step


def _split_directions(values: Tensor) -> Float32Array:
    """Reshape [tokens, 2 * units] to [tokens, 2, units]. Contiguous float32 is not copied."""
    return values.detach().float().contiguous().view(len(values), 2, -1).numpy()


class _ScanFunction(torch.autograd.Function):
    """The autograd wrapper of the two kernels."""

    @staticmethod
    def forward(ctx: Any, forget_gates: Tensor, candidates: Tensor, offsets: IntArray) -> Tensor:
        states = torch.empty(forget_gates.shape)
        ctx.arrays = (
            _split_directions(forget_gates),
            _split_directions(candidates),
            offsets,
            _split_directions(states),
        )
        _compute_states(*ctx.arrays)
        return states.to(forget_gates.dtype)

    @staticmethod
    def backward(ctx: Any, state_grads: Tensor) -> tuple[Tensor, Tensor, None]:
        input_grads = torch.empty(2, *ctx.arrays[0].shape)
        _compute_gradients(*ctx.arrays, _split_directions(state_grads), input_grads.numpy())
        gate_grads, candidate_grads = input_grads.flatten(2).to(state_grads.dtype)
        return gate_grads, candidate_grads, None


def run_parallel_scan(forget_gates: Tensor, candidates: Tensor, offsets: IntArray) -> Tensor:
    """Compute `run_bidirectional_scan` in torch operations, on any device.

    Each token applies the affine map `decay * state + increment`. The scan of Hillis and Steele
    composes these maps in log2(maximum sequence length) steps, in float32.
    """
    token_count = len(forget_gates)

    def stack_directions(values: Tensor) -> Tensor:
        """Return [2, tokens, units] in scan order, delayed by one token for an exclusive scan."""
        forward_half, backward_half = values.float().chunk(2, dim=1)
        return torch.stack([forward_half, backward_half.flip(0)]).roll(1, 1)

    is_start = np.zeros((2, token_count, 1), bool)
    is_start[0, offsets[:-1]] = is_start[1, token_count - offsets[1:]] = True
    start_mask = torch.from_numpy(is_start).to(forget_gates.device)
    gates = stack_directions(forget_gates)
    # A zero decay at each sequence start blocks the preceding sequence, and the roll's wraparound.
    decays = gates.masked_fill(start_mask, 0)
    states = ((1 - gates) * stack_directions(candidates)).masked_fill(start_mask, 0)
    distance, max_length = 1, np.diff(offsets).max()
    while distance < max_length:
        states = states + decays * states.roll(distance, 1)
        decays = decays * decays.roll(distance, 1)
        distance *= 2
    return torch.cat([states[0], states[1].flip(0)], dim=1).to(forget_gates.dtype)


def run_bidirectional_scan(forget_gates: Tensor, candidates: Tensor, offsets: IntArray) -> Tensor:
    """Compute `next_state = gate * state + (1 - gate) * candidate` in both directions.

    The inputs and the result are [tokens, 2 * units]. The scan is exclusive: the first half of a
    token's state depends on the preceding tokens, and the second half on the following ones.
    `offsets` [sequences + 1] delimits the sequences, which must not be empty.
    """
    if forget_gates.is_cpu:
        return _ScanFunction.apply(forget_gates, candidates, offsets)
    return run_parallel_scan(forget_gates, candidates, offsets)
