"""Conversion of pronouns that were inserted as plain words to marks, by edit distance."""

from functools import cache
from itertools import accumulate

from dptools.text.chinese import normalize_text
from dptools.text.marks import MARK_SYNTAX, Mark, format_mark, render_line

_MAX_PRONOUN_LENGTH = 5
# The edit operations are: skip punctuation that only one side has, and insert a mark. Each end of
# a mark that is not at a word boundary adds a penalty. All other characters must match.
_PUNCTUATION_COST, _MARK_COST, _WORD_BOUNDARY_PENALTY = 10, 3, 1

# The total cost and the marks of an edit sequence.
type _Alignment = tuple[int, tuple[Mark, ...]]


def mark_inserted_pronouns(line: str, labeled_line: str) -> str | None:
    """Return raw `line` with a mark for each pronoun that tokenized `labeled_line` adds to it.

    Return None if the two lines also differ in other words.
    """
    characters = [
        (character, offset)
        for offset, raw_character in enumerate(line)
        for character in normalize_text(raw_character)
        if not character.isspace()
    ]
    source = "".join(character for character, _ in characters)
    offsets = [*(offset for _, offset in characters), len(line.rstrip())]
    words = normalize_text(labeled_line).split()
    labeled, word_boundaries = "".join(words), {0, *accumulate(map(len, words))}
    is_mark = MARK_SYNTAX.pattern.fullmatch

    @cache
    def align_suffixes(i: int, j: int) -> _Alignment | None:
        """Return the minimum-cost alignment of source[i:] and labeled[j:], if one exists."""
        if (i, j) == (len(source), len(labeled)):
            return 0, ()
        source_character, labeled_character = source[i : i + 1], labeled[j : j + 1]
        transitions: list[tuple[int, int, _Alignment]] = []
        if source_character == labeled_character:
            transitions.append((i + 1, j + 1, (0, ())))
        if source_character and not source_character.isalnum():
            transitions.append((i + 1, j, (_PUNCTUATION_COST, ())))
        if labeled_character and not labeled_character.isalnum():
            transitions.append((i, j + 1, (_PUNCTUATION_COST, ())))
        for end in range(j + 1, min(j + _MAX_PRONOUN_LENGTH, len(labeled)) + 1):
            if is_mark(format_mark(labeled[j:end])):
                cost = _MARK_COST + _WORD_BOUNDARY_PENALTY * len({j, end} - word_boundaries)
                transitions.append((i, end, (cost, (Mark(offsets[i], labeled[j:end]),))))
        alignments = [
            (cost + remainder[0], marks + remainder[1])
            for next_i, next_j, (cost, marks) in transitions
            if (remainder := align_suffixes(next_i, next_j))
        ]
        return min(alignments, key=lambda alignment: alignment[0], default=None)

    best_alignment = align_suffixes(0, 0)
    return render_line(line, best_alignment[1]) if best_alignment else None
