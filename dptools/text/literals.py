"""Detection of literals: the spans of a raw source line that must not be translated or split.

Literals are not enumerated by format. Every letter, digit or symbol outside the source script
belongs to one, with the punctuation that connects it to the next.
"""

import unicodedata
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from enum import StrEnum
from operator import attrgetter
from typing import NamedTuple

import regex

from dptools.formats.escapes import ENTITY_PATTERN
from dptools.text.languages import PAUSE, SOURCE, load_language_config
from dptools.text.numbers import convert_suffixed_number


class LiteralType(StrEnum):
    """The types of literal that translation treats differently."""

    TAG = "tag"  # HTML, XML, BBCode or ASS markup, or an escaped line break
    EMOJI = "emoji"  # or other pictographic symbols
    LINE_LABEL = "line_label"  # an item number or a bracketed timestamp that starts a line
    POSITIONAL = "positional"  # has a format placeholder that is bound by its order, such as %s
    INTEGER = "integer"  # digits without a sign or a separator
    CONVERTED = "converted"  # a number with a negative prefix, or a magnitude or month suffix
    WORD = "word"  # ASCII letters and digits only
    TEXT = "text"  # any other literal


class Literal(NamedTuple):
    """The span [start, end) of a line, and the `text` that a translation must have for it."""

    start: int
    end: int
    text: str
    type: LiteralType


_CONFIG = load_language_config(SOURCE)
_SCRIPT = rf"\p{{Script={_CONFIG['script']}}}"
SOURCE_LETTER_PATTERN = regex.compile(_SCRIPT)
# A group is named for its LiteralType. A match of the group `excluded` is not a literal.
_ATOM_PATTERN = regex.compile(
    rf"""(?=[^{_SCRIPT}]|\L<loanwords>)(?:
      (?P<excluded>\L<loanwords>|{ENTITY_PATTERN.pattern.replace("#", "[#]")})
    | (?P<line_label>\A(?:
        \[\d[-\d:/. ]*+\] | [(（]\d{{1,3}}[)）] | \d{{1,3}}[.)）](?=\ *{_SCRIPT})))
    | (?P<tag>
        </?[A-Za-z0-9][-A-Za-z0-9_:.]*+
          (?:(?:\s+[-A-Za-z0-9_:@.]++|(?==))(?:\s*=\s*(?:"[^"<]*"|'[^'<]*'|[^\s<>"']++))?){{0,50}}+
          \s*/?>
        | <!--[^<>]*--> | \{{\\[^{{}}]*\}} | \\[nN](?![A-Za-z])
        | \[/?(?:[bisu]|url|color|size|font|img|quote|code)(?:=[^\[\]\s]*)?\])
    | (?P<positional>(?<!\d)%[-+\#0]?\d*+(?:\.\d+)?l{{0,2}}[A-Za-z@] | \{{(?:[:!][^{{}}]*)?\}})
    | (?P<emoji>(?:(?=[[\p{{So}}\p{{Extended_Pictographic}}]--[{PAUSE}{_SCRIPT}]])\X)+
        | (?<![!-~])(?:[:;]-?[()](?!\S)|\^_*\^(?![!-~])))
    | (?P<text>
        # A URL has source letters only at the start of a path segment, value or fragment. They are
        # running text if they follow the host of a URL that is not delimited on the left.
        (?:[A-Za-z]{{2,9}}://|www\.)
          (?:[[!-~]--[<>"]]{{0,200}}[/=\#](?={_SCRIPT})(?<!{_SCRIPT}[A-Za-z]+://[^/]*/){_SCRIPT}++)++
        # A path has source letters only in a directory name, or before a file name's extension.
        | (?:[A-Za-z]:\\(?:[\w.-]++\\)+
            | (?<![A-Za-z0-9/])(?:~|\.{{0,2}}/[A-Za-z][-A-Za-z0-9_.]*+)/(?:[\w.-]++/)*)
          (?:[\w-]++(?=\.[A-Za-z0-9]))?
        | \{{\{{[^{{}}]*\}}\}} | \{{%[^{{}}]*%\}} | \{{[\w.]++(?:[:!,][^{{}}{_SCRIPT}]*)?\}}
        | %\(\w++\)[-+\#0-9.]*[a-z] | `[^`{_SCRIPT}]+` | &\#?[A-Za-z0-9]++;
        | (?:[[\p{{L}}\p{{N}}]--{_SCRIPT}]\p{{M}}*+|(?<=\d)[：．／－～](?=\d))++
        | [[\p{{Sc}}\p{{Sm}}]--[\x00-\x7f～｜＜＞]])
    )""",
    regex.VERBOSE | regex.VERSION1,
    loanwords=_CONFIG["literals"]["loanwords"],
)
_CONNECTOR_PATTERN = regex.compile(r"[ -~\xa0\u2009\u202f’‐‑–·′″＠＿\p{Cf}]*")
# Signs and sigils before a literal, such as those of -5, $1, .NET, --force and ../bin.
_PREFIX_PATTERN = regex.compile(r"(?r)(?:(?<!\.)\.{1,2}/|[-+－$#@/\\~_%&*^]){0,4}(?:(?<!\.)\.)?")
_SUFFIX_PATTERN = regex.compile(
    r"""(?:\(\)|\[\]|[%％‰‱′″+#$/\\_=*]|(?<=\d'\d\d?)"){0,4}(?:(?<=\.\p{L})\.(?!\.))?"""
)
_OPENING_BRACKETS = {")": "(", "]": "[", "}": "{", ">": "<", '"': '"'}
_INTEGER_PATTERN = regex.compile(r"[0-9０-９]+")
_WORD_PATTERN = regex.compile(r"[A-Za-z0-9]+")
_DECIMAL_PATTERN = regex.compile(r"[0-9]+(?:\.[0-9]+)?[℃℉]?")
_NEGATIVE_PREFIX: str = _CONFIG["literals"]["negative_prefix"]
_SUFFIX_LOOKAHEAD = 32


