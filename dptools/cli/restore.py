"""`dptools restore`: restore dropped pronouns without a translation."""

from functools import partial
from itertools import chain
from pathlib import Path

import click

from dptools.api import Model
from dptools.cli.documents import InputDocument, format_option, write_subtitles
from dptools.cli.options import (
    PATH,
    add_device_options,
    detector_option,
    encoding_option,
    input_argument,
    model_option,
    output_option,
    style_option,
    threshold_option,
)
from dptools.cli.output import write_batches
from dptools.nn.config import DeviceConfig
from dptools.text.marks import MarkStyle, render_line
lazy from dptools.inference.subtitles import SubtitleDocument
lazy from dptools.runtime.progress import track_lines


@click.command()
@input_argument
@model_option
@detector_option
@click.option("--lm", type=PATH, help="The language model that --detector was trained with.")
@click.option(
    "--texts",
    "split_sentences",
    is_flag=True,
    help="Treat each line as a document, and split it into sentences.",
)
@style_option
@threshold_option
@format_option
@add_device_options
@encoding_option
@output_option
def command(
    file: str,
    model: Path,
    detector: Path | None,
    lm: Path | None,
    split_sentences: bool,
    style: MarkStyle,
    threshold: float | None,
    input_format: str | None,
    device_config: DeviceConfig,
    encoding: str | None,
    output: Path | None,
) -> None:
    """Restore the dropped pronouns in raw Chinese text or subtitles."""
    restore_batches = partial(
        Model(model, detector, lm, device_config).restore_batches,
        threshold=threshold,
        alternatives=style == MarkStyle.JSONL,
        split_sentences=split_sentences,
    )
    # Load the model now, so that its errors are reported before reading blocks on a pipe.
    restore_batches([])
    document = InputDocument(file, encoding, input_format)
    if not document.subtitles:
        restored = restore_batches(track_lines(document.batches, "restoring"))
        write_batches(([render_line(*line, style) for line in lines] for lines in restored), output)
        return

    if style == MarkStyle.JSONL:
        raise click.UsageError(
            "--style jsonl is not supported for subtitles. Use marks, plain or placeholder."
        )
    subtitle_document = SubtitleDocument(document.subtitles)
    marked_lines = list(chain.from_iterable(restore_batches([subtitle_document.lines])))
    write_subtitles(
        document.subtitles, subtitle_document.render_restored(marked_lines, style), output
    )
