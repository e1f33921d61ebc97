"""`dptools annotate`: project dropped pronouns from a translation."""

from pathlib import Path

import click

from dptools.api import Model
from dptools.cli.options import (
    INPUT_FILE,
    PATH,
    add_device_options,
    encoding_option,
    output_option,
    style_option,
)
from dptools.cli.output import open_output, write_batches
from dptools.formats.lines import read_parallel
from dptools.nn.config import DeviceConfig
from dptools.text.languages import get_source_script_pattern
from dptools.text.marks import MarkStyle
lazy from dptools.annotation.config import AnnotationConfig, AnnotationMethod
lazy from dptools.annotation.model import AnnotationModel
lazy from dptools.formats.pharaoh import read_corpus_links
lazy from dptools.formats.tokens import read_corpus_pair
lazy from dptools.lm.query import LanguageModel
lazy from dptools.lm.store import load_lm
lazy from dptools.text.insertions import Insertions, convert_marks_to_words, insert_marks


@click.command()
@click.argument("source", type=INPUT_FILE)
@click.argument("target", type=INPUT_FILE)
@click.option("--model", type=PATH, help="A trained work directory. The files are then raw text.")
@click.option(
    "--links", type=INPUT_FILE, help="For token files: their links, preferably the intersection."
)
@click.option("--placer", type=PATH, help="For token files: a model directory from dp-placer.")
@click.option(
    "--lm", type=PATH, help="For token files and the n-gram method: a Chinese language model."
)
@style_option
@add_device_options
@encoding_option
@output_option
def command(
    source: str,
    target: str,
    model: Path | None,
    links: str | None,
    placer: Path | None,
    lm: Path | None,
    style: MarkStyle,
    device_config: DeviceConfig,
    encoding: str | None,
    output: Path | None,
) -> None:
    """Mark in SOURCE the pronouns that only its translation TARGET has."""
    if model and not (links or placer or lm):
        pairs = read_parallel([source, target], encoding, script=get_source_script_pattern())
        batches = Model(model, device_config=device_config).annotate_batches(
            pairs, (source, target)
        )
        write_batches((batch.render_lines(style) for batch in batches), output)
    elif links and (placer or lm) and not model and style == MarkStyle.MARKS:
        with open_output(output) as stream:
            stream.write(_annotate_tokens(source, target, links, placer, lm, device_config))
    else:
        raise click.UsageError(
            "Pass either --model, for raw text, or --links with --placer or --lm and without "
            "--style, for token files."
        )


def _annotate_tokens(
    source: str,
    target: str,
    links: str,
    placer: Path | None,
    lm: Path | None,
    device_config: DeviceConfig,
) -> bytes:
    """Return the tokens of `source` with marks. Without `placer`, use the n-gram method."""

    def load_required_lm() -> LanguageModel:
        if not lm:
            raise click.UsageError(f"{placer} uses the n-gram method, which requires --lm.")
        return load_lm(lm)

    tokens, translations = read_corpus_pair(source, target)
    corpus = (
        convert_marks_to_words(tokens),
        translations,
        read_corpus_links(links, tokens, translations),
    )
    if placer:
        model = AnnotationModel.load(placer, device_config)
    else:
        model = AnnotationModel.train(*corpus, AnnotationConfig(method=AnnotationMethod.NGRAM))
    blocks = model.annotate(*corpus, load_required_lm)
    return insert_marks(
        tokens, Insertions.concatenate([block.insertions for block in blocks])
    ).encode()
