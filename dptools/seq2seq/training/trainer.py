"""The training loop: budget, validation, early stopping, checkpoints and logging."""

import contextlib
import logging
import math
import time
import zlib
from collections.abc import Callable
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import save

from dptools.errors import UserError
from dptools.nn.checkpoint import StateDict
from dptools.nn.device import DeviceContext
from dptools.runtime.memory import is_out_of_memory
from dptools.runtime.threads import map_in_threads
from dptools.seq2seq.config import FORMAT, Seq2SeqConfig
from dptools.seq2seq.data.dataset import PreparedDataset
from dptools.seq2seq.data.windows import EpochBatchSampler
from dptools.seq2seq.model.seq2seq_model import Losses, Seq2SeqModel
from dptools.seq2seq.stored_model import StoredModel
from dptools.seq2seq.training.checkpoint import Checkpoint, TrainState
from dptools.seq2seq.training.initialization import initialize_model
from dptools.seq2seq.training.optimizer import OptimizerGroup
from dptools.seq2seq.training.step import TrainingStep
from dptools.seq2seq.training.validation import (
    average_weights,
    compute_dev_bleu,
    compute_dev_loss,
    copy_inference_weights,
)
from dptools.storage.stored_names import SEQ2SEQ_WEIGHTS

logger = logging.getLogger(__name__)

# The host synchronizes with the device only this often, to read the losses and the elapsed time.
_SYNC_INTERVAL_UPDATES = 10
_CHECKPOINT_INTERVAL_SECONDS = 120
# Compilation takes one to two minutes, which a shorter run does not amortize.
_MIN_COMPILE_MINUTES, _MIN_COMPILE_UPDATES = 20, 20_000


