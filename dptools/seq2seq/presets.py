"""Named configurations, and the default configuration for a dataset or for fine-tuning."""

from dataclasses import replace
from enum import StrEnum
from typing import Any

from dptools.nn.config import ScheduleType
from dptools.seq2seq.config import (
    UNLIMITED,
    BackboneType,
    OptimizerType,
    Seq2SeqConfig,
)


class Preset(StrEnum):
    """A named configuration. `build_dataset_config` resolves AUTO to one of the others."""

    AUTO = "auto"
    TINY = "tiny"
    CPU = "cpu"
    GPU = "gpu"
    PAPER = "paper"
    RECURRENT = "recurrent"


_TRANSFORMER_BASE = {
    "d_model": 512,
    "heads": 8,
    "ffn_size": 2048,
    "encoder_layers": 6,
    "sampled_softmax_size": 0,
}
_ADAM = {"optimizer": OptimizerType.ADAM, "weight_decay": 0.0, "dropout_start_epoch": 0}
PRESETS: dict[Preset, dict[str, Any]] = {
    Preset.TINY: {
        "d_model": 64,
        "heads": 2,
        "ffn_size": 128,
        "encoder_layers": 2,
        "decoder_layers": 1,
    }
    | {"minutes": 0.0, "updates": 200, "fine_tuning_updates": 30, "batch_tokens": 1024}
    | {"validation_count": 3, "sampled_softmax_size": 0},
    Preset.CPU: {},
    Preset.GPU: _TRANSFORMER_BASE
    | {"decoder_layers": 3, "minutes": 8.0, "fine_tuning_updates": 1000, "batch_tokens": 32_768}
    | {"label_smoothing": 0.1, "warmup_updates": 200, "learning_rate": 0.005}
    | {"dropout_start_epoch": 1},
    # Appendix A of Tan et al. 2021, which refers to Vaswani et al. 2017 for the other values.
    Preset.PAPER: _TRANSFORMER_BASE
    | _ADAM
    | {"decoder_layers": 6, "source_vocabulary": 50_000, "target_vocabulary": 50_000}
    | {"minutes": 0.0, "updates": 100_000, "fine_tuning_updates": 25_000, "label_smoothing": 0.1}
    | {"schedule": ScheduleType.INVERSE_SQRT, "learning_rate": 0.0007, "warmup_updates": 4000}
    | {"validation_count": 50, "early_stopping_validations": 10, "averaged_checkpoints": 5},
    # Section 4.1 of Tan et al. 2021, for question answering and summarization.
    Preset.RECURRENT: _ADAM
    | {"backbone": BackboneType.RECURRENT, "d_model": 200, "ffn_size": 400, "encoder_layers": 1}
    | {
        "batch_examples": 64,
        "schedule": ScheduleType.CONSTANT,
        "learning_rate": 0.001,
        "warmup_updates": 1,
    }
    | {"minutes": 8.0, "epochs": 12.0, "fine_tuning_updates": 80, "fine_tuning_lr_scale": 0.5},
}
_MONOLINGUAL: dict[str, Any] = {
    "monolingual": True,
    "max_tokens": 300,
    "copy": True,
    "no_repeat_ngram_size": 3,
    "sampled_softmax_size": 0,
}
# A bilingual corpus with fewer pairs gets the `tiny` preset by default.
_TINY_CORPUS_PAIRS = 5000


def build_preset_config(preset: Preset, monolingual: bool = False) -> Seq2SeqConfig:
    """Return the configuration of `preset`. `auto` gives the defaults of `Seq2SeqConfig`."""
    return Seq2SeqConfig(**PRESETS.get(preset, {}) | (_MONOLINGUAL if monolingual else {}))


def build_dataset_config(
    preset: Preset | None, dataset_metadata: dict[str, Any], has_gpu: bool
) -> Seq2SeqConfig:
    """Return the configuration for training from scratch on a prepared dataset.

    `preset` defaults to the dataset's. `auto` is resolved by task, corpus size and device.
    """
    preset = preset or Preset(dataset_metadata["preset"])
    if preset == Preset.AUTO and dataset_metadata["monolingual"]:
        preset = Preset.RECURRENT
    elif preset == Preset.AUTO and dataset_metadata["train"]["examples"] < _TINY_CORPUS_PAIRS:
        preset = Preset.TINY
    elif preset == Preset.AUTO:
        preset = Preset.GPU if has_gpu else Preset.CPU
    return build_preset_config(preset, dataset_metadata["monolingual"])


def build_fine_tuning_config(config: Seq2SeqConfig) -> Seq2SeqConfig:
    """Fix the update count and disable early stopping, so that all variants train equally long."""
    return replace(
        config,
        minutes=0.0,
        updates=config.fine_tuning_updates,
        early_stopping_validations=UNLIMITED,
    )
