"""Checkpoints of an unfinished training run, stored in the directory `MODEL.run`."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from dptools.nn.checkpoint import CheckpointFile, StateDict, get_run_directory
from dptools.storage.stored_names import SEQ2SEQ_SETTINGS, SEQ2SEQ_WEIGHTS, TRAIN_STATE

# A run can resume with different values of these fields, so the file name does not hash them.
_ADJUSTABLE_FIELDS = {
    "minutes",
    "updates",
    "epochs",
    "fine_tuning_updates",
    "learning_rate",
    "early_stopping_validations",
    "beam_size",
    "length_penalty_alpha",
    "no_repeat_ngram_size",
}


@dataclass
class TrainState:
    """The progress of a run. It has no RNG state, because each update is seeded by its index."""

    planned_updates: int
    update: int = 0
    epoch: int = 0
    batch_index: int = 0
    seconds: float = 0.0
    target_tokens: int = 0
    # One entry per validation, with the keys `update`, `loss` and `dev_loss`.
    history: list[dict[str, float]] = field(default_factory=list)


class Checkpoint(CheckpointFile):
    """A seq2seq run's checkpoint, which has the stored names of settings, progress and weights."""

    def __init__(self, model_directory: Path, run_config: dict[str, Any]) -> None:
        super().__init__(
            get_run_directory(model_directory),
            SEQ2SEQ_SETTINGS.encode_keys(run_config),
            set(map(SEQ2SEQ_SETTINGS.encode_name, _ADJUSTABLE_FIELDS)),
        )

    def save(self, state: TrainState, state_dicts: dict[str, StateDict]) -> None:
        """Write `state` and `state_dicts` atomically."""
        self.write(
            TRAIN_STATE.encode_keys(asdict(state)),
            {key: SEQ2SEQ_WEIGHTS.encode_keys(tensors) for key, tensors in state_dicts.items()},
        )

    def load(self) -> tuple[TrainState, dict[str, StateDict]]:
        """Return the arguments of the last `save`, with the tensors on the CPU."""
        progress, state_dicts = self.read()
        return TrainState(**TRAIN_STATE.decode_keys(progress)), {
            key: SEQ2SEQ_WEIGHTS.decode_keys(tensors) for key, tensors in state_dicts.items()
        }
