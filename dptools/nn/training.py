"""The data-parallel training loop of the detectors and the position model."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import reduce
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from dptools.arrays.types import IntArray
from dptools.errors import UserError
from dptools.nn.config import ScheduleConfig
from dptools.nn.device import DeviceContext
from dptools.nn.optimizers import (
    OptimizerConfig,
    build_optimizers,
    build_scheduler,
    get_sparse_parameters,
)
from dptools.nn.resume import Checkpointer, LoopState
from dptools.nn.threads import partition_torch_threads
from dptools.runtime.progress import track_progress
from dptools.runtime.threads import get_thread_count

_OPTIMIZER_CONFIG = OptimizerConfig(adam_betas=(0.9, 0.99), muon_weight_decay=0.02)
_SCHEDULE_CONFIG = ScheduleConfig(warmup_fraction=0.03)
_MAX_GRADIENT_NORM = 1.0
_MAX_HISTORY_ENTRIES = 50


class TrainingPlan(NamedTuple):
    """The length and the optimizer hyperparameters of a training run."""

    update_count: int
    learning_rate: float
    # Batches per update. A CPU runs them concurrently, with the same result at any thread count.
    shard_count: int
    # Whether Muon updates the weights of all linear layers except `model.output`.
    use_muon: bool = False


def iterate_shuffled_batches(
    indices: IntArray, batch_size: int, rng: np.random.Generator
) -> Iterator[IntArray]:
    """Yield batches of at most `batch_size` of `indices` indefinitely, reshuffling every epoch."""
    while True:
        yield from np.array_split(rng.permutation(indices), -(-len(indices) // batch_size))


def train_model[Batch](
    model: nn.Module,
    batches: Iterator[Batch],
    compute_loss: Callable[[Batch], Tensor],
    plan: TrainingPlan,
    device: DeviceContext,
    progress_label: str,
    checkpointer: Checkpointer | None = None,
) -> list[dict[str, float]]:
    """Train `model` with linear warmup and linear decay to zero, and return the loss history.

    `model` must be on `device`. `compute_loss` runs in worker threads, so it must enter autocast
    itself. A history entry holds an `update` and the mean `loss` since the previous entry.
    With a `checkpointer`, `batches` must yield the same sequence in every run, from its own RNG.
    """
    muon_parameters = [
        module.weight
        for name, module in model.named_modules()
        if plan.use_muon and name != "output" and isinstance(module, nn.Linear)
    ]
    optimizers = build_optimizers(
        model, _OPTIMIZER_CONFIG, device, lambda _name: plan.learning_rate, muon_parameters
    )
    set_learning_rates = build_scheduler(optimizers, _SCHEDULE_CONFIG)
    sparse_parameters = get_sparse_parameters(model)
    dense_parameters = [
        parameter for parameter in model.parameters() if parameter not in sparse_parameters
    ]
    parameters = [
        parameter for optimizer in optimizers for parameter in optimizer.param_groups[0]["params"]
    ]

    def compute_gradients(batch: Batch) -> tuple[float, tuple[Tensor | None, ...]]:
        loss = compute_loss(batch) / plan.shard_count
        return loss.item(), torch.autograd.grad(loss, parameters, allow_unused=True)

    model.train()
    state = checkpointer.restore_state(optimizers) if checkpointer else LoopState()
    # Regenerating the consumed batches restores the data position and the sampler's RNG state.
    batches = islice(batches, state.update * plan.shard_count, None)
    update_count = plan.update_count
    updates = range(state.update + 1, update_count + 1)
    # A GPU executes the shards sequentially in any case.
    worker_count = 1 if device.is_cuda else min(plan.shard_count, get_thread_count())
    with partition_torch_threads(worker_count), ThreadPoolExecutor(worker_count) as pool:
        for update in track_progress(updates, progress_label, len(updates)):
            results = pool.map(compute_gradients, islice(batches, plan.shard_count))
            shard_losses, shard_gradients = zip(*results, strict=True)
            loss = sum(shard_losses)
            if not np.isfinite(loss):
                raise UserError(
                    f"Training diverged: the loss is {loss} at update {update}. Try another seed."
                )
            gradients_by_parameter = zip(*shard_gradients, strict=True)
            for parameter, gradients in zip(parameters, gradients_by_parameter, strict=True):
                parameter.grad = None if gradients[0] is None else reduce(torch.add, gradients)
            nn.utils.clip_grad_norm_(dense_parameters, _MAX_GRADIENT_NORM)
            set_learning_rates(update, update_count)
            list(pool.map(lambda optimizer: optimizer.step(), optimizers))
            state.update, losses = update, state.recent_losses
            losses.append(loss)
            if len(losses) * _MAX_HISTORY_ENTRIES >= update_count or update == update_count:
                state.history.append({"update": update, "loss": round(float(np.mean(losses)), 5)})
                losses.clear()
            if checkpointer:
                checkpointer.save_state_if_due(state, optimizers)
    model.eval().zero_grad()
    return state.history
