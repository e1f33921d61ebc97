"""`dptools outside`: run an external command as a pipeline stage."""

from pathlib import Path

import click

from dptools.cli.options import PATH, build_enum_option
from dptools.cli.output import write_batches
from dptools.workspace.external import OutputType, run_external_stage


@click.command()
@click.argument("shell_command", metavar="COMMAND")
@click.argument("source", type=PATH)
@click.argument("target", type=PATH, required=False)
@build_enum_option("--writes", "output_type", choices=OutputType, default=OutputType.TEXT)
def command(shell_command: str, source: Path, target: Path | None, output_type: OutputType) -> None:
    """Run an external COMMAND as a stage, and check that it prints one line per line of SOURCE.

    COMMAND reads SOURCE from standard input, or refers to the files as {source} and {target}.
    """
    input_paths = {"source": source} | ({"target": target} if target else {})
    write_batches(run_external_stage(shell_command, input_paths, output_type), None)
