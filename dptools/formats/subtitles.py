"""Lossless parsing and rewriting of SRT, ASS and WebVTT files.

pysubs2 is not used to parse or convert cue text: it drops WebVTT cue settings, every cue with a
drawing, and text that resembles a tag, and it does not escape text.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import NamedTuple

lazy from pysubs2 import SSAFile
lazy from pysubs2.time import ms_to_times

from dptools.errors import UserError
from dptools.formats.cues import SubtitleFormat, convert_cue_tokens, tokenize_cue
from dptools.formats.lines import InputPath, get_display_name, split_carriage_return_lines

MAX_LINES = 1_000_000
_SUFFIXES = {
    ".srt": SubtitleFormat.SRT,
    ".ass": SubtitleFormat.ASS,
    ".ssa": SubtitleFormat.ASS,
    ".vtt": SubtitleFormat.VTT,
}
_TIME = r"(?:([0-9]{1,4}):)?([0-9]{1,2}):([0-9]{1,2})(?:[,.]([0-9]{1,3}))?"
_TIMING = re.compile(rf"\s*({_TIME})\s*-->\s*({_TIME})(?:\s.*)?")
_PRECISE_TIME = r"[0-9]+[:：] ?[0-9]+[,.，] ?[0-9]{2,3}"
# Cue text may resemble a timing line, as in "8:30 -> 9:00". These two patterns tell them apart.
_TIMING_ANYWHERE = re.compile(
    rf"\W*(?:[0-9]+[:：] ?)?{_PRECISE_TIME}\W.*?{_PRECISE_TIME}(?:$|\s[ -~]*$)"
)
_TIMING_AT_BLOCK_START = re.compile(r"\s*-?[0-9]+[:：].*[-–—] ?>")
_VTT_METADATA = re.compile(r"(?:WEBVTT|NOTE|STYLE|REGION)\b")
_ASS_START = re.compile(
    r"\[(?:script info|v4\+? styles|events)\]$|dialogue: *[^,]*,[0-9]+:", re.IGNORECASE
)
_ASS_STYLE_FIELDS = {"italic": "i", "underline": "u", "strikeout": "s"}
_DETECTION_LINES = 10
_ASS_FIELDS = "layer start end style name marginl marginr marginv effect text"


class Cue(NamedTuple):
    """A timed text, and its location in the file."""

    start: int  # milliseconds
    end: int
    text: str  # verbatim, including tags
    line_index: int  # 0-based
    column: int = 0  # offset of `text` in its first line
    styles: str = ""  # the letters among "ius" that the ASS style activates


def get_format_suffix(path: InputPath) -> str:
    """Return the lowercase file extension, ignoring .gz and .xz."""
    return Path(str(path).lower().removesuffix(".gz").removesuffix(".xz")).suffix


def detect_format_by_name(path: InputPath) -> str | None:
    """Return the format that the file extension indicates, or None."""
    return _SUFFIXES.get(get_format_suffix(path))


def detect_format_by_content(lines: Iterable[str]) -> str | None:
    """Return the format that the first non-blank lines indicate, or None."""
    stripped_lines = filter(None, map(str.strip, split_carriage_return_lines(lines)))
    head = list(islice(stripped_lines, _DETECTION_LINES))
    if head and re.match(r"WEBVTT(\s|$)", head[0]):
        return SubtitleFormat.VTT
    if _ASS_START.match(next((line for line in head if not line.startswith(";")), "")):
        return SubtitleFormat.ASS
    has_timing = any(
        _TIMING.fullmatch(line) and (previous.isdecimal() or _TIMING_ANYWHERE.match(line))
        for previous, line in pairwise(["", *head])
    )
    return SubtitleFormat.SRT if has_timing else None


def _parse_milliseconds(text: str) -> int | None:
    if not (match := re.fullmatch(_TIME, text.strip())):
        return None
    hours, minutes, seconds, fraction = match.groups("0")
    return 1000 * (3600 * int(hours) + 60 * int(minutes) + int(seconds)) + int(f"{fraction:0<3}")


def _find_timings(lines: Sequence[str], format_: str) -> Iterator[tuple[int, int, int]]:
    """Yield the line index, the start and the end of each timing line."""
    # The line indices of the last blank line and the last timing line.
    blank_index, timing_index = -1, -2
    for line_index, line in enumerate(lines):
        if not line.strip():
            blank_index = line_index
            continue
        previous = lines[line_index - 1].strip()
        follows_identifier = (
            line_index - 2 == blank_index > timing_index
            and not _VTT_METADATA.match(previous)
            and (format_ == SubtitleFormat.VTT or previous.isdecimal())
        )
        starts_block = line_index - 1 == blank_index or follows_identifier
        match = _TIMING.fullmatch(line)
        if match and (starts_block or match[2] or match[5]):
            timing_index = line_index
            yield line_index, _parse_milliseconds(match[1]) or 0, _parse_milliseconds(match[6]) or 0
        elif (starts_block and _TIMING_AT_BLOCK_START.match(line)) or (
            line_index - 1 != timing_index and _TIMING_ANYWHERE.match(line)
        ):
            raise ValueError(
                f"line {line_index + 1}: expected times like 00:01:02,500 --> 00:01:04,000"
            )


def _require_vtt_metadata(lines: Sequence[str], start: int, end: int) -> None:
    """Raise ValueError if a block in lines[start:end] is text, which players would discard."""
    for index in range(start + 1, end):
        if lines[index].strip() and not lines[index - 1] and not _VTT_METADATA.match(lines[index]):
            raise ValueError(
                f"line {index + 1}: text outside a cue. Remove the empty line above it, or start "
                "it with NOTE"
            )


def _parse_timed_cues(lines: Sequence[str], format_: str) -> Iterator[Cue]:
    """Yield the cues of an SRT or WebVTT file."""
    timings = list(_find_timings(lines, format_))
    end_indices = [line_index for line_index, _, _ in timings[1:]] + [len(lines)]
    for (line_index, start, end), end_index in zip(timings, end_indices, strict=False):
        text = list(lines[line_index + 1 : end_index])
        has_next_cue = end_index < len(lines)
        if format_ == SubtitleFormat.VTT and "" in text:
            del text[text.index("") :]
            # The line before the next timing line is its identifier.
            _require_vtt_metadata(lines, line_index + 1 + len(text), end_index - has_next_cue)
        elif text and has_next_cue and text[-1].strip().isdecimal():
            text.pop()
        while text and not text[-1].strip():
            text.pop()
        yield Cue(start, end, "\n".join(text), line_index + 1)


def _parse_ass_cues(lines: Sequence[str]) -> Iterator[Cue]:
    fields, in_events = _ASS_FIELDS.split(), False
    style_fields: list[str] = []
    styles_by_name = {}
    for line_index, line in enumerate(lines):
        key, _, content = line.partition(":")
        key = key.strip().lower()
        if key.startswith("["):
            in_events = key == "[events]"
        elif key == "format":
            names = [name.strip().lower() for name in content.split(",")]
            fields, style_fields = (names, style_fields) if in_events else (fields, names)
        elif key == "style":
            values = dict(zip(style_fields, map(str.strip, content.split(",")), strict=False))
            styles_by_name[values.get("name")] = "".join(
                letter for name, letter in _ASS_STYLE_FIELDS.items() if values.get(name, "0") != "0"
            )
        elif key == "dialogue":
            values = dict(zip(fields, content.split(",", len(fields) - 1), strict=False))
            start, end = (_parse_milliseconds(values.get(name, "")) for name in ("start", "end"))
            if start is None or end is None or fields[-1] != "text" or "text" not in values:
                raise ValueError(
                    f"line {line_index + 1}: expected {', '.join(fields)}, with text last"
                )
            text, styles = (
                values["text"],
                styles_by_name.get(values.get("style", "").strip(" *"), ""),
            )
            yield Cue(start, end, text, line_index, len(line) - len(text), styles)


@dataclass(frozen=True)
class SubtitleFile:
    """The original lines of a subtitle file, and the cues parsed from them."""

    format: str
    lines: list[str]
    cues: list[Cue]

    @classmethod
    def parse(cls, batches: Iterable[list[str]], format_: str, source: InputPath) -> SubtitleFile:
        """Parse batches of lines. `source` names the file in error messages."""
        lines = list(
            islice(split_carriage_return_lines(chain.from_iterable(batches)), MAX_LINES + 1)
        )
        if len(lines) > MAX_LINES:
            raise UserError(f"{get_display_name(source)} exceeds the limit of {MAX_LINES:,} lines.")
        try:
            cues = list(
                _parse_ass_cues(lines)
                if format_ == SubtitleFormat.ASS
                else _parse_timed_cues(lines, format_)
            )
        except ValueError as error:
            raise UserError(f"{get_display_name(source)}, {error}.") from None
        if not cues and any(map(str.strip, lines)) and detect_format_by_content(lines) != format_:
            raise UserError(
                f"{get_display_name(source)} has no cues. For plain text, specify --format text."
            )
        return cls(format_, lines, cues)

    def render_lines(self, texts: Sequence[str], format_: str | None = None) -> list[str]:
        """Return the file's lines with `texts` as the cue texts, converted to `format_` if set."""
        if format_ and format_ != self.format:
            cues = [
                cue._replace(
                    text=convert_cue_tokens(tokenize_cue(text, self.format), format_, cue.styles)
                )
                for cue, text in zip(self.cues, texts, strict=True)
            ]
            return _serialize_cues(cues, format_)
        lines, copied_count = [], 0
        for cue, text in zip(self.cues, texts, strict=True):
            if text != cue.text:
                lines += self.lines[copied_count : cue.line_index]
                lines += (self.lines[cue.line_index][: cue.column] + text).split("\n")
                copied_count = cue.line_index + cue.text.count("\n") + 1
        return lines + self.lines[copied_count:]


