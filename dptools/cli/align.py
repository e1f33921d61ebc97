"""dp-align: train a word aligner, or apply a stored one."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import click

from dptools.alignment.config import (
    DEFAULT_SYMMETRIZATION,
    AlignerType,
    AlignmentConfig,
    Symmetrization,
)
from dptools.cli.options import INPUT_FILE, PATH, build_enum_option
from dptools.cli.output import open_output
lazy from dptools.alignment.external import run_external_aligner, run_fast_align
lazy from dptools.alignment.model import FORMAT, Aligner
lazy from dptools.alignment.symmetrize import symmetrize_links
lazy from dptools.alignment.train import train_aligner
lazy from dptools.arrays.ragged import Ragged
lazy from dptools.formats.pharaoh import write_links
lazy from dptools.formats.tokens import read_corpus_pair
lazy from dptools.workspace.layout import Workspace


@click.command(context_settings={"show_default": True})
@click.argument("source", type=INPUT_FILE)
@click.argument("target", type=INPUT_FILE)
@build_enum_option("--symmetrize", "method", choices=Symmetrization, default=DEFAULT_SYMMETRIZATION)
@build_enum_option("--aligner", choices=AlignerType, default=AlignmentConfig.aligner)
@click.option("--iterations", type=click.IntRange(2), default=AlignmentConfig.iterations)
@click.option(
    "--save",
    "output_directory",
    type=PATH,
    help="Write the model and each direction's links to this directory.",
)
@click.option(
    "--model",
    "model_directory",
    type=PATH,
    help="Skip training, and use this model directory or work directory.",
)
@click.option(
    "--command",
    "external_command",
    help="Align with this shell command, which reads {source} and {target}, and prints "
    "links or writes {forward} and {reverse}.",
)
@click.option("--no-links", is_flag=True, help="With --save, do not print the links.")
def command(
    source: str,
    target: str,
    method: Symmetrization,
    aligner: AlignerType,
    iterations: int,
    output_directory: Path | None,
    model_directory: Path | None,
    external_command: str | None,
    no_links: bool,
) -> None:
    """Align the tokens of SOURCE and TARGET, and print the links in Pharaoh format."""
    if model_directory and (output_directory or external_command):
        raise click.UsageError(
            "--model cannot be combined with --save or --command, which train a model."
        )
    if output_directory:
        FORMAT.check_destination(output_directory)
    config = AlignmentConfig(aligner=aligner, iterations=iterations)
    corpora = read_corpus_pair(source, target)
    model: Aligner | None
    if external_command:
        # The command provides no model for new text, so --save also trains a built-in aligner.
        links = run_external_aligner(external_command, *corpora)
        builtin_config = (
            AlignmentConfig(iterations=iterations) if aligner == AlignerType.FAST_ALIGN else config
        )
        model = train_aligner(*corpora, builtin_config) if output_directory else None
    elif model_directory:
        aligner_directory = Workspace(model_directory).aligner_directory
        model = Aligner.load(aligner_directory if aligner_directory.is_dir() else model_directory)
    elif aligner == AlignerType.FAST_ALIGN:
        model, links = run_fast_align(*corpora, config, keep_model=bool(output_directory))
    else:
        model = train_aligner(*corpora, config)

    def iterate_link_blocks() -> Iterable[Sequence[Ragged]]:
        # Decode with the model as stored, so that it reproduces these links after loading.
        return model.align_blocks(*corpora) if model and not external_command else [links]

    if model and output_directory:
        model.save(output_directory, iterate_link_blocks())
    if not no_links:
        with open_output(None) as stream:
            for forward, reverse in iterate_link_blocks():
                write_links(symmetrize_links(forward, reverse, method), stream)
