"""`dptools rival`: run the lead or nearest-neighbor baseline."""

from pathlib import Path

import click

from dptools.cli.options import PATH, EnumChoice, encoding_option, input_argument, output_option
from dptools.cli.output import write_batches
from dptools.formats.lines import read_batches
from dptools.inference.baselines import BaselineMethod, build_baseline
from dptools.text.languages import get_source_script_pattern


@click.command()
@click.argument("method", type=EnumChoice(BaselineMethod))
@click.argument("table", type=PATH)
@input_argument
@encoding_option
@output_option
def command(
    method: BaselineMethod, table: Path, file: str, encoding: str | None, output: Path | None
) -> None:
    """Run a baseline for summarize or answer that needs no trained model.

    `lead` prints the first characters of each line. `nearest` prints the target of the most similar
    training source in TABLE.
    """
    baseline = build_baseline(method, table)
    batches = read_batches(file, encoding, script=get_source_script_pattern())
    write_batches((list(map(baseline, lines)) for lines in batches), output)
