"""`dptools translate`: translate raw text or subtitles."""

from collections.abc import Iterable, Iterator
from itertools import chain, tee
from pathlib import Path

import click

from dptools.api import Model
from dptools.cli.documents import InputDocument, format_option, write_subtitles
from dptools.cli.options import (
    add_device_options,
    build_enum_option,
    decoder_option,
    detector_option,
    encoding_option,
    input_argument,
    model_option,
    output_option,
    variant_option,
)
from dptools.cli.output import write_batches
from dptools.inference.translator import PronounMode, TranslationEngine
from dptools.nn.config import DeviceConfig
from dptools.workspace.layout import PhraseBasedSystem
lazy from dptools.inference.subtitles import SubtitleDocument
lazy from dptools.runtime.progress import track_lines


@click.command(context_settings={"show_default": True})
@input_argument
@model_option
@build_enum_option("--engine", choices=TranslationEngine, default=TranslationEngine.SMT)
@build_enum_option(
    "--pronouns",
    "pronoun_mode",
    choices=PronounMode,
    help="Restore dropped pronouns first, omit them, or read them from marks in the input.  "
    "[default: restore, if the model can use them]",
)
@build_enum_option(
    "--system",
    choices=PhraseBasedSystem,
    help="The phrase-based system.  [default: selected by --pronouns]",
)
@decoder_option
@variant_option
@detector_option
@click.option(
    "--both",
    "bilingual",
    is_flag=True,
    help="Keep the Chinese: above the English in subtitles, and before a tab in text.",
)
@format_option
@add_device_options
@encoding_option
@output_option
def command(
    file: str,
    model: Path,
    engine: TranslationEngine,
    pronoun_mode: PronounMode | None,
    system: PhraseBasedSystem | None,
    decoder: str | None,
    variant: str | None,
    detector: Path | None,
    bilingual: bool,
    input_format: str | None,
    device_config: DeviceConfig,
    encoding: str | None,
    output: Path | None,
) -> None:
    """Translate raw Chinese text into English, line by line, or subtitles cue by cue."""
    if (system or decoder) if engine == TranslationEngine.NEURAL else variant:
        raise click.UsageError("--variant is for --engine neural; --system and --decoder for smt.")
    loaded_model = Model(model, detector, device_config=device_config)

    def translate_batches(batches: Iterable[list[str]]) -> Iterator[list[str]]:
        output_batches = loaded_model.translate_batches(
            batches, pronoun_mode, engine, system or variant, decoder
        )
        return track_lines(output_batches, "translating")

    # Load the models now, so that their errors are reported before reading blocks on a pipe.
    translate_batches([])
    document = InputDocument(file, encoding, input_format)
    if document.subtitles:
        subtitle_document = SubtitleDocument(document.subtitles)
        translations = list(chain.from_iterable(translate_batches([subtitle_document.lines])))
        write_subtitles(
            document.subtitles, subtitle_document.render_translated(translations, bilingual), output
        )
    elif bilingual:
        batches, source_batches = tee(document.batches)
        source_lines = chain.from_iterable(source_batches)
        pairs = (
            [_join_columns(next(source_lines), line) for line in lines]
            for lines in translate_batches(batches)
        )
        write_batches(pairs, output)
    else:
        write_batches(translate_batches(document.batches), output)


def _join_columns(*columns: str) -> str:
    """Join `columns` with tabs, and replace each tab inside a column by a space."""
    return "\t".join(column.replace("\t", " ") for column in columns)
