"""`dptools plan`: list the targets whose steps Make must run."""

from collections import defaultdict
from pathlib import Path

import click

from dptools.cli.options import PATH
lazy from dptools.workspace.approvals import approve_setting
lazy from dptools.workspace.changes import ChangeDetector
lazy from dptools.workspace.layout import Workspace
lazy from dptools.workspace.locking import check_work_directory
lazy from dptools.workspace.planning import find_forced_targets


@click.command()
@click.argument("work", type=PATH)
@click.option(
    "--input",
    "inputs",
    type=(PATH, PATH),
    multiple=True,
    metavar="TARGET PATH",
    help="An input of TARGET that no step builds.",
)
@click.option(
    "--changed", "changed_settings", multiple=True, help="A setting that this run will replace."
)
@click.option(
    "--given",
    "given_settings",
    type=(str, str),
    multiple=True,
    metavar="NAME VALUE",
    help="A setting that the user gave, and so approved.",
)
@click.option("--dry-run", is_flag=True, help="Store no approvals and no fingerprints.")
def command(
    work: Path,
    inputs: tuple[tuple[Path, Path], ...],
    changed_settings: tuple[str, ...],
    given_settings: tuple[tuple[str, str], ...],
    dry_run: bool,
) -> None:
    """List the targets in WORK that may be out of date, whatever their modification time."""
    workspace = Workspace(work)
    check_work_directory(workspace)
    external_inputs = defaultdict(list)
    for target, path in inputs:
        external_inputs[target].append(path)
    detector = ChangeDetector(workspace)
    for key in sorted(find_forced_targets(workspace, detector, external_inputs, changed_settings)):
        click.echo(key)
    if not dry_run:
        detector.save_cache()
        for name, value in given_settings:
            approve_setting(name, value)
