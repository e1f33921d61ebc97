"""The speech in a cue's tokens, apart from markup, speaker dashes and speaker labels."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dptools.formats.cues import CueToken, TokenType, split_token_lines
from dptools.text.languages import get_source_script_pattern
from dptools.text.marks import MARK_SYNTAX
from dptools.text.speaker_labels import find_label_end

_DASHES = "-–—－‐"
_SPEAKER_DASH = rf"(?:[{_DASHES}](?![{_DASHES}=>])|>>+)"
_FIRST_DASH = re.compile(rf"\s*({_SPEAKER_DASH})")
# In a line that starts with a dash, each dash after a space or a sentence starts another speaker.
_NEXT_DASH = re.compile(rf"(?<=[\s。！？.!?…])({_SPEAKER_DASH})")
_DASH_AFTER_SENTENCE = re.compile(rf"(?:[。！？]\s*|[.!?]\s+)({_SPEAKER_DASH})")
_VOICE_TAG = re.compile(r"<v[.\s]")
_SENTENCE_END = re.compile(r"(?:[。！？!?]|(?<!\.)\.)[\"”’」』]?$")
# A sound description or a line of a song.
_ENCLOSED_TEXT = re.compile(r"[(（\[【♪♫].*[)）\]】♪♫]")
# More consecutive lines than this are credits or a list. The limit also bounds the time per line.
_MAX_JOINED_LINES = 4


class Utterance(NamedTuple):
    """One speaker's text in a cue, which may span lines."""

    text: str
    # For each character of `text`, its index in the cue's tokens. The space that joins two lines
    # has the index of a token between them.
    token_indices: list[int]
    label: str
    # Whether the displayed line, including other speakers' parts, has source-language text.
    in_source_line: bool


class _Line(NamedTuple):
    """The visible characters of a displayed line. Spans and offsets index `text`."""

    text: str
    token_indices: list[int]
    dash_spans: list[tuple[int, int]]
    voice_offsets: list[int]


def _find_dash_spans(text: str) -> list[tuple[int, int]]:
    if first_dash := _FIRST_DASH.match(text):
        matches = [first_dash, *_NEXT_DASH.finditer(text, first_dash.end() + 1)]
    else:
        matches = list(_DASH_AFTER_SENTENCE.finditer(text))
    return [match.span(1) for match in matches]


def _parse_lines(tokens: Sequence[CueToken]) -> list[_Line]:
    lines, line_start = [], 0
    for line_tokens in split_token_lines(tokens):
        indices: list[int] = []
        voice_offsets = []
        for index, token in enumerate(line_tokens, line_start):
            if token.type == TokenType.CHARACTER:
                indices.append(index)
            elif _VOICE_TAG.match(token.raw):
                voice_offsets.append(len(indices))
        line_start += len(line_tokens)
        text = "".join(tokens[index].text for index in indices)
        lines.append(_Line(text, indices, _find_dash_spans(text), voice_offsets))
    # If a digit follows every dash of the cue, the dashes are minus signs.
    if all(line.text[end : end + 1].isdecimal() for line in lines for _, end in line.dash_spans):
        return [line._replace(dash_spans=[]) for line in lines]
    return lines


def _split_line(line: _Line, is_last_line: bool) -> Iterator[tuple[Utterance, bool]]:
    """Yield each speaker's part of `line`, possibly empty, and whether it starts a new turn."""
    separators = sorted([*line.dash_spans, *((offset, offset) for offset in line.voice_offsets)])
    starts = [0, *(end for _, end in separators)]
    ends = [*(start for start, _ in separators), len(line.text)]
    parts = []
    for start, end in zip(starts, ends, strict=True):
        text = line.text[start:end].strip()
        label = text[: find_label_end(text)]
        if label == text and is_last_line:
            label = ""
        text = text[len(label) :].lstrip()
        end = start + len(line.text[start:end].rstrip())
        parts.append((text, line.token_indices[end - len(text) : end], label))
    has_source = any(get_source_script_pattern().search(text) for text, _, _ in parts)
    for part_index, (text, indices, label) in enumerate(parts):
        yield Utterance(text, indices, label, has_source), bool(part_index or label)


def _continues_sentence(previous: Utterance, current: Utterance) -> bool:
    """Return whether `current` continues `previous`, which ends the line above."""
    previous_text = MARK_SYNTAX.strip(previous.text)
    return (
        previous.in_source_line == current.in_source_line
        and not _SENTENCE_END.search(previous_text[-3:])
        and not _ENCLOSED_TEXT.fullmatch(previous_text)
        and not _ENCLOSED_TEXT.fullmatch(MARK_SYNTAX.strip(current.text))
    )


def _join_utterances(previous: Utterance, current: Utterance) -> Utterance:
    """Join two lines, with a space unless a full-width character is next to the line break."""
    neighbors = MARK_SYNTAX.strip(previous.text)[-1:] + MARK_SYNTAX.strip(current.text)[:1]
    is_wide = any(unicodedata.east_asian_width(character) in "WF" for character in neighbors)
    space_indices = [] if is_wide else [previous.token_indices[-1] + 1]
    return previous._replace(
        text=previous.text + " " * len(space_indices) + current.text,
        token_indices=previous.token_indices + space_indices + current.token_indices,
    )


def extract_utterances(tokens: Sequence[CueToken]) -> list[Utterance]:
    """Return the utterances of a cue, joining the lines of one speaker's sentence."""
    utterances: list[Utterance] = []
    lines, label, joined_count = _parse_lines(tokens), "", 0
    for line in lines:
        for part, starts_turn in _split_line(line, line is lines[-1]):
            label = part.label or label
            joined_count *= not starts_turn
            if not part.text:
                continue
            if 0 < joined_count < _MAX_JOINED_LINES and _continues_sentence(utterances[-1], part):
                utterances[-1] = _join_utterances(utterances[-1], part)
                joined_count += 1
            else:
                utterances.append(part._replace(label=label))
                label, joined_count = "", 1
    return utterances
