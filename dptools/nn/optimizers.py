"""The optimizers and learning rate schedules of all trainers."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from dptools.nn.config import ScheduleConfig, ScheduleType
from dptools.nn.device import DeviceContext
from dptools.nn.muon import Muon


@dataclass(frozen=True)
class OptimizerConfig:
    """The hyperparameters that all parameter groups have in common."""

    adam_betas: tuple[float, float]
    muon_weight_decay: float
    adam_epsilon: float = 1e-8


class _Algorithm(Enum):
    ADAM = auto()
    SPARSE_ADAM = auto()
    MUON = auto()


def get_sparse_parameters(model: nn.Module) -> set[Tensor]:
    """Return the embedding tables of `model` that have sparse gradients."""
    return {
        module.weight
        for module in model.modules()
        if isinstance(module, nn.Embedding) and module.sparse
    }


def build_optimizers(
    model: nn.Module,
    config: OptimizerConfig,
    device: DeviceContext,
    get_peak_lr: Callable[[str], float],
    muon_parameters: Iterable[Tensor] = (),
) -> list[Optimizer]:
    """Return Adam, SparseAdam and Muon, in that order, omitting any that has no parameters.

    Muon updates `muon_parameters`, SparseAdam the sparse embeddings, and Adam the other trainable
    parameters. `get_peak_lr` maps a parameter's name to its learning rate, and each distinct rate
    is one parameter group. Checkpoints refer to optimizers and parameters by their index.
    """
    algorithms = dict.fromkeys(get_sparse_parameters(model), _Algorithm.SPARSE_ADAM)
    algorithms |= dict.fromkeys(muon_parameters, _Algorithm.MUON)
    parameters_by_group: dict[tuple[_Algorithm, float], list[Tensor]] = defaultdict(list)
    for name, parameter in model.named_parameters():
        if parameter.requires_grad:
            algorithm = algorithms.get(parameter, _Algorithm.ADAM)
            parameters_by_group[algorithm, get_peak_lr(name)].append(parameter)
    param_groups: dict[_Algorithm, list[dict[str, Any]]] = defaultdict(list)
    for (algorithm, peak_lr), parameters in parameters_by_group.items():
        param_groups[algorithm].append({"params": parameters, "lr": peak_lr})

    optimizers: list[Optimizer] = []
    betas, epsilon = config.adam_betas, config.adam_epsilon
    if groups := param_groups[_Algorithm.ADAM]:
        optimizers.append(torch.optim.Adam(groups, betas=betas, eps=epsilon, fused=True))
    if groups := param_groups[_Algorithm.SPARSE_ADAM]:
        optimizers.append(torch.optim.SparseAdam(groups, betas=betas, eps=epsilon))
    if groups := param_groups[_Algorithm.MUON]:
        optimizers.append(Muon(groups, config.muon_weight_decay, device.bf16))
    return optimizers


def get_optimizer_state(optimizers: Sequence[Optimizer]) -> dict[str, Tensor]:
    """Return the state of `optimizers`, keyed by `OPTIMIZER_INDEX.PARAMETER_INDEX.NAME`."""
    return {
        f"{optimizer_index}.{parameter_index}.{name}": torch.as_tensor(value)
        for optimizer_index, optimizer in enumerate(optimizers)
        for parameter_index, values in optimizer.state_dict()["state"].items()
        for name, value in values.items()
    }


def load_optimizer_state(optimizers: Sequence[Optimizer], state_dict: dict[str, Tensor]) -> None:
    """Restore the result of `get_optimizer_state`, and keep the current hyperparameters."""
    states: list[dict[int, dict[str, Any]]] = [defaultdict(dict) for _ in optimizers]
    for key, tensor in state_dict.items():
        optimizer_index, parameter_index, name = key.split(".")
        # SparseAdam's `step` is an int. With a tensor, its bias correction would round to fp32.
        value = tensor if tensor.is_floating_point() else tensor.item()
        states[int(optimizer_index)][int(parameter_index)][name] = value
    for optimizer, state in zip(optimizers, states, strict=True):
        optimizer.load_state_dict(optimizer.state_dict() | {"state": state})


def compute_lr_scale(config: ScheduleConfig, update: int, planned_updates: int) -> float:
    """Return the fraction of the peak learning rate at `update`, which is 1-based."""
    warmup_updates = config.warmup_fraction * planned_updates or min(
        config.warmup_updates, max(planned_updates // 10, 1)
    )
    match config.schedule_type:
        case ScheduleType.CONSTANT:
            decay_scale = 1.0
        case ScheduleType.INVERSE_SQRT:
            decay_scale = (warmup_updates / update) ** 0.5
        case ScheduleType.LINEAR if config.decay_fraction == 1:
            # The general form rounds differently, which would change the weights that a seed gives.
            decay_scale = 1 - (update - 1) / planned_updates
        case ScheduleType.LINEAR:
            decay_scale = (planned_updates - update + 1) / (config.decay_fraction * planned_updates)
    return min(update / warmup_updates, 1.0, decay_scale)


def build_scheduler(
    optimizers: Sequence[Optimizer], config: ScheduleConfig
) -> Callable[[int, int], None]:
    """Return a function of `(update, planned_updates)` that sets every group's learning rate.

    A group's current rate becomes its peak. Unlike torch's schedulers, the function is stateless:
    a resumed run has nothing to restore, and a time budget can revise `planned_updates`.
    """
    peak_lrs = [[group["lr"] for group in optimizer.param_groups] for optimizer in optimizers]

    def set_learning_rates(update: int, planned_updates: int) -> None:
        lr_scale = compute_lr_scale(config, update, planned_updates)
        for optimizer, group_peak_lrs in zip(optimizers, peak_lrs, strict=True):
            for group, peak_lr in zip(optimizer.param_groups, group_peak_lrs, strict=True):
                group["lr"] = lr_scale * peak_lr

    return set_learning_rates
