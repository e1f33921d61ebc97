"""The dp-detokenize command: convert English tokens to text."""

from pathlib import Path

import click

from dptools.cli.options import input_argument, output_option
from dptools.cli.output import write_batches
from dptools.formats.lines import read_derived_batches
lazy from dptools.text.english import detokenize_line


@click.command()
@input_argument
@output_option
def command(file: str, output: Path | None) -> None:
    """Convert English tokens to text, and capitalize each sentence."""
    write_batches(
        (list(map(detokenize_line, lines)) for lines in read_derived_batches(file)), output
    )
