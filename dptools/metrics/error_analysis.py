"""Error types of predicted marks, and precision-recall curves over the detection threshold."""

from collections import Counter
from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

from dptools.metrics.config import MatchLevel
from dptools.metrics.pronouns import MATCH_KEYS, MatchCounts, NormalizedMark


class ErrorType(StrEnum):
    """The result of comparing a mark with the gold marks of its line."""

    CORRECT = "right"
    # A different pronoun at the gold position.
    WRONG_PRONOUN = "wrong pronoun"
    # The gold pronoun at a different position.
    MISPLACED = "misplaced"
    # A false negative.
    MISSED = "missed"
    # A false positive.
    SPURIOUS = "spurious"


class MarkComparison(NamedTuple):
    """A gold mark and a predicted mark at one position, by index. Either index may be None."""

    error_type: ErrorType
    gold_index: int | None
    predicted_index: int | None


def classify_errors(
    gold: Sequence[NormalizedMark], predicted: Sequence[NormalizedMark]
) -> list[MarkComparison]:
    """Assign every gold and predicted mark of one line to exactly one comparison."""
    unmatched_gold, unmatched_predicted = dict(enumerate(gold)), dict(enumerate(predicted))
    comparisons = []
    for error_type, level in (
        (ErrorType.CORRECT, MatchLevel.PRONOUN),
        (ErrorType.WRONG_PRONOUN, MatchLevel.POSITION),
        (ErrorType.MISPLACED, MatchLevel.LINE),
    ):
        key = MATCH_KEYS[level]
        for i in list(unmatched_gold):
            j = next(
                (
                    j
                    for j, mark in unmatched_predicted.items()
                    if key(mark) == key(unmatched_gold[i])
                ),
                None,
            )
            if j is not None:
                del unmatched_gold[i], unmatched_predicted[j]
                pairs = [(i, None), (None, j)] if error_type == ErrorType.MISPLACED else [(i, j)]
                comparisons += [MarkComparison(error_type, *pair) for pair in pairs]
    comparisons += [MarkComparison(ErrorType.MISSED, i, None) for i in unmatched_gold]
    return comparisons + [MarkComparison(ErrorType.SPURIOUS, None, j) for j in unmatched_predicted]


def compute_precision_recall_curve(
    gold: Sequence[Sequence[NormalizedMark]],
    candidates: Sequence[Sequence[tuple[NormalizedMark, float]]],
    level: MatchLevel,
) -> dict[float, MatchCounts]:
    """Return the counts with each candidate's probability as the threshold, in descending order."""
    key = MATCH_KEYS[level]
    unmatched_gold = Counter((row, key(mark)) for row, marks in enumerate(gold) for mark in marks)
    ranked = [
        (probability, (row, key(mark)))
        for row, marks in enumerate(candidates)
        for mark, probability in marks
    ]
    ranked.sort(key=lambda candidate: -candidate[0])
    curve, true_positives, gold_count = {}, 0, unmatched_gold.total()
    for predicted_count, (probability, match_key) in enumerate(ranked, 1):
        true_positives += unmatched_gold[match_key] > 0
        unmatched_gold[match_key] -= 1
        curve[probability] = MatchCounts(true_positives, predicted_count, gold_count)
    return curve
