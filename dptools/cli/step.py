"""`dptools step`: run one Makefile step."""

from pathlib import Path

import click

from dptools.cli.options import PATH
lazy from dptools.workspace.layout import Workspace
lazy from dptools.workspace.steps import run_step


@click.command()
@click.argument("work", type=PATH)
@click.argument("target", type=PATH)
@click.argument("inputs", type=PATH, nargs=-1)
@click.option(
    "--run",
    "shell_command",
    required=True,
    help="A shell command that prints TARGET, or writes its directory.",
)
def command(work: Path, target: Path, inputs: tuple[Path, ...], shell_command: str) -> None:
    """Build TARGET in WORK, unless the contents of INPUTS are unchanged since it was built.

    The Makefile runs its steps through this command.
    """
    run_step(Workspace(work), target, inputs, shell_command)
