"""dp-relink: correct the links of marks."""

from pathlib import Path

import click

from dptools.cli.options import INPUT_FILE, output_option
from dptools.cli.output import open_output
lazy from dptools.annotation.relink import relink_marks, remap_links
lazy from dptools.formats.lines import get_display_name, require_equal_lengths
lazy from dptools.formats.pharaoh import read_corpus_links, write_links
lazy from dptools.formats.tokens import TokenizedCorpus, read_corpus_pair
lazy from dptools.text.insertions import compute_placeholder_mask


@click.command()
@click.argument("marked", type=INPUT_FILE)
@click.argument("target", type=INPUT_FILE)
@click.argument("links", type=INPUT_FILE)
@click.option(
    "--source", type=INPUT_FILE, help="The tokens before annotation, if LINKS index them."
)
@output_option
def command(marked: str, target: str, links: str, source: str | None, output: Path | None) -> None:
    """Link each mark exclusively to its English pronoun.

    MARKED and TARGET are token files. LINKS, from any aligner, index --source if it is set, and
    otherwise MARKED after dp-unmark. The output indexes MARKED after dp-unmark.
    """
    marked_corpus, target_corpus = read_corpus_pair(marked, target)
    marked_corpus = TokenizedCorpus(
        marked_corpus.lines.remove_values(compute_placeholder_mask(marked_corpus)),
        marked_corpus.vocabulary,
    )
    if source:
        source_corpus = TokenizedCorpus.read(source)
        require_equal_lengths([(source, len(source_corpus)), (marked, len(marked_corpus))])
        input_links = remap_links(
            source_corpus,
            marked_corpus,
            read_corpus_links(links, source_corpus, target_corpus),
            get_display_name(marked),
        )
    else:
        input_links = read_corpus_links(links, marked_corpus, target_corpus)
    output_links = relink_marks(marked_corpus, target_corpus, input_links)
    with open_output(output) as stream:
        write_links(output_links, stream)
