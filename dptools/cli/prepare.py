"""The dp-prepare command: tokenize raw text."""

import os
from pathlib import Path

import click

from dptools.cli.options import encoding_option, input_argument, output_option
from dptools.cli.output import write_batches
from dptools.formats.lines import STDIN, read_batches
from dptools.text.languages import SOURCE, TARGET, get_source_script_pattern
lazy from dptools.runtime.progress import track_lines
lazy from dptools.runtime.threads import get_thread_count
lazy from dptools.text.tokenization import tokenize_batches


@click.command()
@input_argument
@click.option("--lang", "language", type=click.Choice([SOURCE, TARGET]), required=True)
@encoding_option
@output_option
def command(file: str, language: str, encoding: str | None, output: Path | None) -> None:
    """Tokenize raw text, line by line.

    Chinese pronouns become separate tokens, and marks are preserved. English keeps its case until
    dp-truecase.
    """
    # A process on a pipe may block until it gets each result, so only regular files are read ahead.
    is_regular_file = os.path.isfile(0 if file == STDIN else file)  # noqa: PTH113
    raw_batches = read_batches(
        file, encoding, script=get_source_script_pattern() if language == SOURCE else None
    )
    batches = tokenize_batches(language, raw_batches, get_thread_count() if is_regular_file else 1)
    write_batches(track_lines(batches, "tokenizing"), output)
