"""The `dp-neural prepare` command."""

__lazy_modules__ = ["dptools.seq2seq.data.prepare"]

from pathlib import Path
from typing import Any

import click

from dptools.cli.neural.options import set_option
from dptools.cli.options import (
    INPUT_FILE,
    build_enum_option,
    encoding_option,
    output_directory_option,
)
from dptools.seq2seq.data.prepare import prepare_dataset
from dptools.seq2seq.overrides import apply_overrides
from dptools.seq2seq.presets import Preset, build_preset_config


@click.command("prepare")
@click.argument("source", type=INPUT_FILE)
@click.argument("target", type=INPUT_FILE)
@click.option("--dev", type=INPUT_FILE, nargs=2, required=True, help="Held-out source and target.")
@click.option(
    "--labels", type=INPUT_FILE, help="SOURCE with projected or gold marks, raw or tokenized."
)
@click.option("--monolingual", is_flag=True, help="The target is a summary or an answer.")
@build_enum_option("--preset", choices=Preset, default=Preset.AUTO)
@set_option
@encoding_option
@output_directory_option
def command(
    source: str,
    target: str,
    dev: tuple[str, str],
    labels: str | None,
    monolingual: bool,
    preset: Preset,
    overrides: dict[str, Any],
    encoding: str | None,
    output: Path,
) -> None:
    """Train the subword vocabularies, and encode the text as a dataset for training.

    Each mark in SOURCE is a placeholder. A pronoun in a mark is the detector's prediction.
    """
    config = apply_overrides(build_preset_config(preset, monolingual), overrides)
    train_paths = [source, target, *filter(None, [labels])]
    prepare_dataset(train_paths, dev, encoding, preset, config, output)
