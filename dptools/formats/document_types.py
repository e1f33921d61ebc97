"""Detection of structured documents, which processing line by line would corrupt."""

import re
from collections.abc import Iterable
from itertools import islice

from dptools.formats.lines import InputPath
from dptools.formats.subtitles import get_format_suffix

JSON_TYPE, XML_TYPE = "JSON", "XML or SGML"
_HEAD_LINES = 50
_HEAD_CHARACTERS = 5000
_JSON_STRING = r'"(?:[^"\\\n]|\\.)*+"'
# An object without nested objects, followed by a word on the same line.
_JSON_OBJECT_IN_PROSE = rf'\{{(?:{_JSON_STRING}|[^"{{}}\n])*+\}} *\w'
_XML_PROLOG = r"(?:<[?!][^>]*>\s*)*"
# The name of each type, its file extensions, and a pattern for its start. The first match applies.
_DOCUMENT_TYPES = [
    ("Bilibili JSON subtitles", ".bcc", r'(?s)\{(?=\s*").*?"body"\s*:\s*\[\s*\{[^{}]*"from"'),
    (
        JSON_TYPE,
        ".json .jsonl .json3",
        rf"(?!{_JSON_OBJECT_IN_PROSE})[\[\s]*\{{\s*{_JSON_STRING}\s*:"
        rf'|\[[\[\s0-9.,]*{_JSON_STRING}\s*(?:,\s*["0-9\[]|\]\s*(?:[,\]]|$))',
    ),
    ("TTML subtitles", ".ttml .dfxp .itt", rf"{_XML_PROLOG}<(?:tt:)?tt(?:\s|>\s*<)"),
    ("SAMI subtitles", ".smi .sami", rf"(?i){_XML_PROLOG}<sami\b"),
    ("HTML", ".html .htm", r"(?i)<!doctype html\b|<html\b[^<>]*(?:>\s*<|>?$)"),
    (
        XML_TYPE,
        ".xml .sgm .tmx .xlf .xliff .srv1 .srv2 .srv3",
        r"(?i)<\?xml\s|<!doctype|<(?:tmx|xliff|timedtext|transcript|srcset|mteval|resources)\b"
        # A root element with a child element. Inline tags, <unk> and marks are not roots.
        r"|<(?!unk|font|span|strong|ruby)[a-z][\w:.-]{2,}(?:\s[^<>]*)?>\s*"
        r"<[a-z][\w:.-]*(?:\s[^<>]*)?>(?s:.*)</",
    ),
    ("MicroDVD subtitles", ".sub", r"\{[0-9]+\}\{[0-9]*\}.*\n\{[0-9]+\}\{[0-9]*\}"),
    ("MPL2 subtitles", ".mpl", r"\[[0-9]+\]\[[0-9]+\].*\n\[[0-9]+\]\[[0-9]+\]"),
    (
        "LRC lyrics",
        ".lrc",
        # Without an ID tag or a fraction, [10:30] is a chat log's time or a verse number.
        r"(?:\[[a-zA-Z]+:.*\]\s*)+\[[0-9]+:[0-9]{2}[.\]]|\[[0-9]+:[0-9]{2}\.[0-9]+\]",
    ),
    ("SubViewer subtitles", ".sbv", r"\[INFORMATION\]|[0-9:]{7,}\.[0-9]+,[0-9:]{7,}\.[0-9]+\n"),
    ("Scenarist subtitles", ".scc", r"Scenarist_SCC"),
    ("a timestamped transcript", "", r"\[[0-9:.]{5,} --> [0-9:.]{5,}\]"),
    ("a gettext catalog", ".po .pot", r'(?:#.*\n)*msg(?:id|ctxt) "'),
]


def detect_document_type_by_content(lines: Iterable[str]) -> str | None:
    """Return the name of the structured document type that `lines` start with, or None."""
    head_lines = islice(filter(None, map(str.strip, lines)), _HEAD_LINES)
    head = "\n".join(line[:_HEAD_CHARACTERS] for line in head_lines)[:_HEAD_CHARACTERS]
    return next((name for name, _, pattern in _DOCUMENT_TYPES if re.match(pattern, head)), None)


def detect_document_type_by_name(path: InputPath) -> str | None:
    """Return the name of the structured document type that the file extension indicates."""
    suffix = get_format_suffix(path)
    return next((name for name, suffixes, _ in _DOCUMENT_TYPES if suffix in suffixes.split()), None)
