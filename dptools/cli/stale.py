"""`dptools stale`: list out-of-date targets."""

from pathlib import Path

import click

from dptools.cli.options import PATH
lazy from dptools.workspace.layout import Workspace
lazy from dptools.workspace.records import find_stale_targets


@click.command()
@click.argument("work", type=PATH)
def command(work: Path) -> None:
    """List the files in WORK that were built from an earlier corpus or setting."""
    for path in sorted(find_stale_targets(Workspace(work))):
        click.echo(path)
