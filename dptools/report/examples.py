"""The records of the example browser, in the JSON structure that browser.js reads."""

from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import Any, NamedTuple, TypedDict

from dptools.metrics.aligned import AlignedTranslation, SourceSentence
from dptools.metrics.azpt import match_marks, select_scorable_marks
from dptools.metrics.config import AzptRules
from dptools.metrics.error_analysis import ErrorType, classify_errors
from dptools.metrics.pronouns import normalize_marks
from dptools.text.inventory import INVENTORY
from dptools.text.marks import MarkedLine

# A larger alignment matrix is unreadable, and slow to render.
_MAX_ALIGNMENT_CELLS = 5000


class TranslationOutcome(StrEnum):
    """Whether AZPT finds a zero pronoun's English word in a translation."""

    TRANSLATED = "translated"
    UNTRANSLATED = "untranslated"


class MarkResult(NamedTuple):
    """The outcome for one mark, with its pronouns. The empty string means no mark."""

    outcome: ErrorType | TranslationOutcome
    gold: str
    predicted: str


class OutputRow(TypedDict):
    """One stage's or system's output for one line."""

    name: str
    # Plain text as a string, and each mark as (pronoun, outcome).
    segments: list[str | tuple[str, str]]
    results: list[MarkResult]


class Example(TypedDict):
    """One held-out line and all of its outputs."""

    source: str
    reference: str
    rows: list[OutputRow]
    alignment: dict[str, Any] | None


def build_marked_row(name: str, line: MarkedLine, gold: MarkedLine | None = None) -> OutputRow:
    """Split `line` into text and marks, and classify the marks if `gold` is not None."""
    results, outcomes = [], {}
    if gold is not None:
        gold_marks, predicted_marks = normalize_marks(gold), normalize_marks(line)
        for outcome, i, j in classify_errors(gold_marks, predicted_marks):
            gold_pronoun = "" if i is None else gold_marks[i].pronoun
            results.append(
                MarkResult(outcome, gold_pronoun, "" if j is None else predicted_marks[j].pronoun)
            )
            outcomes[j] = outcome
    segments: list[str | tuple[str, str]] = []
    offset = 0
    for index, label in enumerate(line.marks):
        segments += [line.text[offset : label.position], (label.pronoun, outcomes.get(index, ""))]
        offset = label.position
    return OutputRow(name=name, segments=[*segments, line.text[offset:]], results=results)


def classify_translated_marks(
    source: SourceSentence, translation: AlignedTranslation
) -> list[MarkResult]:
    """Return whether strict AZPT counts each scorable mark as translated."""
    matches = match_marks(source, translation, AzptRules.STRICT)
    return [
        MarkResult(
            TranslationOutcome.TRANSLATED
            if label.position in matches
            else TranslationOutcome.UNTRANSLATED,
            INVENTORY.canonicalize_form(label.pronoun),
            "",
        )
        for label in select_scorable_marks(source)
    ]


def extract_alignment(record: Mapping[str, Any]) -> dict[str, Any] | None:
    """Return an annotation record's word alignment and marks, or None if empty or too large."""
    source, target = record.get("source_tokens", []), record.get("target_tokens", [])
    if not 0 < len(source) * len(target) <= _MAX_ALIGNMENT_CELLS:
        return None
    return {
        "source": source,
        "target": target,
        "links": record.get("links", []),
        "marks": [_explain_mark(record["text"], mark) for mark in record["marks"]],
    }


def _explain_mark(
    text: str, mark: Mapping[str, Any], max_candidates: int = 3, context_length: int = 4
) -> dict[str, Any]:
    """Return a mark's English word and role, and its top candidates with their context."""
    ranked: Sequence[Any] = sorted(
        mark.get("candidates", []), key=lambda candidate: -candidate["score"]
    )
    candidates = [
        [
            text[: candidate["offset"]][-context_length:],
            candidate["pronoun"],
            text[candidate["offset"] :][:context_length],
            candidate["score"],
        ]
        for candidate in ranked[:max_candidates]
    ]
    keys = ("pronoun", "english", "english_position", "role")
    return {key: mark.get(key) for key in keys} | {"candidates": candidates}
