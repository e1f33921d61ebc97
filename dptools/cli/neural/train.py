"""The `dp-neural train` command."""

__lazy_modules__ = [
    "dptools.seq2seq.data.dataset",
    "dptools.nn.device",
    "dptools.seq2seq.stored_model",
    "dptools.seq2seq.training.trainer",
]

from pathlib import Path
from typing import Any

import click

from dptools.cli.neural.allocator import configure_cpu_memory
from dptools.cli.neural.options import set_option
from dptools.cli.options import PATH, add_device_options, build_enum_option, output_directory_option
from dptools.errors import UserError
from dptools.nn.config import DeviceConfig
from dptools.nn.device import DeviceContext, Workload
from dptools.seq2seq.config import DATASET_FIELDS, BackboneType
from dptools.seq2seq.data.dataset import PreparedDataset
from dptools.seq2seq.overrides import apply_overrides, expand_budget_overrides
from dptools.seq2seq.presets import Preset, build_dataset_config, build_fine_tuning_config
from dptools.seq2seq.stored_model import StoredModel
from dptools.seq2seq.training.trainer import Trainer
from dptools.seq2seq.variants import Variant, VariantAddition, VariantBase


def _validate_variant(
    _context: click.Context, _option: click.Option, name: str | None
) -> str | None:
    try:
        return name if name and Variant.parse(name) else None
    except UserError as error:
        raise click.BadParameter(str(error)) from None


@click.command("train")
@click.argument("dataset_directory", metavar="DATA", type=PATH)
@click.option(
    "--start", "init_directory", type=PATH, help="A model to fine-tune, with its settings."
)
@click.option(
    "--variant",
    callback=_validate_variant,
    help=f"One of {', '.join(VariantBase)}, with any of +{', +'.join(VariantAddition)}.",
)
@build_enum_option(
    "--preset", choices=Preset, help="[default: the one that DATA was prepared with]"
)
@click.option("--minutes", type=click.FloatRange(0, min_open=True), help="The training time limit.")
@click.option("--updates", type=click.IntRange(1), help="The maximum number of updates.")
@click.option("--seed", type=click.IntRange(0))
@set_option
@add_device_options
@click.option(
    "--accumulate",
    "accumulation_steps",
    type=click.IntRange(1),
    default=1,
    help="Accumulate gradients over this many micro-batches per batch, to save memory.",
)
@click.option(
    "--compile/--no-compile", "compile_layers", default=None, help="[default: long GPU runs]"
)
@output_directory_option
def command(
    dataset_directory: Path,
    init_directory: Path | None,
    preset: Preset | None,
    overrides: dict[str, Any],
    device_config: DeviceConfig,
    accumulation_steps: int,
    compile_layers: bool | None,
    output: Path,
    **config_options: Any,
) -> None:
    """Train on prepared DATA. Run it again to resume, or under torchrun for several GPUs."""
    if init_directory and preset:
        raise click.UsageError("--start uses that model's settings, so it excludes --preset.")
    dataset = PreparedDataset(dataset_directory)
    init_from = StoredModel.load(init_directory) if init_directory else None
    overrides |= {name: value for name, value in config_options.items() if value is not None}
    for name in DATASET_FIELDS:
        if overrides.setdefault(name, dataset.metadata[name]) != dataset.metadata[name]:
            raise UserError(
                f"{name}={overrides[name]} conflicts with {dataset_directory}, which was prepared "
                f"with {name}={dataset.metadata[name]}. Set it in `dp-neural prepare`."
            )
    with DeviceContext.select(device_config, Workload.SEQ2SEQ).init_distributed() as device:
        if init_from:
            default_config = build_fine_tuning_config(init_from.config)
        else:
            default_config = build_dataset_config(preset, dataset.metadata, device.is_cuda)
        config = apply_overrides(default_config, expand_budget_overrides(overrides))
        trainer = Trainer(dataset, config, init_from, output, device, accumulation_steps)
        is_recurrent = config.backbone == BackboneType.RECURRENT
        release_memory = None if device.is_cuda else configure_cpu_memory(is_recurrent)
        trainer.train_model(compile_layers, release_memory)
