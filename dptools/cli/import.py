"""The dp-import command: convert other formats to a line-parallel corpus."""

from pathlib import Path

import click

from dptools.cli.options import (
    INPUT_FILE,
    PATH,
    build_columns_option,
    build_enum_option,
    encoding_option,
    quoting_option,
)
from dptools.datasets.importers.config import COLUMN_ROLES, ImportFormat
from dptools.errors import UserError
from dptools.formats.lines import STDIN
from dptools.formats.quoting import Quoting
from dptools.text.languages import SOURCE, TARGET
lazy from dptools.datasets.importers.pairing import pair_inputs
lazy from dptools.datasets.importers.readers import read_file
lazy from dptools.datasets.importers.writer import write_corpus


@click.command()
@click.argument("files", type=INPUT_FILE, nargs=-1)
@click.option(
    "-o", "--output", type=PATH, required=True, metavar="PREFIX", help="Write PREFIX.zh and .en."
)
@build_enum_option("--format", "format_", choices=ImportFormat, help="[default: detected]")
@build_columns_option(COLUMN_ROLES, f"{SOURCE}=2 {TARGET}=english document=film")
@click.option(
    "--separate", is_flag=True, help="Make each pair its own document, for unrelated sentences."
)
@click.option("--overwrite", is_flag=True, help="Replace an existing corpus at PREFIX.")
@quoting_option
@encoding_option
def command(
    files: tuple[str, ...],
    output: Path,
    format_: ImportFormat | None,
    columns: dict[str, str],
    separate: bool,
    overwrite: bool,
    quoting: Quoting | None,
    encoding: str | None,
) -> None:
    """Convert CSV, xlsx, JSON, ||| files, TMX, SGML, XML, labeled text or subtitles to a corpus.

    Monolingual files are paired in order. Several English files for one Chinese file are
    its references.
    """
    if output.is_dir():
        raise UserError(
            f"{output} is a directory. --output takes a prefix, such as {output / 'train'}."
        )
    inputs = [
        parsed
        for file in files or [STDIN]
        for parsed in read_file(file, encoding, format_, columns, quoting)
    ]
    write_corpus(pair_inputs(inputs), output, separate, overwrite)