def _merge_atoms(text: str) -> Iterator[tuple[int, int, LiteralType]]:
    """Yield (start, end, type) of each sequence of atoms with only connectors between them."""
    start, end, types = 0, 0, set[LiteralType]()

    def get_span() -> tuple[int, int, LiteralType]:
        if len(types) == 1:
            return start, end, next(iter(types))
        return start, end, LiteralType.POSITIONAL if "positional" in types else LiteralType.TEXT

    for atom in _ATOM_PATTERN.finditer(text):
        if atom.lastgroup == "excluded":
            continue
        atom_type = LiteralType(atom.lastgroup or "")
        if atom_type == LiteralType.TAG:
            # A type parameter, as in List<int>, is part of the preceding name.
            is_connected = atom.start() == end and atom[0][0] == "<" and atom[0][1] != "/"
        else:
            is_connected = bool(_CONNECTOR_PATTERN.fullmatch(text, end, atom.start()))
        if types and not (is_connected and types != {LiteralType.TAG}):
            yield get_span()
            types = set()
        start, end = start if types else atom.start(), atom.end()
        types.add(atom_type)
    if types:
        yield get_span()


def _extend_span(text: str, start: int, end: int, min_start: int, max_end: int) -> tuple[int, int]:
    """Extend [start, end) over its signs and suffixes, and the brackets that balance it."""
    if prefix := _PREFIX_PATTERN.match(text, min_start, start):
        start = prefix.start()
    if suffix := _SUFFIX_PATTERN.match(text, end, max_end):
        end = suffix.end()
    counts = Counter(text[start:end])

    def is_unbalanced(bracket: str, opposite: str) -> bool:
        return (
            counts[bracket] % 2 == 1 if bracket == opposite else counts[bracket] < counts[opposite]
        )

    while (
        end < max_end
        and text[end] in _OPENING_BRACKETS
        and is_unbalanced(text[end], _OPENING_BRACKETS[text[end]])
    ):
        counts[text[end]] += 1
        end += 1
    for closing, opening in _OPENING_BRACKETS.items():
        if start > min_start and text[start - 1] == opening and is_unbalanced(opening, closing):
            start -= 1
    return start, end


def _build_literal(text: str, start: int, end: int, literal_type: LiteralType) -> Literal:
    """Return the literal of a span, with the most specific type."""
    span = text[start:end]
    if is_integer := _INTEGER_PATTERN.fullmatch(span):
        span = unicodedata.normalize("NFKC", span)
    if converted := convert_suffixed_number(span, text[end : end + _SUFFIX_LOOKAHEAD]):
        return Literal(start, end + converted[1], converted[0], LiteralType.CONVERTED)
    if _DECIMAL_PATTERN.fullmatch(span) and text.endswith(_NEGATIVE_PREFIX, 0, start):
        return Literal(start - len(_NEGATIVE_PREFIX), end, f"-{span}", LiteralType.CONVERTED)
    if _WORD_PATTERN.fullmatch(span):
        literal_type = LiteralType.INTEGER if is_integer else LiteralType.WORD
    return Literal(start, end, span, literal_type)


def find_literals(text: str) -> list[Literal]:
    """Return the literals of a raw line without marks, in order. They do not overlap."""
    spans = list(_merge_atoms(text))
    literals: list[Literal] = []
    for index, (start, end, literal_type) in enumerate(spans):
        # A converted amount may include the start of this span, or all of it.
        min_start = literals[-1].end if literals else 0
        if (start := max(start, min_start)) >= end:
            continue
        if literal_type not in (LiteralType.TAG, LiteralType.EMOJI, LiteralType.LINE_LABEL):
            max_end = spans[index + 1][0] if index + 1 < len(spans) else len(text)
            start, end = _extend_span(text, start, end, min_start, max_end)
        literals.append(_build_literal(text, start, end, literal_type))
    return literals


def has_source_text(text: str, literals: Sequence[Literal]) -> bool:
    """Return whether `text` has a source letter to translate, given its `literals`."""
    start = 0
    for literal in literals:
        if literal.type != LiteralType.CONVERTED:
            if SOURCE_LETTER_PATTERN.search(text, start, literal.start):
                return True
            start = literal.end
    return bool(SOURCE_LETTER_PATTERN.search(text, start))


def find_enclosing_literal(literals: Sequence[Literal], offset: int) -> Literal | None:
    """Return the literal that an insertion at character `offset` would split, if there is one."""
    index = bisect_left(literals, offset, key=attrgetter("start"))
    return literals[index - 1] if index and offset < literals[index - 1].end else None
