"""dp-lm: estimate, import and query n-gram language models."""

from itertools import chain
from pathlib import Path

import click

from dptools.cli.options import INPUT_FILE, PATH, input_argument, output_directory_option
from dptools.cli.output import open_output, write_batches
from dptools.formats.lines import STDIN, read_derived_batches
from dptools.lm.config import MAX_ORDER, MIN_ORDER, LanguageModelConfig
lazy from dptools.formats.tokens import TokenizedCorpus
lazy from dptools.lm.arpa_writer import write_arpa
lazy from dptools.lm.estimate import estimate_model, read_training_text
lazy from dptools.lm.store import FORMAT, import_lm, load_lm, save_lm, train_external_lm


@click.group()
def command() -> None:
    """Estimate and query n-gram language models of tokenized text."""


@command.command("train")
@click.argument("files", type=INPUT_FILE, nargs=-1)
@click.option(
    "--order",
    type=click.IntRange(MIN_ORDER, MAX_ORDER),
    default=LanguageModelConfig.order,
    show_default=True,
)
@click.option(
    "-o", "--output", type=PATH, help="Write a model directory with both ARPA and KenLM files."
)
@click.option(
    "--command",
    "external_command",
    help="With -o: estimate with this shell command, which reads tokens and prints ARPA.",
)
def train_model(
    files: tuple[str, ...], order: int, output: Path | None, external_command: str | None
) -> None:
    """Estimate a modified Kneser-Ney model, and print it as ARPA."""
    if output:
        FORMAT.check_destination(output)
    batches = chain.from_iterable(map(read_derived_batches, files or [STDIN]))
    if external_command:
        if not output:
            raise click.UsageError("--command requires -o, the output directory.")
        train_external_lm(external_command, batches, output)
        return
    model = estimate_model(read_training_text(batches), order)
    if output:
        save_lm(model, output, LanguageModelConfig(order))
    else:
        with open_output(None) as stream:
            write_arpa(model, stream)


@command.command("adopt")
@click.argument("model", type=PATH)
@output_directory_option
def import_model(model: Path, output: Path) -> None:
    """Validate an ARPA or KenLM file, and copy it into a model directory."""
    import_lm(model, output)


@command.command("score")
@click.argument("model", type=PATH)
@input_argument
def print_scores(model: Path, file: str) -> None:
    """Print each line's log10 probability. MODEL is a directory, or an ARPA or KenLM file."""
    lm = load_lm(model)
    scores = (
        lm.score_lines(TokenizedCorpus.from_lines(lines)) for lines in read_derived_batches(file)
    )
    write_batches(([f"{value:.4f}" for value in batch] for batch in scores), None)


@command.command("perplexity")
@click.argument("model", type=PATH)
@input_argument
def print_perplexity(model: Path, file: str) -> None:
    """Print the perplexity of the non-empty lines, including unknown words."""
    click.echo(f"{load_lm(model).compute_perplexity(TokenizedCorpus.read(file)):.4f}")
