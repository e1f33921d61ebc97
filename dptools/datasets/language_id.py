"""Identification of text that is in neither the source nor the target language.

Each function returns the display name of the language or script that it detects, or None.
"""

__lazy_modules__ = ["py3langid.langid"]

import re
import string
import unicodedata
from collections import Counter
from functools import cache
from typing import Any

from py3langid.langid import MODEL_FILE, LanguageIdentifier

from dptools.text.languages import SOURCE, TARGET, load_language_config

_SOURCE_CONFIG, _TARGET_CONFIG = load_language_config(SOURCE), load_language_config(TARGET)
_DISTINCTIVE_CHARACTERS = frozenset(_SOURCE_CONFIG["distinctive_characters"])
_DISTINCTIVE_WORDS = frozenset(_TARGET_CONFIG["distinctive_words"].encode().split())
# Lowercases ASCII letters, and replaces punctuation other than the apostrophe with spaces.
_PUNCTUATION = string.punctuation.replace("'", "").encode()
_WORD_SPLITTING_TABLE = bytes.maketrans(
    string.ascii_uppercase.encode() + _PUNCTUATION,
    string.ascii_lowercase.encode() + b" " * len(_PUNCTUATION),
)

# Excludes Latin, the source script, punctuation, symbols, full-width forms and emoji.
_OTHER_SCRIPT_PATTERN = re.compile(
    "[\u0370-\u1cff\u1f00-\u1fff\u3041-\u30fa\u3131-\u318e\uac00-\ud7a3\ufb50-\ufdff\ufe70-\ufefc"
    "\uff66-\uff9d]"
)
_LATIN_LETTER_PATTERN = re.compile("[A-Za-z]")
_WORD_PATTERN = re.compile(r"[^\W\d_]+")
# Languages that mix their script with Han characters, keyed by the script's Unicode name.
_LANGUAGES_BY_SCRIPT = {"HIRAGANA": "Japanese", "KATAKANA": "Japanese", "HANGUL": "Korean"}
_LANGUAGES_BY_CODE = {
    "de": "German",
    "es": "Spanish",
    "fr": "French",
    "id": "Indonesian",
    "it": "Italian",
    "nl": "Dutch",
    "pt": "Portuguese",
    "vi": "Vietnamese",
}
# The classifier often assigns short English lines to Nigerian Pidgin and to Latin. zxx is text
# in no language, such as identifiers.
_ACCEPTED_CODES = TARGET, "pcm", "la", "zxx"
_MIN_OTHER_PROBABILITY, _MAX_TARGET_PROBABILITY = 0.4, 0.01
_MIN_WORDS, _MIN_LOWERCASE_WORDS = 3, 2


def _get_script_name(letter: str) -> str:
    script = unicodedata.name(letter, "UNKNOWN").removeprefix("HALFWIDTH ").split()[0]
    return _LANGUAGES_BY_SCRIPT.get(script) or f"{script.title()} script"


def detect_other_script(text: str, source_letter_count: int) -> str | None:
    """Detect a line in a script other than Latin and the source script.

    `source_letter_count` is the count of letters of the source script in `text`. A single letter,
    such as a mathematical symbol, and a quotation inside a longer line are not detected.
    """
    letters = list(filter(str.isalpha, _OTHER_SCRIPT_PATTERN.findall(text)))
    if len(letters) < 2:
        return None
    name, count = Counter(map(_get_script_name, letters)).most_common(1)[0]
    if name in _LANGUAGES_BY_SCRIPT.values() and source_letter_count:
        is_detected = 8 * count >= source_letter_count and _DISTINCTIVE_CHARACTERS.isdisjoint(text)
    else:
        is_detected = not source_letter_count and 2 * count >= count_latin_letters(text)
    return name if is_detected else None


def count_latin_letters(text: str) -> int:
    """Return the count of ASCII letters in `text`."""
    return len(_LATIN_LETTER_PATTERN.findall(text))


def has_target_word(text: str) -> bool:
    """Return whether `text` has a frequent target word that is rare in other languages."""
    # This runs on every line of a corpus, and `bytes` methods are several times faster than `re`.
    return not _DISTINCTIVE_WORDS.isdisjoint(text.encode().translate(_WORD_SPLITTING_TABLE).split())


def is_running_text(text: str) -> bool:
    """Return whether `text` has lowercase words, unlike a name, a number or an interjection."""
    if len(set(text.split())) < _MIN_WORDS:
        return False
    words = {word for word in _WORD_PATTERN.findall(text) if len(word) > 1 and word.islower()}
    return len(words) >= _MIN_LOWERCASE_WORDS


@cache
def _load_classifier() -> Any:
    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)


def detect_other_language(text: str) -> str | None:
    """Detect Latin-script text that is not in the target language, with a statistical classifier.

    A call costs about 50 microseconds, so callers first apply `has_target_word`.
    """
    code, probability = _load_classifier().classify(text)
    if code in _ACCEPTED_CODES or probability < _MIN_OTHER_PROBABILITY:
        return None
    if dict(_load_classifier().rank(text))[TARGET] > _MAX_TARGET_PROBABILITY:
        return None
    return _LANGUAGES_BY_CODE.get(code) or f"the language with the ISO 639 code {code}"
