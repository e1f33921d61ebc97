"""`dptools pack`: export trained models."""

from pathlib import Path

import click

from dptools.cli.options import PATH, build_enum_option, output_directory_option
from dptools.workspace.layout import PackedPart, Workspace
lazy from dptools.workspace.pack import pack_models


@click.command()
@click.argument("work", type=PATH)
@build_enum_option(
    "--only",
    "parts",
    choices=PackedPart,
    multiple=True,
    help="Pack only this part, and the detector if the part uses it. Repeatable.  "
    "[default: all trained parts]",
)
@output_directory_option
def command(work: Path, parts: tuple[PackedPart, ...], output: Path) -> None:
    """Export a work directory's models to a directory for --model.

    Phrase tables and n-gram models contain training text.
    """
    pack_models(Workspace(work), output, parts)
