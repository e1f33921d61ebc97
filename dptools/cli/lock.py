"""`dptools lock`: reserve a work directory for one run of Make."""

from pathlib import Path

import click

from dptools.cli.options import PATH
lazy from dptools.workspace.layout import Workspace
lazy from dptools.workspace.locking import lock_workspace


@click.command()
@click.argument("work", type=PATH)
@click.argument("make_pid", type=click.IntRange(min=1))
@click.argument("ancestor_pids", type=int, nargs=-1)
def command(work: Path, make_pid: int, ancestor_pids: tuple[int, ...]) -> None:
    """Wait until WORK is free, and lock it until the process MAKE_PID exits.

    ANCESTOR_PIDS are the runs of Make that started this one recursively.
    """
    lock_workspace(Workspace(work), make_pid, ancestor_pids)
