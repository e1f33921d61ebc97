"""Conversion between a subtitle file and the lines that are restored or translated."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from dptools.formats.cues import (
    WORD_JOINER,
    CueToken,
    TokenType,
    escape_cue_text,
    get_line_break,
    split_token_lines,
    tokenize_cue,
)
from dptools.formats.subtitles import SubtitleFile
from dptools.text.languages import get_source_script_pattern
from dptools.text.marks import MARK_SYNTAX, MarkedLine, render_line
from dptools.text.utterances import Utterance, extract_utterances

logger = logging.getLogger(__name__)

# In tokens, between an utterance and a direction mark that is removed with it.
_MAX_MARK_DISTANCE = 50

# New verbatim text by the index of the token that it replaces.
type _Edits = dict[int, str]


class SubtitleDocument:
    """The utterances of a subtitle file, in chronological order, as one document.

    Utterances without a letter of the source language are excluded from `lines` and stay unchanged.
    """

    def __init__(self, subtitles: SubtitleFile) -> None:
        self._subtitles, cues = subtitles, subtitles.cues
        self.lines: list[str] = []
        # Pairs of index in `lines` and utterance, by cue index.
        self._utterances: dict[int, list[tuple[int, Utterance]]] = defaultdict(list)
        self._foreign_line_count = self._source_label_count = 0
        source_pattern = get_source_script_pattern()
        for cue_index in sorted(range(len(cues)), key=lambda index: cues[index].start):
            tokens = tokenize_cue(cues[cue_index].text, subtitles.format)
            for utterance in extract_utterances(tokens):
                self._source_label_count += bool(source_pattern.search(utterance.label))
                if source_pattern.search(utterance.text):
                    self._utterances[cue_index].append((len(self.lines), utterance))
                    self.lines.append(utterance.text)
                else:
                    self._foreign_line_count += any(map(str.isalpha, utterance.text))

    def _edit_cues(
        self, build_edits: Callable[[Sequence[CueToken], Utterance, int], _Edits]
    ) -> Iterator[tuple[list[CueToken], _Edits]]:
        """Yield each cue's tokens and edits. `build_edits` also receives the index in `lines`."""
        for cue_index, cue in enumerate(self._subtitles.cues):
            tokens = tokenize_cue(cue.text, self._subtitles.format)
            edits: _Edits = {}
            for line_index, utterance in self._utterances[cue_index]:
                edits |= build_edits(tokens, utterance, line_index)
            yield tokens, edits

    def render_restored(self, marked_lines: Sequence[MarkedLine], style: str) -> list[str]:
        """Return the text of every cue, with the pronouns of `marked_lines` rendered in `style`."""
        edited_cues = self._edit_cues(
            lambda tokens, utterance, index: _build_mark_edits(
                tokens, utterance, marked_lines[index], style, self._subtitles.format
            )
        )
        return [_apply_edits(tokens, edits) for tokens, edits in edited_cues]

    def render_translated(self, translations: Sequence[str], bilingual: bool) -> list[str]:
        """Return the translated text of every cue, below its source text if `bilingual`."""
        if self._foreign_line_count:
            logger.warning(
                f"Skipped {self._foreign_line_count:,} subtitle lines without source-language "
                "text. They are copied unchanged."
            )
        if self._source_label_count:
            logger.warning(
                f"Copied {self._source_label_count:,} source-language speaker labels untranslated."
            )
        format_ = self._subtitles.format
        edited_cues = self._edit_cues(
            lambda tokens, utterance, index: _build_translation_edits(
                tokens, utterance, translations[index], format_
            )
        )
        return [
            _render_bilingual(tokens, edits, format_) if bilingual else _apply_edits(tokens, edits)
            for tokens, edits in edited_cues
        ]


def _apply_edits(tokens: Sequence[CueToken], edits: _Edits) -> str:
    return "".join(edits.get(index, token.raw) for index, token in enumerate(tokens))


