"""The dp-table command: split a QA table into train, dev and test."""

from pathlib import Path

import click

from dptools.cli.options import (
    INPUT_FILE,
    EnumChoice,
    build_columns_option,
    encoding_option,
    output_directory_option,
    quoting_option,
)
from dptools.datasets.qa_table import QaRole, QaSplitConfig, split_table
from dptools.formats.quoting import Quoting


@click.command(context_settings={"show_default": True})
@click.argument("file", type=INPUT_FILE)
@click.argument("source", type=EnumChoice(QaRole))
@click.argument("target", type=EnumChoice(QaRole))
@build_columns_option(tuple(QaRole), "question=title description=3")
@click.option("--max-characters", type=click.IntRange(1), default=QaSplitConfig.max_characters)
@click.option("--seed", type=click.IntRange(0), default=QaSplitConfig.seed)
@quoting_option
@encoding_option
@output_directory_option
def command(
    file: str,
    source: QaRole,
    target: QaRole,
    columns: dict[str, str],
    max_characters: int,
    seed: int,
    quoting: Quoting | None,
    encoding: str | None,
    output: Path,
) -> None:
    """Split two columns of a CSV, xlsx or JSON file into deduplicated train, dev and test."""
    config = QaSplitConfig(seed, max_characters)
    split_table(file, encoding, (source, target), columns, config, output, quoting)
