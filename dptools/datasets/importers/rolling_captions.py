"""Removal of the lines that rolling captions, such as YouTube's, repeat from the previous cue."""

from collections.abc import Iterator, Sequence
from itertools import chain, pairwise

from dptools.formats.cues import CueToken, get_visible_text, split_token_lines, tokenize_cue
from dptools.formats.subtitles import Cue

_MAX_REPEATED_LINES = 3
# YouTube shows the completed line alone for 10 ms before it scrolls up.
_MAX_TRANSITION_MS = 50


def _count_repeated_lines(previous: Sequence[str], current: Sequence[str]) -> int:
    """Count the first lines of `current` that end `previous`, preferring to leave a new line."""
    previous = list(filter(None, previous))
    proper_counts = range(min(len(current) - 1, _MAX_REPEATED_LINES), 0, -1)
    counts = chain(proper_counts, [len(current)])
    return next((count for count in counts if previous[-count:] == current[:count]), 0)


def tokenize_new_lines(cues: Sequence[Cue], format_: str) -> Iterator[list[CueToken] | None]:
    """Yield the tokens of each of the sorted `cues`, or None if it only repeats earlier lines.

    Lines are removed only if the file as a whole rolls, since a speaker may also repeat a line.
    """
    texts = [
        [
            get_visible_text(line).strip()
            for line in split_token_lines(tokenize_cue(cue.text, format_))
        ]
        for cue in cues
    ]
    repeated_counts = [0, *(_count_repeated_lines(*pair) for pair in pairwise(texts))]
    scroll_count = sum(
        0 < count < len(lines) for count, lines in zip(repeated_counts, texts, strict=False)
    )
    has_transition = any(
        count and cue.end - cue.start <= _MAX_TRANSITION_MS
        for count, cue in zip(repeated_counts, cues, strict=False)
    )
    multiline_count = sum(sum(map(bool, lines)) > 1 for lines in texts)
    is_rolling = 2 * scroll_count > multiline_count and (scroll_count > 1 or has_transition)
    for cue, count in zip(cues, repeated_counts, strict=False):
        lines = split_token_lines(tokenize_cue(cue.text, format_))[count * is_rolling :]
        yield list(chain.from_iterable(lines)) if lines else None
