"""The dp-truecase command: train or apply a truecasing model."""

from pathlib import Path

import click

from dptools.cli.options import INPUT_FILE, input_argument, output_option
from dptools.cli.output import write_batches
from dptools.formats.lines import read_derived_batches
lazy from dptools.formats.tokens import TokenizedCorpus
lazy from dptools.text.truecase import Truecaser, train_truecaser


@click.group()
def command() -> None:
    """Train or apply a truecasing model for English tokens."""


@command.command("learn")
@input_argument
@output_option
def train_model(file: str, output: Path | None) -> None:
    """Train a model in Moses's format on tokens."""
    write_batches([list(train_truecaser(TokenizedCorpus.read(file)))], output)


@command.command("apply")
@click.argument("model", type=INPUT_FILE)
@input_argument
@output_option
def apply_model(model: str, file: str, output: Path | None) -> None:
    """Truecase tokens with MODEL."""
    truecaser = Truecaser(model)
    write_batches(
        (
            truecaser.truecase_corpus(TokenizedCorpus.from_lines(lines)).to_lines()
            for lines in read_derived_batches(file)
        ),
        output,
    )
