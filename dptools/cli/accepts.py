"""`dptools accepts`: validate a Make setting with the option that receives it."""

import click

from dptools.errors import UserError
lazy from dptools.cli.main import dptools


@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("setting", metavar="NAME")
@click.argument("arguments", nargs=-1, required=True, metavar="COMMAND... OPTION")
@click.argument("value")
def command(setting: str, arguments: tuple[str, ...], value: str) -> None:
    """Fail unless OPTION of COMMAND accepts VALUE.

    The Makefile validates its setting NAME with this.
    """
    context = click.get_current_context()
    subcommand: click.Command | None = dptools
    for name in arguments[:-1]:
        subcommand = (
            subcommand.get_command(context, name) if isinstance(subcommand, click.Group) else None
        )
    options = [
        option for option in getattr(subcommand, "params", []) if arguments[-1] in option.opts
    ]
    if not options:
        raise click.UsageError(f"dptools has no option {' '.join(arguments)}.")
    try:
        options[0].process_value(context, [value] if options[0].multiple else value)
    except click.BadParameter as error:
        raise UserError(f"{setting}={value}: {error.message}") from None
