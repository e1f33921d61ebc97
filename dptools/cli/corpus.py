"""The dp-corpus command: ingest or download a corpus."""

from pathlib import Path

import click

from dptools.cli.options import PATH, build_enum_option, encoding_option
from dptools.cli.output import write_batches
from dptools.datasets.splits import HELD_OUT_SPLITS, Split
lazy from dptools.datasets.ingest import (
    FORMAT,
    copy_corpus,
    find_corpus_files,
    list_reference_files,
)
lazy from dptools.datasets.tvsub import download_tvsub
lazy from dptools.formats.lines import read_lines


@click.group()
def command() -> None:
    """Ingest a corpus into a work directory."""


@command.command("copy")
@click.argument("prefix", type=PATH)
@click.argument("output_directory", metavar="DIRECTORY", type=PATH)
@build_enum_option(
    "--aside",
    "held_out_splits",
    choices=HELD_OUT_SPLITS,
    multiple=True,
    help="Hold out whole documents for this split. May be repeated.",
)
@build_enum_option(
    "--part",
    "split",
    choices=Split,
    help="The split to copy. Only train loses the pairs that fail the corpus checks.  "
    "[default: train; without --aside, dev or test if that is the name of DIRECTORY]",
)
@encoding_option
def ingest_corpus(
    prefix: Path,
    output_directory: Path,
    held_out_splits: tuple[Split, ...],
    split: Split | None,
    encoding: str | None,
) -> None:
    """Validate PREFIX.zh and PREFIX.en, with any gold labels and references, and copy them."""
    if split is None:
        is_evaluation_set = not held_out_splits and output_directory.name in HELD_OUT_SPLITS
        split = Split(output_directory.name) if is_evaluation_set else Split.TRAIN
    if held_out_splits and split not in (Split.TRAIN, *held_out_splits):
        raise click.UsageError(f"--part {split} requires --aside {split}.")
    copy_corpus(
        find_corpus_files(prefix), output_directory, encoding, sorted(set(held_out_splits)), split
    )


@command.command("tvsub")
@click.argument("directory", type=PATH)
@click.option(
    "--repository",
    default="https://github.com/longyuewangdcu/tvsub.git",
    show_default=True,
    help="The git URL or path to clone.",
)
def fetch_tvsub(directory: Path, repository: str) -> None:
    """Download the tvsub corpus, and write the prefixes DIRECTORY/train, dev and test."""
    download_tvsub(repository, directory)


@command.command("references")
@click.argument("directory", type=PATH)
def print_references(directory: Path) -> None:
    """Print the concatenated reference files of an ingested corpus."""
    FORMAT.open(directory)
    write_batches(map(read_lines, list_reference_files(directory)), None)
