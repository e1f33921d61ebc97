"""Checks of a parallel corpus: wrong languages, swapped sides and empty lines."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from enum import StrEnum

from dptools.datasets.language_id import (
    count_latin_letters,
    detect_other_language,
    detect_other_script,
    has_target_word,
    is_running_text,
)
from dptools.errors import UserError
from dptools.formats.lines import InputPath, get_display_name
from dptools.text.languages import SOURCE, TARGET, get_source_script_pattern, load_language_config

_SOURCE_LETTERS = load_language_config(SOURCE)["letters"]
_SOURCE_LETTER_PATTERN = get_source_script_pattern()
# Matches a line in the source script with only Latin-1, punctuation and symbols besides.
_NEUTRAL_CHARACTERS = "\x00-\xff\u2000-\u303f\uff00-\uff65"
_PLAIN_SOURCE_PATTERN = re.compile(
    f"[{_NEUTRAL_CHARACTERS}]*+[{_SOURCE_LETTERS}][{_NEUTRAL_CHARACTERS}{_SOURCE_LETTERS}]*+"
)
# Subtitles often leave lyrics untranslated, between musical notes or their ASCII substitutes.
_LYRICS_PATTERN = re.compile(r"[♩♪♫♬🎵🎶]|^\s*[*#]")
# A file is swapped as a whole if it has this many swapped pairs for each correctly ordered pair.
_SWAPPED_FILE_RATIO = 9
_MAX_SAMPLE_LINES, _MIN_SAMPLE_LETTERS = 200, 30


class ExclusionReason(StrEnum):
    """Why training excludes a pair. The values are stored in corpus manifests."""

    SOURCE_LANGUAGE = "source_language"
    TARGET_LANGUAGE = "target_language"
    SOURCE_IN_TARGET = "source_in_target"
    SWAPPED = "swapped"
    DUPLICATE = "held_out_duplicate"


_REASON_DESCRIPTIONS: dict[str, str] = {
    ExclusionReason.SOURCE_LANGUAGE: "source not in Chinese",
    ExclusionReason.TARGET_LANGUAGE: "target not in English",
    ExclusionReason.SOURCE_IN_TARGET: "Chinese on the English side",
    ExclusionReason.SWAPPED: "swapped sides",
    ExclusionReason.DUPLICATE: "duplicate of a held-out pair",
}


def format_reason_counts(counts: Mapping[str, int]) -> str:
    """Format counts that are keyed by ExclusionReason as `description (count), ...`."""
    return ", ".join(f"{_REASON_DESCRIPTIONS[key]} ({count:,})" for key, count in counts.items())


def _build_swapped_error(names: Sequence[InputPath]) -> UserError:
    return UserError(
        f"Source and target are swapped: expected {SOURCE} in {get_display_name(names[0])} "
        f"and {TARGET} in {get_display_name(names[1])}, but detected the reverse."
    )


def _count_source_letters(text: str) -> int:
    return len(_SOURCE_LETTER_PATTERN.findall(text))


def _detect_other_source_language(source: str, source_letter_count: int) -> str | None:
    if language := detect_other_script(source, source_letter_count):
        return language
    if source_letter_count or not is_running_text(source) or _LYRICS_PATTERN.search(source):
        return None
    return "Latin script"


class PairChecker:
    """The language checks for the pairs of one corpus, whose two sides `names` identifies."""

    def __init__(self, names: Sequence[InputPath]) -> None:
        self._names = names
        # By ExclusionReason.
        self.counts: Counter[str] = Counter()
        # Both by (reason, detected language).
        self._language_counts: Counter[tuple[ExclusionReason, str]] = Counter()
        self._first_line_numbers: dict[tuple[ExclusionReason, str], int] = {}
        self._pair_count = self._source_script_count = self._other_source_count = 0
        # Non-empty targets with and without a distinctive target word, and a sample of the latter.
        self._identified_count = self._unidentified_count = 0
        self._unidentified_sample: list[str] = []

    def _classify_unidentified_target(self, target: str) -> str | None:
        """Return the language of a `target` without distinctive words, if it is another one."""
        if not target.strip():
            return None
        self._unidentified_count += 1
        if len(self._unidentified_sample) < _MAX_SAMPLE_LINES:
            self._unidentified_sample.append(target[:200])
        return detect_other_language(target) if is_running_text(target) else None

    def _classify_pair(self, source: str, target: str) -> tuple[ExclusionReason, str] | None:
        """Return the reason to exclude a pair and the detected language, or None."""
        has_source_script, source_language = True, None
        if not _PLAIN_SOURCE_PATTERN.fullmatch(source):
            letter_count = _count_source_letters(source)
            has_source_script = letter_count > 0
            source_language = _detect_other_source_language(source, letter_count)
        if has_source_script:
            self._source_script_count += 1
        elif any(map(str.isalpha, source)):
            self._other_source_count += 1
        if not target.isascii():
            letter_count = _count_source_letters(target)
            if language := detect_other_script(target, letter_count):
                return ExclusionReason.TARGET_LANGUAGE, language
            if letter_count:
                # One Chinese character carries about as much text as four Latin letters.
                is_swapped = (
                    not has_source_script
                    and count_latin_letters(source)
                    and 4 * letter_count >= count_latin_letters(target)
                )
                reason = ExclusionReason.SWAPPED if is_swapped else ExclusionReason.SOURCE_IN_TARGET
                return reason, "Chinese"
        if source_language:
            return ExclusionReason.SOURCE_LANGUAGE, source_language
        if has_target_word(target):
            self._identified_count += 1
            return None
        if language := self._classify_unidentified_target(target):
            return ExclusionReason.TARGET_LANGUAGE, language
        return None

    def check_pair(self, line_number: int, source: str, target: str) -> ExclusionReason | None:
        """Count and return the reason to exclude a pair, or None. Either side may be empty."""
        if not (source or target):
            return None
        self._pair_count += 1
        if not (result := self._classify_pair(source, target)):
            return None
        self.counts[result[0]] += 1
        self._language_counts[result] += 1
        self._first_line_numbers.setdefault(result, line_number)
        return result[0]

    def _build_language_error(self, side: int, evidence: str) -> UserError:
        return UserError(
            f"{get_display_name(self._names[side])} is not {('Chinese', 'English')[side]}: "
            f"{evidence}. Use a Chinese-English corpus or, if the text was decoded incorrectly, "
            "specify --encoding (ENCODING in make)."
        )

    def validate_corpus(self) -> None:
        """Raise UserError if the checked pairs as a whole are swapped or in another language."""
        swapped_count = self.counts[ExclusionReason.SWAPPED]
        if swapped_count > _SWAPPED_FILE_RATIO * self._source_script_count:
            raise _build_swapped_error(self._names)
        if 2 * (self.counts.total() - swapped_count) > self._pair_count:
            (reason, language), count = next(
                entry
                for entry in self._language_counts.most_common()
                if entry[0][0] != ExclusionReason.SWAPPED
            )
            raise self._build_language_error(
                int(reason != ExclusionReason.SOURCE_LANGUAGE),
                f"detected {language} in {count:,} of {self._pair_count:,} lines, first in line "
                f"{self._first_line_numbers[reason, language]}",
            )
        # Lines that are too short to classify individually can be classified together.
        if self._other_source_count and not self._source_script_count:
            raise self._build_language_error(0, "it contains no Chinese character")
        sample = " ".join(self._unidentified_sample)
        if (
            self._unidentified_count > self._identified_count
            and count_latin_letters(sample) >= _MIN_SAMPLE_LETTERS
            and (other_language := detect_other_language(sample))
        ):
            raise self._build_language_error(1, f"detected {other_language}")


def _compute_source_script_fraction(lines: Sequence[str]) -> float:
    """Return the fraction of characters in the source script, over the first 2,000 lines."""
    text = "".join(lines[:2000])
    return _count_source_letters(text) / max(len(text), 1)


def check_language_order(
    names: Sequence[InputPath], source: Sequence[str], target: Sequence[str]
) -> None:
    """Raise UserError if `source` and `target`, which `names` identifies, are swapped."""
    # Either side may quote the other language, so the threshold has a wide margin.
    if _compute_source_script_fraction(target) > max(
        0.1, 3 * _compute_source_script_fraction(source)
    ):
        raise _build_swapped_error(names)


def count_nonempty_sides(source: Sequence[str], target: Sequence[str]) -> list[int]:
    """Return, per line, 2 for a sentence pair, 1 if one side is empty, 0 for a document break."""
    return [
        bool(source_line.strip()) + bool(target_line.strip())
        for source_line, target_line in zip(source, target, strict=True)
    ]
