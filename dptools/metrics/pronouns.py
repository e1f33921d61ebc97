"""Precision, recall and F1 of restored zero pronouns, independent of word segmentation."""

import html
import unicodedata
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from dptools.arrays.types import Float64Array
from dptools.errors import UserError
from dptools.formats.lines import InputPath, get_display_name
from dptools.metrics.config import Counting, MatchLevel
from dptools.metrics.statistics import (
    Statistics,
    build_count_formula,
    build_ratio_formula,
    divide_or_zero,
    stack_rows,
)
from dptools.text.inventory import INVENTORY
from dptools.text.labels import parse_labels
from dptools.text.languages import PAUSE
from dptools.text.marks import MarkedLine
lazy from dptools.text.chinese import segment_words


class NormalizedPosition(NamedTuple):
    """A position in a line that is invariant to whitespace, character width and escaping."""

    # The number of alphanumeric characters before the position.
    character_count: int = 0
    after_punctuation: bool = False

    def skip_text(self, text: str) -> NormalizedPosition:
        """Return the position at the end of `text`, which starts at this position."""
        character_count, after_punctuation = self
        for character in unicodedata.normalize("NFKC", html.unescape(text)):
            if character.isalnum():
                character_count, after_punctuation = character_count + 1, False
            elif unicodedata.category(character)[0] in "PS":
                after_punctuation = True
        return NormalizedPosition(character_count, after_punctuation)


class NormalizedMark(NamedTuple):
    """A mark with a normalized position and the canonical form of its pronoun."""

    position: NormalizedPosition
    pronoun: str


class MatchCounts(NamedTuple):
    """The counts that determine precision, recall and F1."""

    true_positives: int
    predicted_count: int
    gold_count: int

    @property
    def precision(self) -> float:
        return divide_or_zero(self.true_positives, self.predicted_count)

    @property
    def recall(self) -> float:
        return divide_or_zero(self.true_positives, self.gold_count)

    @property
    def f1(self) -> float:
        return divide_or_zero(2 * self.true_positives, self.predicted_count + self.gold_count)


def _get_category_key(mark: NormalizedMark) -> Hashable:
    pronoun = INVENTORY.find_pronoun(mark.pronoun)
    return mark.position, pronoun.category if pronoun else mark.pronoun


# Two marks of one line match at a level if their keys are equal.
MATCH_KEYS: dict[MatchLevel, Callable[[NormalizedMark], Hashable]] = {
    MatchLevel.POSITION: lambda mark: mark.position,
    MatchLevel.CATEGORY: _get_category_key,
    MatchLevel.PRONOUN: lambda mark: mark,
    MatchLevel.LINE: lambda mark: mark.pronoun,
}


def normalize_marks(line: MarkedLine) -> list[NormalizedMark]:
    """Convert the labels of `line` to normalized marks, in order."""
    position, offset, marks = NormalizedPosition(), 0, []
    for label in line.marks:
        position, offset = position.skip_text(line.text[offset : label.position]), label.position
        marks.append(NormalizedMark(position, INVENTORY.canonicalize_form(label.pronoun)))
    return marks


def check_same_text(
    gold: Sequence[MarkedLine], predicted: Sequence[MarkedLine], predicted_path: InputPath
) -> None:
    """Raise UserError if a predicted line and its gold line differ in alphanumeric length."""
    for line_number, (gold_line, predicted_line) in enumerate(zip(gold, predicted, strict=True), 1):
        if gold_line.text != predicted_line.text and (
            NormalizedPosition().skip_text(gold_line.text).character_count
            != NormalizedPosition().skip_text(predicted_line.text).character_count
        ):
            raise UserError(
                f"{get_display_name(predicted_path)}, line {line_number}: the text outside the "
                "marks differs from the gold line's. Enclose each restored pronoun in angle "
                "brackets."
            )


