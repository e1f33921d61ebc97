"""Detection of the speaker's name at the start of a subtitle line."""

import re
from functools import cache, lru_cache

import rjieba

from dptools.text.languages import SOURCE, TARGET, get_source_script_pattern, load_language_config

_LABEL = re.compile(
    r"[\[(（【](?P<enclosed>[^\[\]()（）【】<>]{1,30})[\])）】](?P<colon> ?[:：])?"
    r"|(?P<name>\w[\w .'’·•#-]{0,29}?) ?(?:[(（][^()（）<>]{1,20}[)）] ?)?"
    # A colon inside a time, a score, a URL or a path does not end a label.
    r"(?:：|:(?![!-~])|(?<![!-~]):(?![/\\]))(?!(?<=[0-9].)[0-9])"
)
_MAX_NAME_WORDS = 3
_MAX_SOURCE_NAME_CHARACTERS = 10
# jieba's part-of-speech tags. Those of nouns start with "n", and "x" is an unknown word.
# An adjective may precede the name, and a numeral or a suffix may follow it.
_NAME_TAGS = re.compile(r"(?:a )?(?:(?:n\w*|eng|x|b|j) )+(?:[mk] )?")


@cache
def _load_words(key: str) -> frozenset[str]:
    return frozenset(
        word for language in (SOURCE, TARGET) for word in load_language_config(language)[key]
    )


@lru_cache(maxsize=1024)
def _is_speaker_name(name: str) -> bool:
    """Return whether `name` is a name or a role, rather than the start of a sentence."""
    if name.lower().rstrip("0123456789 ") in _load_words("speaker_roles"):
        return True
    if name.lower() in _load_words("heading_words") or not any(map(str.isalpha, name)):
        return False
    if not get_source_script_pattern().search(name):
        words = name.split()
        is_identifier = bool(re.fullmatch(r"[A-Za-z]+[ _-]?[0-9]+", name))
        return is_identifier or (
            len(words) <= _MAX_NAME_WORDS and not any(word[0].islower() for word in words)
        )
    if len(name) > _MAX_SOURCE_NAME_CHARACTERS or " " in name:
        return False
    return bool(_NAME_TAGS.fullmatch("".join(f"{tag} " for _, tag in rjieba.tag(name))))


def find_label_end(text: str) -> int:
    """Return the length of the speaker label that `text` starts with, or 0 if there is none."""
    match = _LABEL.match(text)
    if match and (match["colon"] or _is_speaker_name(match["enclosed"] or match["name"])):
        return match.end()
    return 0
