"""`dptools summarize`: summarize texts with a seq2seq model."""

from pathlib import Path

import click

from dptools.api import Model
from dptools.cli.options import (
    add_device_options,
    detector_option,
    encoding_option,
    input_argument,
    model_option,
    output_option,
    variant_option,
)
from dptools.cli.output import write_batches
from dptools.formats.lines import read_batches
from dptools.nn.config import DeviceConfig
from dptools.text.languages import get_source_script_pattern
from dptools.workspace.layout import SUMMARIZE
lazy from dptools.runtime.progress import track_lines


def build_task_command(task: str, help_text: str) -> click.Command:
    """Return a command that runs the seq2seq model of `task` on each input line."""

    @click.command(help=help_text)
    @input_argument
    @model_option
    @variant_option
    @detector_option
    @add_device_options
    @encoding_option
    @output_option
    def command(
        file: str,
        model: Path,
        variant: str | None,
        detector: Path | None,
        device_config: DeviceConfig,
        encoding: str | None,
        output: Path | None,
    ) -> None:
        output_batches = Model(model, detector, device_config=device_config).generate_batches(
            read_batches(file, encoding, script=get_source_script_pattern()), task, variant
        )
        write_batches(track_lines(output_batches, task), output)

    return command


command = build_task_command(SUMMARIZE, "Summarize each line of raw Chinese text.")
