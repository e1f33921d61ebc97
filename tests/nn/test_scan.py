"""The gated linear recurrence, against a reference implementation that uses autograd."""

import torch
from hypothesis import given
from hypothesis import strategies as st

from dptools.arrays.ragged import compute_offsets
from dptools.nn.scan import run_bidirectional_scan, run_parallel_scan


def run_reference_scan(gates, candidates):
    """Return the exclusive forward scan of one sequence: [tokens, units]."""
    states = [torch.zeros(gates.shape[1])]
    for gate, candidate in zip(gates, candidates, strict=True):
        states.append(gate * states[-1] + (1 - gate) * candidate)
    return torch.stack(states)[:-1]


def test_run_bidirectional_scan_is_exclusive_and_resets_at_sequence_boundaries():
    candidates = torch.tensor([[4.0, 4], [8, 8], [2, 2], [7, 7]])
    states = run_bidirectional_scan(torch.full((4, 2), 0.5), candidates, compute_offsets([3, 1]))
    assert states.tolist() == [[0, 4.5], [2, 1], [5, 0], [0, 0]]


@given(st.lists(st.integers(1, 6), min_size=1, max_size=4))
def test_run_bidirectional_scan_matches_reference_states_and_gradients(lengths):
    torch.manual_seed(1)
    inputs = [torch.rand(sum(lengths), 6, requires_grad=True) for _ in range(2)]
    sequence_states = []
    for gates, candidates in zip(*(tensor.split(lengths) for tensor in inputs), strict=True):
        forward_states = run_reference_scan(gates[:, :3], candidates[:, :3])
        reversed_states = run_reference_scan(gates[:, 3:].flip(0), candidates[:, 3:].flip(0))
        sequence_states.append(torch.cat([forward_states, reversed_states.flip(0)], 1))
    expected = torch.cat(sequence_states)
    actual = run_bidirectional_scan(*inputs, compute_offsets(lengths))
    torch.testing.assert_close(actual, expected)
    output_grads = torch.randn(actual.shape)
    torch.testing.assert_close(
        torch.autograd.grad(actual, inputs, output_grads),
        torch.autograd.grad(expected, inputs, output_grads),
    )


@given(st.lists(st.integers(1, 40), min_size=1, max_size=4))
def test_run_parallel_scan_matches_kernel_states_and_gradients(lengths):
    torch.manual_seed(1)
    # Gates near 1 keep distant tokens relevant, and the clamp saturates some at exactly 1.
    gates = (torch.rand(sum(lengths), 6) + 0.5).clamp(max=1)
    inputs = gates.requires_grad_(), torch.randn(gates.shape, requires_grad=True)
    expected = run_bidirectional_scan(*inputs, compute_offsets(lengths))
    actual = run_parallel_scan(*inputs, compute_offsets(lengths))
    torch.testing.assert_close(actual, expected)
    output_grads = torch.randn(actual.shape)
    torch.testing.assert_close(
        torch.autograd.grad(actual, inputs, output_grads),
        torch.autograd.grad(expected, inputs, output_grads),
    )
