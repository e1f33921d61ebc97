"""`dp-eval`: the group of evaluation commands."""

import click

from dptools.cli.eval import crc, model_free, pronoun_translation


@click.group(commands=[*model_free.COMMANDS, *pronoun_translation.COMMANDS, *crc.COMMANDS])
def command() -> None:
    """Score any system's output.

    Each metric takes the reference or gold file first, then one or more system outputs. Each score
    has a confidence interval and a signature, and each later system is tested against the first by
    paired bootstrap.
    """
