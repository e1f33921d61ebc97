"""The device policy: the device, precision and process group that each model runs with.

No other module queries the hardware. docs/devices.md shows the policy to users.
"""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import NamedTuple

import torch
from torch import distributed

from dptools.errors import UserError
from dptools.nn.config import DeviceConfig, DeviceType, Precision
from dptools.nn.threads import partition_torch_threads
from dptools.runtime.threads import get_thread_count, map_in_threads

CPU = torch.device("cpu")


class Workload(Enum):
    """A class of computations for which `auto` selects the same device and precision."""

    SEQ2SEQ = auto()
    ENCODER_TAGGER = auto()
    RANKER = auto()
    GATED_TAGGER_TRAINING = auto()
    # The position model, and all other training and inference of the built-in taggers.
    SMALL_RECURRENT = auto()


class _AutoPolicy(NamedTuple):
    """What `auto` selects, provided that the hardware has it."""

    prefers_cuda: bool
    bf16_device_types: tuple[DeviceType, ...]


# The small recurrent models stay on the CPU even if there is a GPU, and infer in fp32: they build
# their batches on the host, and only the CPU gives the same result in every run.
_AUTO_POLICIES = {
    Workload.SEQ2SEQ: _AutoPolicy(True, (DeviceType.CPU, DeviceType.CUDA)),
    Workload.ENCODER_TAGGER: _AutoPolicy(True, (DeviceType.CUDA,)),
    # The ranker is a metric, so its precision must not depend on the hardware.
    Workload.RANKER: _AutoPolicy(True, ()),
    Workload.GATED_TAGGER_TRAINING: _AutoPolicy(False, (DeviceType.CPU, DeviceType.CUDA)),
    Workload.SMALL_RECURRENT: _AutoPolicy(False, ()),
}


def has_native_bf16(device: torch.device) -> bool:
    """Return whether `device` has bf16 instructions. Emulation is slower than fp32."""
    if device.type == DeviceType.CUDA:
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()


def list_gpu_names() -> list[str]:
    """Return the product name of each visible CUDA device."""
    return [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())]


@dataclass(frozen=True)
class DeviceContext:
    """A torch device, its compute precision, and this process's rank in the process group."""

    device: torch.device = CPU
    bf16: bool = False
    rank: int = 0
    world_size: int = 1

    @classmethod
    def select(cls, config: DeviceConfig, workload: Workload) -> "DeviceContext":
        """Resolve `config`. Explicit values always apply, and `auto` depends on `workload`."""
        policy, device = _AUTO_POLICIES[workload], CPU
        if config.device == DeviceType.CUDA and not torch.cuda.is_available():
            raise UserError(
                f"The device is 'cuda', but torch {torch.__version__} finds no CUDA device. "
                "Set --device, or DEVICE in make, to cpu or auto."
            )
        if config.device == DeviceType.CUDA or (
            config.device == DeviceType.AUTO and policy.prefers_cuda and torch.cuda.is_available()
        ):
            device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        if config.precision != Precision.AUTO:
            return cls(device, config.precision == Precision.BF16)
        return cls(device, device.type in policy.bf16_device_types and has_native_bf16(device))

    @property
    def is_cuda(self) -> bool:
        return self.device.type == DeviceType.CUDA

    @property
    def uses_native_bf16(self) -> bool:
        """Whether the precision is bf16, and the device does not have to emulate it."""
        return self.bf16 and has_native_bf16(self.device)

    @contextlib.contextmanager
    def init_distributed(self) -> Iterator["DeviceContext"]:
        """Join torchrun's process group, if any, and yield a context with this process's rank."""
        if not distributed.is_torchelastic_launched():
            yield self
            return
        if self.is_cuda:
            torch.cuda.set_device(self.device)
        distributed.init_process_group("nccl" if self.is_cuda else "gloo")
        try:
            yield replace(
                self, rank=distributed.get_rank(), world_size=distributed.get_world_size()
            )
        finally:
            distributed.destroy_process_group()

    def autocast(self) -> contextlib.AbstractContextManager[object]:
        """Return a bf16 autocast context, or a null context in fp32. It is thread-local."""
        return (
            torch.autocast(self.device.type, torch.bfloat16)
            if self.bf16
            else contextlib.nullcontext()
        )

    def broadcast_value(self, value: float) -> float:
        """Return the `value` of rank 0, so that all ranks take the same branch on a timing."""
        if self.world_size == 1:
            return value
        buffer = torch.tensor(value, dtype=torch.double, device=self.device)
        distributed.broadcast(buffer, 0)
        return buffer.item()

    def all_reduce_sum(self, values: torch.Tensor) -> list[float]:
        """Sum the vector `values` over all ranks, in place, and return it as a list."""
        if self.world_size > 1:
            distributed.all_reduce(values)
        return values.tolist()

    def map_parallel[Item, Result](
        self, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> list[Result]:
        """Apply `function` to `items`, and divide the CPU's threads among the concurrent calls."""
        if len(items) < 2:
            return list(map(function, items))
        return list(self.map_batches(function, items, min(len(items), get_thread_count())))

    def map_batches[Item, Result](
        self, function: Callable[[Item], Result], items: Iterable[Item], worker_count: int
    ) -> Iterator[Result]:
        """Yield the results in order: from a thread pool on a CPU, and sequentially on a GPU.

        On a CPU, each call gets 1 / `worker_count` of the threads for intra-op parallelism.
        """
        if self.device != CPU:
            yield from map(function, items)
            return
        with partition_torch_threads(worker_count):
            yield from map_in_threads(function, items)

    def __str__(self) -> str:
        name = torch.cuda.get_device_name(self.device) if self.is_cuda else "CPU"
        return f"{self.world_size} x {name}, {Precision.BF16 if self.bf16 else Precision.FP32}"