def _extend_over_ruby(tokens: Sequence[CueToken], index: int, step: int) -> int:
    """Move `index` by `step`, 1 or -1, over the adjacent ruby tokens of the same word."""
    while 0 <= index + step < len(tokens):
        neighbor = tokens[index + step]
        is_start_tag = neighbor.raw.lower().startswith(("<ruby", "<rb"))
        if neighbor.type != TokenType.RUBY or is_start_tag != (step < 0):
            break
        index += step
    return index


def _build_mark_edits(
    tokens: Sequence[CueToken], utterance: Utterance, marked: MarkedLine, style: str, format_: str
) -> _Edits:
    """Replace the existing marks of `utterance` by those of `marked`, and change nothing else."""
    edits = {
        index: ""
        for match in MARK_SYNTAX.pattern.finditer(utterance.text)
        for index in utterance.token_indices[match.start() : match.end()]
    }
    indices = [index for index in utterance.token_indices if index not in edits]
    pronouns: dict[int, str] = defaultdict(str)
    for mark in marked.marks:
        pronouns[mark.position] += render_line("", [mark._replace(position=0)], style)
    for position, pronoun in sorted(pronouns.items()):
        raw = escape_cue_text(pronoun, format_)
        if position < len(indices):
            index = _extend_over_ruby(tokens, indices[position], -1)
            edits[index] = raw + edits.get(index, tokens[index].raw)
        else:
            index = _extend_over_ruby(tokens, (indices or utterance.token_indices)[-1], 1)
            edits[index] = edits.get(index, tokens[index].raw) + raw
    return edits


def _build_translation_edits(
    tokens: Sequence[CueToken], utterance: Utterance, translation: str, format_: str
) -> _Edits:
    """Replace `utterance` with its line breaks, ruby and invisible characters by `translation`.

    A tag or a drawing inside it moves to the word at the same relative offset in `translation`.
    """
    # An empty translation leaves the source, since an empty line would end the cue.
    if not translation.strip() or translation == utterance.text:
        return {}
    first_index = _extend_over_ruby(tokens, utterance.token_indices[0], -1)
    last_index = _extend_over_ruby(tokens, utterance.token_indices[-1], 1)
    parts, source_offset, copied_end = [], 0, 0
    for token in tokens[first_index : last_index + 1]:
        source_offset += token.type == TokenType.CHARACTER
        if token.type in (TokenType.TAG, TokenType.DRAWING):
            target_offset = len(translation) * source_offset // len(utterance.text)
            word_start = translation.rfind(" ", 0, target_offset + 1) + 1
            parts += [escape_cue_text(translation[copied_end:word_start], format_), token.raw]
            copied_end = word_start
    parts.append(escape_cue_text(translation[copied_end:], format_))
    # The direction marks around the source are obsolete. A word joiner may be an escape.
    removed_indices = list(range(first_index, last_index + 1))
    for indices in (range(first_index - 1, -1, -1), range(last_index + 1, len(tokens))):
        for index in indices[:_MAX_MARK_DISTANCE]:
            if tokens[index].type == TokenType.LINE_BREAK:
                break
            if tokens[index].type == TokenType.INVISIBLE and tokens[index].text != WORD_JOINER:
                removed_indices.append(index)
    return dict.fromkeys(removed_indices, "") | {first_index: "".join(parts)}


def _render_bilingual(tokens: Sequence[CueToken], edits: _Edits, format_: str) -> str:
    """Return the source text, followed by those lines of the translated text that have edits."""
    # Only edits have a `text`. They are CHARACTER tokens, so a removed line break ends no line.
    edited_tokens = [
        CueToken(TokenType.CHARACTER, edits[index], edits[index])
        if index in edits
        else token._replace(text="")
        for index, token in enumerate(tokens)
    ]
    omitted_types = TokenType.LINE_BREAK, TokenType.DRAWING
    translated_lines = [
        "".join(token.raw for token in line if token.type not in omitted_types)
        for line in split_token_lines(edited_tokens)
        if any(token.text for token in line)
    ]
    return get_line_break(format_).join([_apply_edits(tokens, {}), *translated_lines])
