"""Parsing of the SGML and XML test sets of NIST, IWSLT and WMT."""

import html
import re
from collections.abc import Iterator
from enum import StrEnum
from typing import NamedTuple

from dptools.errors import UserError

# The test sets have unquoted attributes and unescaped ampersands, which XML parsers reject.
_TAG = re.compile(
    r"<!--(?:(?!<!--).)*?-->"
    r"|<(/?)(srcset|refset|tstset|doc|seg|src|ref|hyp|supplemental)(?![\w-])([^<>]*)>",
    re.IGNORECASE | re.DOTALL,
)
_ATTRIBUTE = re.compile(r"""\b(\w{1,20})\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s/]+))""")
_ENTITY = re.compile(r"&#?\w{1,10};")
_CDATA_SECTION = re.compile(r"<!\[CDATA\[((?:(?!<!\[CDATA\[).)*?)\]\]>", re.DOTALL)
_VERSION_ATTRIBUTES = ("sysid", "refid", "translator", "system", "lang")


class SegmentType(StrEnum):
    """What the element around a segment declares it to be."""

    TEXT = "source or reference"
    SYSTEM_OUTPUT = "system output"
    SUPPLEMENTAL = "supplemental text"


class Segment(NamedTuple):
    """One <seg> element."""

    version: str  # the source, or one of its translations
    document: str
    segment_id: str
    text: str
    line_number: int
    type: SegmentType
    language_tag: str  # empty unless the element around it has a lang attribute


def unescape_entities(text: str) -> str:
    """Unescape only entities that end in a semicolon: html.unescape would alter `cut&copy`."""
    return _ENTITY.sub(lambda match: html.unescape(match[0]), text)


def decode_content(text: str) -> str:
    """Return the text of an element's content, which may have entities and CDATA sections."""
    parts = _CDATA_SECTION.split(text)
    parts[::2] = map(unescape_entities, parts[::2])
    return "".join(parts)


def _classify_segment(version: str) -> SegmentType:
    """Return the type for `version`, which is an element name followed by attribute values."""
    element, *identifiers = version.lower().split() or [""]
    # A <tstset> with sysid="ref" is a reference that was wrapped like a submission.
    is_reference = any(re.fullmatch(r"ref(erence)?[-_.]?\w?", name) for name in identifiers)
    if element == "hyp" or (element == "tstset" and not is_reference):
        return SegmentType.SYSTEM_OUTPUT
    return SegmentType.SUPPLEMENTAL if element == "supplemental" else SegmentType.TEXT


def parse_sgml_segments(text: str, name: str) -> Iterator[Segment]:
    """Yield the segments of an SGML or XML test set, with entities still escaped."""
    element, language_tag, system, document, document_count = "", "", "", "", 0
    line_number, counted_offset, open_segment = 1, 0, None
    for tag in _TAG.finditer(text):
        if not tag[2]:
            continue
        line_number += text.count("\n", counted_offset, tag.start())
        counted_offset = tag.start()
        is_end_tag, tag_name = bool(tag[1]), tag[2].lower()
        attributes = {key.lower(): "".join(value) for key, *value in _ATTRIBUTE.findall(tag[3])}
        version_id = " ".join(attributes[key] for key in _VERSION_ATTRIBUTES if key in attributes)
        if open_segment and (is_end_tag, tag_name) != (True, "seg"):
            break
        if open_segment:
            yield open_segment[0]._replace(text=text[open_segment[1] : tag.start()].strip())
            open_segment = None
        elif tag_name == "seg" and is_end_tag:
            raise UserError(f"{name}, line {line_number}: this </seg> has no valid <seg> tag.")
        elif tag_name == "seg":
            version, segment_id = f"{element} {system}", attributes.get("id", "")
            segment = Segment(
                version,
                document,
                segment_id,
                "",
                line_number,
                _classify_segment(version),
                language_tag,
            )
            if tag[3].endswith("/"):
                yield segment
            else:
                open_segment = segment, tag.end()
        elif tag_name == "doc" and not is_end_tag:
            document_count += 1
            system = version_id
            document = attributes.get("docid") or attributes.get("id") or str(document_count)
        elif not is_end_tag:
            element, language_tag = f"{tag_name} {version_id}", attributes.get("lang", "")
    if open_segment:
        raise UserError(f"{name}, line {open_segment[0].line_number}: this <seg> is never closed.")