def _format_time(milliseconds: int, format_: str) -> str:
    """Format a timestamp. pysubs2's formatters would clamp an ASS time at 10 hours."""
    if format_ == SubtitleFormat.ASS:
        hours, minutes, seconds, fraction = ms_to_times(milliseconds + 5)
        return f"{hours}:{minutes:02}:{seconds:02}.{fraction // 10:02}"
    hours, minutes, seconds, fraction = ms_to_times(milliseconds)
    separator = "." if format_ == SubtitleFormat.VTT else ","
    return f"{hours:02}:{minutes:02}:{seconds:02}{separator}{fraction:03}"


def _serialize_cues(cues: Sequence[Cue], format_: str) -> list[str]:
    """Return the lines of a new file with `cues`, whose texts are already in `format_`."""
    lines = []
    if format_ == SubtitleFormat.ASS:
        lines = SSAFile().to_string(format_).splitlines()
    elif format_ == SubtitleFormat.VTT:
        # WebVTT requires chronological order.
        lines, cues = ["WEBVTT", ""], sorted(cues, key=lambda cue: cue.start)
    for cue_number, cue in enumerate(cues, 1):
        start, end = _format_time(cue.start, format_), _format_time(cue.end, format_)
        if format_ == SubtitleFormat.ASS:
            lines.append(f"Dialogue: 0,{start},{end},Default,,0,0,0,,{cue.text}")
        else:
            lines += [
                str(cue_number),
                f"{start} --> {end}",
                *filter(None, cue.text.split("\n")),
                "",
            ]
    return lines