class Trainer:
    """Trains a model into `output_directory`, resuming from a matching checkpoint if one exists.

    Under torchrun, every rank runs a Trainer, and only rank 0 logs and writes files.
    """

    def __init__(
        self,
        dataset: PreparedDataset,
        config: Seq2SeqConfig,
        init_from: StoredModel | None,
        output_directory: Path,
        device: DeviceContext,
        accumulation_steps: int = 1,
    ) -> None:
        FORMAT.check_destination(output_directory)
        self._dataset, self._config, self._device = dataset, config, device
        self._output_directory = output_directory
        self._model = initialize_model(config, dataset, init_from).to(device.device)
        pretrained_names = set(init_from.weights if init_from else ())
        self._optimizers = OptimizerGroup(self._model, pretrained_names, device)
        self._pretraining_record: dict[str, Any] = (
            init_from.training_record if init_from else {"updates": 0, "passes": 0.0}
        )
        # The update count makes fine-tuning shuffle the data differently from pretraining.
        self._seed = [config.seed, self._pretraining_record["updates"]]
        self._updates_per_epoch = len(EpochBatchSampler(dataset.train, config, [*self._seed, 0]))
        self._max_updates = min(config.updates, math.ceil(config.epochs * self._updates_per_epoch))
        checksums = {
            "data": dataset.checksum,
            "start": init_from and zlib.crc32(save(SEQ2SEQ_WEIGHTS.encode_keys(init_from.weights))),
        }
        self._checkpoint = Checkpoint(output_directory, asdict(config) | checksums)
        self._state = TrainState(self._max_updates)
        # The weights at the best validation (`best`) and at the last few (`recent0`, ...).
        self._snapshots: dict[str, StateDict] = {}
        self._restore_checkpoint()
        self._step = TrainingStep(
            self._model, self._optimizers, dataset, device, accumulation_steps
        )
        self._summary_writer: Any = None

    def _log_message(self, message: str) -> None:
        if not self._device.rank:
            logger.info(message)

    def _log_scalars(self, **scalars: float) -> None:
        for tag, value in scalars.items() if self._summary_writer else ():
            self._summary_writer.add_scalar(tag, value, self._state.update)

    def _restore_checkpoint(self) -> None:
        changes, exists = self._checkpoint.describe_config_changes(), self._checkpoint.path.exists()
        if self._device.broadcast_value(exists) != exists:
            raise UserError(
                f"{self._checkpoint.path} exists for only some ranks. "
                f"Put {self._checkpoint.directory} on a file system that all machines share."
            )
        if exists:
            self._state, self._snapshots = self._checkpoint.load()
            self._model.load_state_dict(self._snapshots.pop("network"))
            self._optimizers.load_state_dict(self._snapshots.pop("optimizer"))
            suffix = f" Changed: {changes}." if changes else ""
            self._log_message(f"Resuming after update {self._state.update}.{suffix}")
            if not self._config.minutes:
                self._state.planned_updates = self._max_updates
        elif changes:
            self._log_message(
                f"Starting a new run, and keeping the existing checkpoint. Changed: {changes}."
            )

    def _save_checkpoint(self) -> None:
        if not self._device.rank:
            state_dicts = {
                "network": self._model.state_dict(),
                "optimizer": self._optimizers.state_dict(),
            }
            self._checkpoint.save(self._state, state_dicts | self._snapshots)

    def _build_abort_error(self, cause: str, hint: str) -> UserError:
        path = self._checkpoint.path
        status = f"The last valid checkpoint is {path}." if path.exists() else "Nothing was saved."
        return UserError(f"{cause} by update {self._state.update}. {status} {hint}")

    def _check_finite(self, *values: float) -> None:
        if not all(map(math.isfinite, values)):
            hint = (
                "To resume, run again with --set learning_rate=… "
                f"below {self._config.learning_rate}."
            )
            raise self._build_abort_error("The loss was not finite", hint)

    def _get_phase_dev_losses(self) -> list[float]:
        """Return the dev losses of the current phase, adversarial or not.

        Weights from before the adversarial phase must not be selected for an adversarial variant.
        """
        state, is_adversarial = self._state, self._config.is_adversarial_update
        current_phase = is_adversarial(state.update, state.planned_updates)
        return [
            entry["dev_loss"]
            for entry in state.history
            if is_adversarial(entry["update"], state.planned_updates) == current_phase
        ]

    def _run_validation(self, train_loss: float) -> None:
        state = self._state
        dev_loss = self._device.broadcast_value(
            compute_dev_loss(self._model, self._dataset, self._device)
        )
        self._check_finite(dev_loss)
        weights = copy_inference_weights(self._model)
        if all(dev_loss < previous_loss for previous_loss in self._get_phase_dev_losses()):
            self._snapshots["best"] = copy_inference_weights(self._model)
        self._snapshots[f"recent{len(state.history) % self._config.averaged_checkpoints}"] = weights
        state.history.append({"update": state.update, "loss": train_loss, "dev_loss": dev_loss})
        self._log_scalars(dev_loss=dev_loss)
        self._log_message(
            f"update {state.update} of {state.planned_updates}, {state.seconds / 60:.1f} min: "
            f"loss {train_loss:.3f}, dev {dev_loss:.3f}, "
            f"{state.target_tokens / state.seconds:,.0f} target tokens/s"
        )

    @property
    def _is_finished(self) -> bool:
        """Whether the budget is exhausted, or early stopping applies in the final phase."""
        losses, planned_updates = self._get_phase_dev_losses(), self._state.planned_updates
        has_plateaued = (
            bool(losses)
            and len(losses) - 1 - np.argmin(losses) >= self._config.early_stopping_validations
        )
        update, is_adversarial = self._state.update, self._config.is_adversarial_update
        final_phase = is_adversarial(planned_updates, planned_updates)
        in_final_phase = is_adversarial(update, planned_updates) == final_phase
        return bool(has_plateaued and in_final_phase) or update >= planned_updates

    def _estimate_planned_updates(self, seconds_per_update: float) -> None:
        """Convert a time budget to `planned_updates`, so that the schedule ends on time."""
        state = self._state
        if self._config.minutes:
            remaining_seconds = max(60 * self._config.minutes - state.seconds, 0)
            estimate = min(
                state.update + int(remaining_seconds / seconds_per_update), self._max_updates
            )
            state.planned_updates = int(self._device.broadcast_value(estimate))

    def _run_training_loop(self, release_memory: Callable[[], object] | None) -> None:
        state, config, step = self._state, self._config, self._step
        prefetched = map_in_threads(step.prepare_batches, step.iterate_batches(self._seed, state))
        last_sync_time = last_save_time = time.monotonic()
        seconds_per_update = 0.0
        while not self._is_finished:
            loss_sums, token_count = torch.zeros(len(Losses._fields), device=self._device.device), 0
            update_count = min(_SYNC_INTERVAL_UPDATES, state.planned_updates - state.update)
            for _ in range(update_count):
                batches = next(prefetched)
                epochs = self._count_total_epochs(state.update + 1)
                step.set_dropout(epochs > config.dropout_start_epoch)
                loss_sums += step.run_update(batches, state.update + 1, state.planned_updates)
                state.update += 1
                state.epoch = batches.epoch
                state.batch_index = batches.batch_index + 1
                token_count += batches.target_token_count
            losses = [total / token_count for total in self._device.all_reduce_sum(loss_sums)]
            # The last update may have made the weights non-finite, which no loss shows yet.
            weight_norm = torch.nn.utils.get_total_norm(self._model.parameters()).item()
            self._check_finite(*losses, weight_norm)
            if release_memory:
                release_memory()
            elapsed, last_sync_time = time.monotonic() - last_sync_time, time.monotonic()
            state.seconds += elapsed
            state.target_tokens += token_count
            seconds_per_update = (
                0.8 * seconds_per_update + 0.2 * elapsed / update_count
                if seconds_per_update
                else elapsed / update_count
            )
            self._estimate_planned_updates(seconds_per_update)
            losses_by_tag = {
                f"{name}_loss": loss
                for name, loss in zip(Losses._fields, losses, strict=True)
                if loss
            }
            self._log_scalars(**losses_by_tag, pieces_a_second=token_count / elapsed)
            is_validation_due = state.update * config.validation_count >= state.planned_updates * (
                len(state.history) + 1
            )
            if is_validation_due or state.update >= state.planned_updates:
                self._run_validation(losses[0])
            if is_validation_due or last_sync_time - last_save_time > _CHECKPOINT_INTERVAL_SECONDS:
                self._save_checkpoint()
                last_save_time = last_sync_time

    def _count_total_epochs(self, update: int) -> float:
        """Return the fractional epoch count after `update`, including pretraining."""
        return self._pretraining_record["passes"] + update / self._updates_per_epoch

    def _select_best_model(self) -> StoredModel:
        """Select by dev loss between the best snapshot and the average of the recent ones."""
        snapshots, state = self._snapshots, self._state
        recent = [snapshots[name] for name in sorted(snapshots) if name.startswith("recent")]
        # A separate model, because beam search would make compiled layers recompile repeatedly.
        model = Seq2SeqModel(self._config, self._dataset.vocabularies.sizes).to(self._device.device)

        def evaluate_weights(weights: StateDict) -> float:
            model.load_state_dict(weights)
            return compute_dev_loss(model, self._dataset, self._device)

        candidates = (
            [snapshots["best"], average_weights(recent)]
            if recent
            else [copy_inference_weights(self._model)]
        )
        weights = min(candidates, key=evaluate_weights)
        training_record = {
            "updates": self._pretraining_record["updates"] + state.update,
            "passes": self._count_total_epochs(state.update),
            "dev_loss": evaluate_weights(weights),
            "dev_bleu": compute_dev_bleu(model, self._dataset, self._device),
            "seconds": state.seconds,
            "target_tokens": state.target_tokens,
            "history": state.history,
        }
        return StoredModel(self._config, self._dataset.vocabularies, weights, training_record)

    def train_model(
        self, compile_layers: bool | None = None, release_memory: Callable[[], object] | None = None
    ) -> None:
        """Train, save the best model and delete the checkpoint.

        If `compile_layers` is None, the layers are compiled for long runs on a GPU.
        `release_memory` is called every few updates, so that the caller can trim its heap.
        """
        config, device = self._config, self._device
        is_long_run = self._max_updates >= _MIN_COMPILE_UPDATES
        is_long_run &= not 0 < config.minutes < _MIN_COMPILE_MINUTES
        if compile_layers or (compile_layers is None and device.is_cuda and is_long_run):
            self._step.compile_layers()
        parameter_count = sum(parameter.numel() for parameter in self._model.parameters())
        self._log_message(
            f"Training {config.variant}: {parameter_count / 1e6:.1f}M parameters, on {device}."
        )
        with contextlib.ExitStack() as stack:
            if not device.rank and find_spec("tensorboardX"):
                from tensorboardX import SummaryWriter  # noqa: PLC0415 (an optional dependency)

                writer = SummaryWriter(
                    str(self._checkpoint.directory), purge_step=self._state.update + 1
                )
                self._summary_writer = stack.enter_context(writer)
            try:
                self._run_training_loop(release_memory)
            except (RuntimeError, MemoryError) as error:
                if isinstance(error, torch.OutOfMemoryError) or is_out_of_memory(error):
                    hint = "To resume, run again with a larger --accumulate."
                    raise self._build_abort_error("Out of memory", hint) from None
                raise
        if not device.rank:
            best_model = self._select_best_model()
            best_model.save(self._output_directory)
            self._checkpoint.path.unlink(missing_ok=True)
            self._log_message(
                "Dev loss {dev_loss:.3f}, BLEU {dev_bleu:.2f}.".format(**best_model.training_record)
            )
