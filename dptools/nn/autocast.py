"""Exceptions to autocast, for layers that must not run in reduced precision."""

import contextlib
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from dptools.nn.device import has_native_bf16


def disable_autocast(device: torch.device) -> contextlib.AbstractContextManager[object]:
    """Return a context in which operations on `device` keep the dtypes of their inputs."""
    if not torch.amp.is_autocast_available(device.type):
        return contextlib.nullcontext()
    return torch.autocast(device.type, enabled=False)


def run_recurrent_layer(
    layer: Callable[..., tuple[Tensor, Any]],
    inputs: Tensor,
    state: tuple[Tensor, Tensor] | None = None,
) -> tuple[Tensor, Any]:
    """Call an nn.RNN, nn.GRU or nn.LSTM. `state` is an LSTM's initial hidden state and cell.

    On a GPU the layer runs in fp32. CUDA autocast would cast a cuDNN RNN to fp16 even if its dtype
    is bf16, and fp16 gradients underflow without a gradient scaler.
    """
    if not inputs.is_cpu:
        with disable_autocast(inputs.device):
            return layer(inputs.float(), state and (state[0].float(), state[1].float()))
    if torch.is_autocast_enabled("cpu") and not has_native_bf16(inputs.device):
        # torch dispatches an fp32 input to oneDNN before autocast casts it, and oneDNN then fails
        # for lack of a bf16 LSTM. A bf16 input selects torch's own implementation.
        inputs = inputs.bfloat16()
    return layer(inputs, state)
