"""Options common to the `dp-neural` subcommands."""

from typing import Any

import click

from dptools.errors import UserError
from dptools.seq2seq.overrides import parse_overrides, validate_overrides


def _parse_set_option(
    _context: click.Context, _option: click.Option, values: tuple[str, ...]
) -> dict[str, Any]:
    """Parse the values of `--set`, each of which may hold several space-separated assignments."""
    try:
        overrides = parse_overrides(assignment for value in values for assignment in value.split())
        validate_overrides(overrides)
    except UserError as error:
        raise click.BadParameter(str(error)) from None
    return overrides


set_option = click.option(
    "--set",
    "overrides",
    metavar="NAME=VALUE",
    multiple=True,
    callback=_parse_set_option,
    help="Override settings. May be repeated.",
)
