"""`dp-results`: print the text summary of a work directory."""

from pathlib import Path

import click

from dptools.cli.options import PATH
from dptools.cli.output import write_batches
lazy from dptools.report.summary import format_summary
lazy from dptools.workspace.layout import Workspace


@click.command()
@click.argument("work_directory", metavar="WORK", type=PATH)
def command(work_directory: Path) -> None:
    """Print the stage times, scores and a few examples of a work directory."""
    write_batches([["", format_summary(Workspace(work_directory))]], None)
