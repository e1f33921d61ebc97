"""Detection of the language of a file or column, from its text or from a language tag."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache

from dptools.datasets.language_id import detect_other_script
from dptools.errors import UserError
from dptools.text.languages import SOURCE, TARGET, get_source_script_pattern, load_language_config

ENCODING_HINT = f"If the {SOURCE} text was decoded incorrectly, specify --encoding."

_MAX_SAMPLE_CHARACTERS = 200


def _sample_texts(texts: Iterable[str]) -> list[str]:
    return [text[:_MAX_SAMPLE_CHARACTERS] for text in texts if text.strip()]


def describe_other_language(texts: Iterable[str]) -> str | None:
    """Return the name of the language or script of most `texts`, unless it is SOURCE or Latin."""
    sample, pattern = _sample_texts(texts), get_source_script_pattern()
    votes = Counter(detect_other_script(text, len(pattern.findall(text))) for text in sample)
    return next((name for name, count in votes.items() if 2 * count > len(sample)), None)


def detect_language(texts: Iterable[str]) -> str | None:
    """Return SOURCE, TARGET or None by majority vote: either side may quote the other language."""
    texts = [text for text in texts if text.strip()]
    if 2 * sum(bool(get_source_script_pattern().search(text)) for text in texts) > len(texts):
        return None if describe_other_language(texts) else SOURCE
    letters = list(filter(str.isalpha, "".join(_sample_texts(texts))))
    alphabetic_count = sum(any(map(str.isalpha, text)) for text in texts)
    # Accented names can dominate a small sample. Pinyin's tone marks are not all in Latin-1.
    min_ascii_fraction = 0.5 if max(letters, default="") <= "\xff" else 0.8
    is_latin = sum(map(str.isascii, letters)) > min_ascii_fraction * len(letters)
    return TARGET if is_latin and 2 * alphabetic_count > len(texts) else None


def require_language(texts: Sequence[str], name: str) -> str:
    """Return the language of `texts`, from the file `name`. It must be SOURCE or TARGET."""
    if language := detect_language(texts):
        return language
    other_language = describe_other_language(texts)
    raise UserError(
        f"{name} is neither {SOURCE} or {TARGET} text nor in a supported format"
        f"{f': it is in {other_language}' if other_language else ''}. {ENCODING_HINT}"
    )


@cache
def rank_language_tag(tag: str, language: str) -> int | None:
    """Return the rank of a tag such as zh-CN for `language`, lowest first, or None for no match."""
    config = load_language_config(language)
    primary, *subtags = re.split("[-_]", tag.strip().lower())
    if primary not in config["names"] or set(subtags) & set(config.get("excluded_subtags", ())):
        return None
    preferred = config.get("preferred_subtags", ())
    return 0 if not subtags or not preferred or subtags[0] in preferred else 1
