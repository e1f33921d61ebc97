"""Moses-compatible English tokenization and detokenization."""

__lazy_modules__ = ["sacremoses"]

import re
import unicodedata
from functools import cache, lru_cache
from typing import Any

from sacremoses import MosesDetokenizer, MosesTokenizer

from dptools.formats.escapes import MARKUP_PATTERN, escape_text, unescape_text
from dptools.text.languages import TARGET, load_language_config
from dptools.text.normalization import CharacterTable, normalize_character

_NORMALIZATION_TABLE = CharacterTable(normalize_character)
_CLITICS = frozenset(load_language_config(TARGET)["clitics"])
_NEGATION = load_language_config(TARGET)["treebank_negation"]
_SENTENCE_ENDS = re.escape("".join(load_language_config(TARGET)["sentence_ends"]))
_MISSING_SPACE_PATTERN = re.compile(
    r"""(?<=[a-z][a-z]\.)(?=[A-Z](?:[a-z']|$))  # two concatenated subtitle lines
    | (?<=^-)(?=[^\W\d])                        # a dialogue dash
    | (?<=--)(?=\w) | (?<=\w)(?=--)             # interrupted speech""",
    re.VERBOSE,
)
_SENTENCE_START_PATTERN = re.compile(
    rf"""(^|(?<!\.)[{_SENTENCE_ENDS}] )([-"'(\[ ]*)([a-z])(?![a-z]*[A-Z]|\S*(?:[@_]|://))"""
)
# Token sequences that were written without spaces. Moses's detokenizer does not rejoin them.
_SPLIT_LITERAL_PATTERN = re.compile(
    r"""(?<!\S)(?:
        [a-z]{2,9}\ :\ /\ /\ \w[\w.-]*(?:\ :\ \d+)?                # a URL's scheme and host,
          (?:\ [/\#_%~+]\ [\w.-]+|\ [?&]\ [\w.-]+\ =\ [\w.-]+)*    # and its path and query
      | [\w.-]{1,64}(?:\ [_+]\ [\w.-]+){0,5}\ @\ [\w-]+\.[\w.-]+   # an email address
      | \w[\w.-]*(?:\ [/_]\ \w[\w.-]*)+                      # and/or, 24/7, user_id
      | \d+(?:-\d+)?(?:\ :\ \d+(?:-\d+|[ap]\.?m\.?)?)+             # 10:30, 16:9
      | [A-Z]{1,2}\ &\ [A-Z]s? | [A-Z]\ (?:\+\ \+|\#(?!\ \d)) | \#\ \d+   # R&D, C++, C#, #1
    )(?!\S)""",
    re.VERBOSE,
)
_PADDED_BRACKETS_PATTERN = re.compile(r"< ([^<>]{1,60}) >")


@cache
def _get_moses_tokenizer() -> Any:
    return MosesTokenizer(TARGET)


@cache
def _get_moses_detokenizer() -> Any:
    return MosesDetokenizer(TARGET)


def _split_pretoken(pretoken: str) -> list[str]:
    if pretoken.isalpha() or pretoken.lower() in _CLITICS or MARKUP_PATTERN.fullmatch(pretoken):
        return [pretoken]
    # The uppercase sentinels make the result independent of the position in the line and of the
    # next word's case: Moses does not split off a period that a lowercase word follows.
    return _get_moses_tokenizer().tokenize(
        f"A {_MISSING_SPACE_PATTERN.sub(' ', pretoken)} A", escape=False
    )[1:-1]


@lru_cache(maxsize=1 << 19)
def _tokenize_chunk(chunk: str) -> str:
    """Tokenize a whitespace-delimited chunk. With the cache, about 1% reach sacremoses."""
    pretokens = " ".join(MARKUP_PATTERN.split(chunk.translate(_NORMALIZATION_TABLE))).split()
    return escape_text(
        " ".join(token for pretoken in pretokens for token in _split_pretoken(pretoken))
    )


def tokenize_line(line: str) -> str:
    """Convert a line to escaped tokens. Tokenized or escaped input gives the same result as raw."""
    if not line.isascii():
        line = unicodedata.normalize("NFC", line.translate(_NORMALIZATION_TABLE))
    chunks = unescape_text(line).replace(f" {_NEGATION}", _NEGATION).replace(" @-@ ", "-").split()
    return " ".join(filter(None, map(_tokenize_chunk, chunks)))


def detokenize_preserving_case(tokens: str) -> str:
    """Detokenize a line of escaped tokens without changing their case."""
    text = _get_moses_detokenizer().detokenize(unescape_text(tokens).split(), unescape=False)
    return _PADDED_BRACKETS_PATTERN.sub(r"<\1>", text)


def detokenize_line(tokens: str) -> str:
    """Detokenize a line of escaped tokens, rejoin its literals, and capitalize each sentence."""
    joined_tokens = _SPLIT_LITERAL_PATTERN.sub(
        lambda match: match[0].replace(" ", ""), unescape_text(tokens)
    )
    text = detokenize_preserving_case(escape_text(joined_tokens))
    return _SENTENCE_START_PATTERN.sub(lambda match: match[1] + match[2] + match[3].upper(), text)
