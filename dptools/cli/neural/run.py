"""The `dp-neural run` command."""

__lazy_modules__ = ["dptools.nn.device", "dptools.seq2seq.generator", "dptools.runtime.progress"]

from enum import StrEnum
from pathlib import Path

import click

from dptools.cli.options import (
    PATH,
    add_device_options,
    build_enum_option,
    encoding_option,
    input_argument,
    output_option,
)
from dptools.cli.output import write_batches
from dptools.formats.lines import read_batches
from dptools.nn.config import DeviceConfig
from dptools.nn.device import DeviceContext, Workload
from dptools.runtime.progress import track_lines
from dptools.seq2seq.generator import Seq2SeqGenerator
from dptools.text.languages import get_source_script_pattern


class OutputMode(StrEnum):
    """The values of `--write`."""

    GENERATED_TEXT = "output"
    PRONOUNS = "pronouns"


@click.command("run")
@click.argument("model_directory", metavar="MODEL", type=PATH)
@input_argument
@build_enum_option(
    "--write",
    "output_mode",
    choices=OutputMode,
    default=OutputMode.GENERATED_TEXT,
    help="The model's output, or the input with the predicted pronoun for each <zp>.",
)
@click.option("--beam", "beam_size", type=click.IntRange(1, 100), help="[default: the model's]")
@add_device_options
@encoding_option
@output_option
def command(
    model_directory: Path,
    file: str,
    output_mode: OutputMode,
    beam_size: int | None,
    device_config: DeviceConfig,
    encoding: str | None,
    output: Path | None,
) -> None:
    """Apply MODEL to raw lines. A pronoun mark is read as text, and the model resolves <zp>."""
    search_overrides = {"beam_size": beam_size} if beam_size else {}
    generator = Seq2SeqGenerator(
        model_directory, DeviceContext.select(device_config, Workload.SEQ2SEQ), **search_overrides
    )
    process_batches = (
        generator.recover_pronouns if output_mode == OutputMode.PRONOUNS else generator.generate
    )
    batches = read_batches(file, encoding, script=get_source_script_pattern())
    write_batches(track_lines(process_batches(batches), "generating"), output)
