"""Print docs/reference.md: every command, Make variable and neural setting."""

from collections.abc import Iterator
from dataclasses import asdict
from importlib import resources

import click

from dptools.cli.main import COMMANDS, dptools
from dptools.seq2seq.config import UNLIMITED
from dptools.seq2seq.presets import PRESETS, Preset, build_preset_config
from dptools.storage.stored_names import SEQ2SEQ_SETTINGS


def format_command(command: click.Command, name: str, depth: int) -> Iterator[str]:
    """Yield the section of `command`, then those of its subcommands."""
    context = click.Context(command, info_name=name, terminal_width=110, show_default=True)
    yield f"{'#' * depth} {name}\n\n```text\n{command.get_help(context)}\n```"
    if isinstance(command, click.Group):
        for subcommand_name in command.list_commands(context):
            if subcommand := command.get_command(context, subcommand_name):
                yield from format_command(subcommand, f"{name} {subcommand_name}", depth + 1)


def format_value(value: object) -> str:
    """Format a setting's value as `--set` takes it."""
    return "unlimited" if value == UNLIMITED else str(value).lower()


def format_settings() -> str:
    """Return a Markdown table with a row for each setting and a column for each preset."""
    rows = [["Setting", *(f"`{preset}`" for preset in PRESETS)], ["---"] * (1 + len(PRESETS))]
    configs = [
        asdict(build_preset_config(preset, preset == Preset.RECURRENT)) for preset in PRESETS
    ]
    for name in configs[0]:
        values = (format_value(config[name]) for config in configs)
        rows.append([f"`{SEQ2SEQ_SETTINGS.encode_name(name)}`", *values])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def format_reference() -> Iterator[str]:
    """Yield the blocks of the page."""
    make_help = resources.files("dptools.pipelines").joinpath("help.txt").read_text("utf-8")
    yield "# Reference\n\n`make reference` generates this page from the code."
    yield f"## Make targets and variables\n\n```text\n{make_help}```"
    yield "## Neural settings"
    yield "`NEURAL_SET`, `QA_SET` and `--set` take these names. [Neural](neural.md) explains them."
    yield "The column `recurrent` is for summarization and question answering."
    yield format_settings()
    yield "## Commands\n\nEach `dp-NAME` is also `dptools NAME`."
    for name in COMMANDS:
        yield from format_command(dptools.load_command(name), f"dp-{name}", 3)


if __name__ == "__main__":
    print(*format_reference(), sep="\n\n")
