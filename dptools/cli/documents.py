"""Input and output for the commands that accept either subtitles or lines of text."""

from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

import click

from dptools.cli.options import EnumChoice
from dptools.cli.output import write_batches
from dptools.errors import UserError
from dptools.formats.document_types import (
    detect_document_type_by_content,
    detect_document_type_by_name,
)
from dptools.formats.lines import get_display_name, read_batches
from dptools.formats.subtitles import (
    SubtitleFile,
    SubtitleFormat,
    detect_format_by_content,
    detect_format_by_name,
)
from dptools.text.languages import get_source_script_pattern

_TEXT_FORMAT = "text"
format_option = click.option(
    "--format",
    "input_format",
    type=EnumChoice([_TEXT_FORMAT, *SubtitleFormat]),
    help="The input format: lines of text, or a subtitle format.  [default: detected]",
)


def _reject_document_type(file: str, document_type: str | None) -> None:
    if document_type:
        raise UserError(
            f"{get_display_name(file)} is {document_type}, which processing line by line would "
            "corrupt. Convert it to SRT, ASS, WebVTT or plain text, or specify --format text."
        )


class InputDocument:
    """An input file, as `subtitles` if it has a subtitle format, or else as `batches` of lines."""

    def __init__(self, file: str, encoding: str | None, input_format: str | None) -> None:
        batches = read_batches(file, encoding, script=get_source_script_pattern())
        is_file = Path(file).is_file()
        try:
            # An unterminated last line is a batch of its own, but a second read could block a pipe.
            first_batch = list(chain.from_iterable(islice(batches, 2 if is_file else 1)))
        except UserError:
            # A minified document exceeds the line limit before its content can be examined.
            if not input_format and is_file:
                _reject_document_type(file, detect_document_type_by_name(file))
            raise
        self.batches: Iterator[list[str]] = chain(filter(None, [first_batch]), batches)
        input_format = input_format or detect_format_by_content(first_batch)
        if not input_format:
            _reject_document_type(
                file,
                detect_document_type_by_content(first_batch) or detect_document_type_by_name(file),
            )
            input_format = detect_format_by_name(file) or _TEXT_FORMAT
        self.subtitles = (
            None
            if input_format == _TEXT_FORMAT
            else SubtitleFile.parse(self.batches, input_format, file)
        )


def write_subtitles(subtitles: SubtitleFile, texts: list[str], output: Path | None) -> None:
    """Write `subtitles` with new cue `texts`, in the format of the suffix of `output`, if any."""
    if document_type := detect_document_type_by_name(output or ""):
        raise UserError(f"{output}: cannot write {document_type}. Use .srt, .ass or .vtt.")
    write_batches([subtitles.render_lines(texts, detect_format_by_name(output or ""))], output)
