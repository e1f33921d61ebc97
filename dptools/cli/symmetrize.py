"""dp-symmetrize: merge forward and reverse links."""

from pathlib import Path

import click

from dptools.alignment.config import DEFAULT_SYMMETRIZATION, Symmetrization
from dptools.cli.options import INPUT_FILE, build_enum_option, output_option
from dptools.cli.output import open_output
from dptools.formats.lines import require_equal_lengths
lazy from dptools.alignment.symmetrize import symmetrize_links
lazy from dptools.formats.pharaoh import read_corpus_links, read_links, write_links
lazy from dptools.formats.tokens import read_corpus_pair


@click.command()
@click.argument("forward", type=INPUT_FILE)
@click.argument("reverse", type=INPUT_FILE, required=False)
@build_enum_option(
    "--method", choices=Symmetrization, default=DEFAULT_SYMMETRIZATION, show_default=True
)
@click.option(
    "--tokens",
    type=INPUT_FILE,
    nargs=2,
    help="Check the link indices against these source and target token files.",
)
@output_option
def command(
    forward: str,
    reverse: str | None,
    method: Symmetrization,
    tokens: tuple[str, str] | None,
    output: Path | None,
) -> None:
    """Symmetrize the FORWARD and REVERSE links of any aligner.

    Both files put the source position first. A single file is only validated and sorted.
    """
    paths = [forward, reverse] if reverse else [forward]
    corpora = read_corpus_pair(*tokens) if tokens else None
    links = [read_corpus_links(path, *corpora) if corpora else read_links(path) for path in paths]
    require_equal_lengths(
        [(path, file_links.row_count) for path, file_links in zip(paths, links, strict=True)]
    )
    with open_output(output) as stream:
        write_links(symmetrize_links(links[0], links[-1], method), stream)
