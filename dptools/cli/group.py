"""A command group that imports only the subcommand that is run."""

import importlib
import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import click

from dptools.cli.path_checks import add_path_checks


class LazyGroup(click.Group):
    """A group whose subcommands are the modules `names` of `package`. Each defines `command`.

    `help_sections` maps each heading of --help to the names under it. A subcommand that is in no
    section is hidden. By default, one section lists all of them.
    """

    def __init__(
        self,
        package: str,
        names: Sequence[str],
        help_sections: Mapping[str, Sequence[str]] | None = None,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self._package, self._names = package, names
        self._help_sections = help_sections or {"Commands": names}

    def list_commands(self, ctx: click.Context) -> list[str]:
        """Return the names of the subcommands that are not hidden."""
        return [name for names in self._help_sections.values() for name in names]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        """Return a subcommand, even a hidden one, or None if it does not exist."""
        return self.load_command(cmd_name) if cmd_name in self._names else None

    def load_command(self, name: str) -> click.Command:
        """Import the module of the subcommand `name`, and return its command with path checks."""
        module = importlib.import_module(f"{self._package}.{name.replace('-', '_')}")
        return add_path_checks(module.command)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """List the subcommands by section, wrapping their summaries where click would truncate."""
        # Padding gives the summaries of all sections the same indentation.
        name_width = max(map(len, self.list_commands(ctx)))
        for heading, names in self._help_sections.items():
            rows = [
                (name.ljust(name_width), _get_summary(self.load_command(name))) for name in names
            ]
            with formatter.section(heading):
                formatter.write_dl(rows)


def _get_summary(command: click.Command) -> str:
    """Return the first paragraph of a command's help, on one line."""
    return " ".join(inspect.cleandoc(command.help or "").partition("\n\n")[0].split())
