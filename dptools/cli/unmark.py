"""The dp-unmark command: convert marks to plain words."""

from pathlib import Path

import click

from dptools.cli.options import input_argument, output_option
from dptools.cli.output import write_batches
from dptools.formats.lines import read_derived_batches
from dptools.text.marks import MARK_SYNTAX, MarkStyle, render_line
lazy from dptools.formats.tokens import TokenizedCorpus
lazy from dptools.text.insertions import convert_marks_to_words


@click.command()
@input_argument
@click.option("--raw", is_flag=True, help="The input is raw text, not tokens.")
@output_option
def command(file: str, raw: bool, output: Path | None) -> None:
    """Convert marks to plain words, for programs that do not support marks."""
    write_batches(
        map(_unmark_raw_lines if raw else _unmark_tokenized_lines, read_derived_batches(file)),
        output,
    )


def _unmark_raw_lines(lines: list[str]) -> list[str]:
    return [render_line(*MARK_SYNTAX.split(line), MarkStyle.PLAIN) for line in lines]


def _unmark_tokenized_lines(lines: list[str]) -> list[str]:
    return convert_marks_to_words(
        TokenizedCorpus.from_lines(lines), keep_placeholders=False
    ).to_lines()
