"""Chinese word segmentation that makes every pronoun a separate token."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import chain

import rjieba

from dptools.formats.escapes import ENTITY_PATTERN, MARKUP_PATTERN, escape_text, unescape_text
from dptools.text.inventory import INVENTORY
from dptools.text.languages import PAUSE, SOURCE, get_source_script_pattern, load_language_config
from dptools.text.marks import MARK_SYNTAX, Mark, format_mark
from dptools.text.normalization import CharacterTable, normalize_character
from dptools.text.script import to_simplified

# A line with at most this many words per whitespace-delimited chunk is already segmented: its
# spaces are word delimiters, not pauses.
_MAX_SEGMENTED_WORDS_PER_CHUNK = 1.25

_NORMALIZATION_TABLE = CharacterTable(
    lambda character: to_simplified(normalize_character(character))
)
# Deletes every character whose normalized form has length 1.
_LENGTH_CHANGE_TABLE = CharacterTable(
    lambda character: character * (len(normalize_character(character)) != 1)
)
_HAN_RANGES = load_language_config(SOURCE)["letters"]
_PRONOUN_FORMS = sorted(INVENTORY.ids_by_form, key=len, reverse=True)
_PRONOUN_PATTERN = re.compile(f"({'|'.join(_PRONOUN_FORMS)})")
_PROTECTED_WORDS = frozenset(load_language_config(SOURCE)["protected_words"])
# Group 1 is a span of Han characters, which jieba segments. Any other match is one token.
_PRETOKEN_PATTERN = re.compile(
    rf"([{_HAN_RANGES}]+)|{MARKUP_PATTERN.pattern}|\d+(?:[.,:]\d+)+|[^\W_{_HAN_RANGES}]+"
    r"|\.{2,}|-{2,}|\S"
)
_ENTITY_OR_CHARACTER_PATTERN = re.compile(f"{ENTITY_PATTERN.pattern}|.", re.DOTALL)


def normalize_text(text: str) -> str:
    """Unescape entities, normalize each character and convert to simplified script."""
    return unescape_text(text).translate(_NORMALIZATION_TABLE)


@lru_cache(maxsize=1 << 17)
def _split_at_pronouns(word: str) -> tuple[str, ...]:
    """Split a jieba dictionary entry that combines a pronoun with an adjacent word."""
    if word in _PROTECTED_WORDS:
        return (word,)
    return tuple(filter(None, _PRONOUN_PATTERN.split(word)))


def _merge_pronoun_suffixes(words: Iterable[str]) -> list[str]:
    """Merge each plural, possessive or reflexive suffix into the preceding pronoun."""
    forms = INVENTORY.ids_by_form
    tokens: list[str] = []
    for word in words:
        if tokens and tokens[-1] in forms and tokens[-1] + word in forms:
            tokens[-1] += word
        else:
            tokens.append(word)
    return tokens


def _segment_han_span(span: str) -> list[str]:
    # jieba's HMM for unknown words creates spurious compounds around pronouns, so it is disabled.
    words = rjieba.cut(span, False)
    if not _PRONOUN_PATTERN.search(span):
        return words
    return _merge_pronoun_suffixes(part for word in words for part in _split_at_pronouns(word))


def _segment_chunk(chunk: str) -> list[str]:
    words = []
    for match in _PRETOKEN_PATTERN.finditer(chunk):
        words += _segment_han_span(match[0]) if match[1] else [match[0]]
    return words


def segment_words(text: str) -> list[str]:
    """Segment a line without marks into normalized, unescaped words.

    A space between two Han characters becomes a PAUSE token, unless `text` is already segmented.
    """
    chunks = normalize_text(text).split()
    if len(chunks) == 1:
        return _segment_chunk(chunks[0])
    segmented_chunks = [_segment_chunk(chunk) for chunk in chunks]
    if sum(map(len, segmented_chunks)) <= _MAX_SEGMENTED_WORDS_PER_CHUNK * len(chunks):
        return _merge_pronoun_suffixes(chain.from_iterable(segmented_chunks))
    starts_with_han = get_source_script_pattern().match
    words: list[str] = []
    for chunk in segmented_chunks:
        if words and starts_with_han(words[-1][-1]) and starts_with_han(chunk[0]):
            words.append(PAUSE)
        words += chunk
    return words


def compute_gap_offsets(text: str, words: Sequence[str]) -> list[int]:
    """Return the character offset in raw `text` of each of the len(words) + 1 insertion points."""
    # One (character, start, end) entry per normalized character, with its span in the raw text.
    if "&" in text or text.translate(_LENGTH_CHANGE_TABLE):
        units = (
            (normalize_text(unit[0]), *unit.span())
            for unit in _ENTITY_OR_CHARACTER_PATTERN.finditer(text)
        )
        spans = [
            (character, start, end)
            for normalized, start, end in units
            for character in normalized
            if character != " "
        ]
    else:
        spans = [
            (character, start, start + 1)
            for start, character in enumerate(normalize_text(text))
            if character != " "
        ]
    offsets, cursor, end = [], 0, 0
    for word in words:
        if word == PAUSE and spans[cursor][0] != PAUSE:
            offsets.append(end)
        else:
            offsets.append(spans[cursor][1])
            cursor += len(word)
            end = spans[cursor - 1][2]
    return [*offsets, end]


def segment_marked_line(line: str) -> tuple[list[str], list[Mark]]:
    """Return a line's words, and its marks by word index. A mark inside a word splits the word."""
    text, marks = MARK_SYNTAX.split(line)
    words = segment_words(text)
    if not marks:
        return words, []
    # `cursor` and `mark_offset` index this string, which has no whitespace.
    normalized = "".join(normalize_text(text).split())
    word_marks = []
    position = cursor = 0
    for mark in marks:
        prefix = normalize_text(text[: mark.position])
        mark_offset = len("".join(prefix.split()))
        while cursor < mark_offset and position < len(words):
            word = words[position]
            if word != PAUSE or normalized[cursor] == PAUSE:
                if cursor + len(word) > mark_offset:
                    words[position : position + 1] = (
                        word[: mark_offset - cursor],
                        word[mark_offset - cursor :],
                    )
                cursor += len(words[position])
            position += 1
        is_at_pause = words[position : position + 1] == [PAUSE] and normalized[cursor] != PAUSE
        position += is_at_pause and prefix.endswith(" ")
        word_marks.append(Mark(position, to_simplified(mark.pronoun)))
    return words, word_marks


def join_tokens(words: Sequence[str], marks: Sequence[Mark]) -> str:
    """Join `words` and `marks` into an escaped line, in which only marks have angle brackets."""
    line = escape_text(" ".join(words))
    if not marks:
        return line
    tokens = line.split()
    for mark in reversed(marks):
        tokens.insert(mark.position, format_mark(mark.pronoun))
    return " ".join(tokens)


def tokenize_line(line: str) -> str:
    """Convert a raw line to space-separated, escaped tokens. Each mark is one token."""
    return join_tokens(*segment_marked_line(line))
