"""Parsing of TMX translation memories."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple, cast
from xml.etree import ElementTree

from dptools.errors import UserError

_LANGUAGE_ATTRIBUTE = "{http://www.w3.org/XML/1998/namespace}lang"
# These elements contain the original file's formatting codes, not text.
_NATIVE_CODE_TAGS = {"bpt", "ept", "it", "ph", "ut"}
_BREAK_TYPES = {"lb", "pb", "cb", "x-br", "x-tab"}
_BREAK_CODE = re.compile(
    r"</?(?:\w+:)?(?:br|p|div|li|td|tr|tab|hr)\b|\\(?:[nrtN]|line|par|tab)\b|&nbsp;|\A\s+\Z",
    re.IGNORECASE,
)
# XML cannot contain these characters, so they can stand for removed codes.
_BREAK, _PLACEHOLDER = "\x01", "\x02"
_CODE_RUN = re.compile(f"(?<! ) *+[{_BREAK}{_PLACEHOLDER}][ {_BREAK}{_PLACEHOLDER}]*")
_WORD_BOUNDARY = re.compile("[A-Za-z0-9.,;:!?][A-Za-z0-9]")


class TranslationUnit(NamedTuple):
    """One <tu> element."""

    line_number: int  # of its end tag
    document: str  # empty if no property names one
    variants: list[tuple[str, str]]  # (language tag, text)


def _strip_namespace(tag: str) -> str:
    return tag.rpartition("}")[2]


def _replace_code_run(run: re.Match[str]) -> str:
    """Return a space where removing the codes in `run` would join two words."""
    neighbors = run.string[run.start() - 1 : run.start()] + run.string[run.end() : run.end() + 1]
    return " " if run[0].strip(_PLACEHOLDER) or _WORD_BOUNDARY.fullmatch(neighbors) else ""


def _extract_segment_text(segment: ElementTree.Element) -> str:
    if not len(segment):
        return segment.text or ""
    for element in segment.iter():
        if (tag := _strip_namespace(element.tag)) in _NATIVE_CODE_TAGS:
            is_break = element.get("type") in _BREAK_TYPES or _BREAK_CODE.search(element.text or "")
            element.text = _BREAK if is_break else _PLACEHOLDER if tag == "ph" else None
            element[:] = []
    return _CODE_RUN.sub(_replace_code_run, "".join(segment.itertext()))


def _parse_unit(unit: ElementTree.Element, line_number: int) -> TranslationUnit:
    variants = [
        (
            variant.get(_LANGUAGE_ATTRIBUTE) or variant.get("lang", ""),
            " ".join(map(_extract_segment_text, variant.iterfind("{*}seg"))),
        )
        for variant in unit.iterfind("{*}tuv")
    ]
    documents = (
        property_element.text or ""
        for property_element in unit.iterfind("{*}prop")
        if re.search("doc|file", property_element.get("type", "").lower())
    )
    return TranslationUnit(line_number, next(documents, ""), variants)


def parse_tmx_units(lines: Iterable[str], name: str) -> Iterator[TranslationUnit]:
    """Yield the translation units of a TMX file, without native codes."""
    parser: ElementTree.XMLPullParser = ElementTree.XMLPullParser(["start", "end"])
    body, line_number = None, 0

    def read_units() -> Iterator[TranslationUnit]:
        nonlocal body
        for event, element in cast(Iterator[tuple[str, ElementTree.Element]], parser.read_events()):
            if (event, _strip_namespace(element.tag)) == ("start", "body"):
                body = element
            elif (event, _strip_namespace(element.tag)) == ("end", "tu"):
                yield _parse_unit(element, line_number)
                (element if body is None else body).clear()

    try:
        for line in lines:
            line_number += 1
            parser.feed(f"{line}\n")
            yield from read_units()
        # Expat can defer parsing the last lines until the parser is closed.
        parser.close()
        yield from read_units()
    except ElementTree.ParseError as error:
        cause = str(error).rpartition(": ")[0]
        raise UserError(f"{name}, line {error.position[0]}: not XML ({cause}).") from None