def _count_matches(
    gold: Sequence[NormalizedMark], predicted: Sequence[NormalizedMark], level: MatchLevel
) -> int:
    key = MATCH_KEYS[level]
    return (Counter(map(key, gold)) & Counter(map(key, predicted))).total()


def _find_word_starts(text: str) -> list[NormalizedPosition]:
    """Return the start of each word, and the end of the line. A blank line has neither."""
    starts = [NormalizedPosition()]
    for word in segment_words(html.unescape(text)):
        if word != PAUSE:
            starts.append(starts[-1].skip_text(word))
    return starts if text.strip() else []


def _assign_word_tags(
    marks: Sequence[NormalizedMark], starts: Sequence[NormalizedPosition]
) -> list[NormalizedMark]:
    """Keep one mark per word, the first before or inside it, and move it to the word's start."""
    tags: dict[int, NormalizedMark] = {}
    for mark in marks if starts else ():
        index = bisect_left(starts, mark.position)
        index -= (
            index == len(starts) or starts[index].character_count > mark.position.character_count
        )
        tags.setdefault(index, mark._replace(position=starts[index]))
    return list(tags.values())


def _compute_f1(totals: Float64Array) -> float:
    return MatchCounts(*totals[:3]).f1


def compute_pronoun_f1(
    gold: Sequence[MarkedLine], predicted: Sequence[MarkedLine], counting: Counting = Counting.MARKS
) -> list[Statistics]:
    """Compute F1 at each match level. The lines must have passed `check_same_text`.

    The columns are true positives, predicted marks, gold marks, untagged words and words. The
    last two are 0 except under Wang et al.'s counting, which has no line level.
    """
    rows_by_level: dict[MatchLevel, list[tuple[int, ...]]] = {level: [] for level in MatchLevel}
    details = {
        "precision": build_ratio_formula(0, 1),
        "recall": build_ratio_formula(0, 2),
        "gold": build_count_formula(2),
        "found": build_count_formula(1),
    }
    if counting == Counting.WANG:
        del rows_by_level[MatchLevel.LINE]
        details["word accuracy"] = lambda totals: divide_or_zero(totals[0] + totals[3], totals[4])
    for gold_line, predicted_line in zip(gold, predicted, strict=True):
        gold_marks, predicted_marks = normalize_marks(gold_line), normalize_marks(predicted_line)
        word_count = untagged_count = 0
        if counting == Counting.TAN and not gold_marks:
            predicted_marks = []
        elif counting == Counting.WANG:
            starts = _find_word_starts(gold_line.text)
            gold_marks = _assign_word_tags(gold_marks, starts)
            predicted_marks = _assign_word_tags(predicted_marks, starts)
            word_count = len(starts)
            tagged_positions = {mark.position for mark in gold_marks + predicted_marks}
            untagged_count = word_count - len(tagged_positions)
        for level, rows in rows_by_level.items():
            match_count = _count_matches(gold_marks, predicted_marks, level)
            rows.append(
                (match_count, len(predicted_marks), len(gold_marks), untagged_count, word_count)
            )
    signature = {
        "counting": counting,
        "unit": "word" if counting == Counting.WANG else "mark",
        "lines": "marked" if counting == Counting.TAN else "all",
    }
    return [
        Statistics(f"{level} F1", stack_rows(rows, 5), _compute_f1, signature, details)
        for level, rows in rows_by_level.items()
    ]


def score_pronouns(
    gold_lines: Sequence[str], predicted_lines: Sequence[str]
) -> dict[MatchLevel, MatchCounts]:
    """Parse marked lines, and return the counts at each match level under the default counting."""
    gold = parse_labels(gold_lines, "the gold labels", exact_roles=False)
    predicted = parse_labels(predicted_lines, "the hypothesis", exact_roles=False)
    check_same_text(gold, predicted, "the hypothesis")
    return {
        level: MatchCounts(*statistics.rows[:, :3].sum(axis=0).astype(int).tolist())
        for level, statistics in zip(MatchLevel, compute_pronoun_f1(gold, predicted), strict=True)
    }
