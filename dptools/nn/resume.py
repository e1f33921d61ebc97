"""Exact resumption of the training loop in nn/training.py."""

import contextlib
import logging
import shutil
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.optim import Optimizer

from dptools.nn.checkpoint import (
    CHECKPOINT_GLOB,
    CheckpointFile,
    CorruptCheckpointError,
    StateDict,
    compute_checksum,
    get_run_directory,
)
from dptools.nn.device import DeviceContext
from dptools.nn.optimizers import get_optimizer_state, load_optimizer_state

logger = logging.getLogger(__name__)

# Between these bounds, the interval is the shortest at which writes take this fraction of the time.
_MIN_INTERVAL_SECONDS, _MAX_INTERVAL_SECONDS = 60, 120
_WRITE_TIME_FRACTION = 0.01


@dataclass
class LoopState:
    """The progress of a run. `update` also determines the position in the stream of batches."""

    update: int = 0
    history: list[dict[str, float]] = field(default_factory=list)
    # The loss of each update since the last entry of `history`.
    recent_losses: list[float] = field(default_factory=list)


def _get_checkpoint_directory(model_directory: Path) -> Path:
    # A subdirectory, so that `remove_checkpoints` cannot delete the files of a seq2seq run.
    return get_run_directory(model_directory) / "checkpoints"


def remove_checkpoints(model_directory: Path) -> None:
    """Delete the checkpoints of all runs for `model_directory`, and `MODEL.run` if it is empty."""
    directory = _get_checkpoint_directory(model_directory)
    for path in directory.glob(CHECKPOINT_GLOB):
        path.unlink(missing_ok=True)
    for staging_directory in directory.glob(".checkpoint-*.partial"):
        shutil.rmtree(staging_directory, ignore_errors=True)
    with contextlib.suppress(OSError):
        directory.rmdir()
        directory.parent.rmdir()


class Checkpointer:
    """Saves and restores the weights, optimizers, RNG state and progress of one run.

    A run is identified by `settings`, the device type, the precision and the initial weights of
    `model`, so `settings` must cover everything else that determines the updates.
    """

    def __init__(
        self,
        model_directory: Path,
        settings: dict[str, Any],
        model: nn.Module,
        device: DeviceContext,
    ) -> None:
        self._model, self._device = model, device
        settings = settings | {
            "initial_weights_checksum": compute_checksum(self._get_weights()),
            "device": device.device.type,
            "bf16": device.bf16,
        }
        self._file = CheckpointFile(_get_checkpoint_directory(model_directory), settings)
        self._next_save_time = time.monotonic() + _MIN_INTERVAL_SECONDS

    def _get_weights(self) -> StateDict:
        """Return the model's state dict with one name per tied weight, as safetensors requires."""
        unique_names = dict(self._model.named_parameters()) | dict(self._model.named_buffers())
        weights = self._model.state_dict()
        return {name: weights[name] for name in unique_names if name in weights}

    def _read_checkpoint(self) -> tuple[LoopState, dict[str, StateDict]] | None:
        """Return the verified content of this run's checkpoint, or None if there is none."""
        if changes := self._file.describe_config_changes():
            logger.info(f"Starting a new run instead of resuming. Changed: {changes}.")
        if changes or not self._file.path.exists():
            return None
        progress, state_dicts = self._file.read()
        return LoopState(**progress), state_dicts

    def restore_state(self, optimizers: Sequence[Optimizer]) -> LoopState:
        """Load this run's checkpoint, if it has a valid one, and return the progress."""
        try:
            content = self._read_checkpoint()
        except CorruptCheckpointError as error:
            logger.warning(f"{error.summary} Starting a new run.")
            content = None
        if content is None:
            return LoopState()
        state, state_dicts = content
        self._model.load_state_dict(state_dicts["model"], strict=False)
        load_optimizer_state(optimizers, state_dicts["optimizer"])
        torch.set_rng_state(state_dicts["rng"]["cpu"].clone())
        if self._device.is_cuda:
            torch.cuda.set_rng_state(state_dicts["rng"]["cuda"].clone(), self._device.device)
        logger.info(f"Resuming after update {state.update}, from {self._file.path}.")
        return state

    def save_state_if_due(self, state: LoopState, optimizers: Sequence[Optimizer]) -> None:
        """Write a checkpoint if the interval since the previous one has elapsed."""
        start_time = time.monotonic()
        if start_time < self._next_save_time:
            return
        rng_states = {"cpu": torch.get_rng_state()}
        if self._device.is_cuda:
            rng_states["cuda"] = torch.cuda.get_rng_state(self._device.device)
        state_dicts = {
            "model": self._get_weights(),
            "optimizer": get_optimizer_state(optimizers),
            "rng": rng_states,
        }
        self._file.write(asdict(state), state_dicts)
        end_time = time.monotonic()
        interval = max((end_time - start_time) / _WRITE_TIME_FRACTION, _MIN_INTERVAL_SECONDS)
        self._next_save_time = end_time + min(interval, _MAX_INTERVAL_SECONDS)
