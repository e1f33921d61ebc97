"""The `dp-neural` command group."""

import click

from dptools.cli.group import LazyGroup


# Each subcommand has its own module: on Python 3.12 every import is eager, and `train` must not
# import the text processing libraries that `prepare` and `run` depend on.
@click.group(
    cls=LazyGroup,
    package=__name__,
    names=("prepare", "train", "run"),
    context_settings={"show_default": True},
)
def command() -> None:
    """Train and run the document model of Tan et al. 2021, on raw text with marks."""
