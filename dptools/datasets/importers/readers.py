"""Format detection and parsing of the files to import."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, filterfalse, islice
from operator import itemgetter

from dptools.datasets.importers.columns import extract_language_columns, extract_sheet_columns
from dptools.datasets.importers.config import ImportFormat
from dptools.datasets.importers.cue_pairing import SubtitleTrack, build_track
from dptools.datasets.importers.language_detection import (
    describe_other_language,
    detect_language,
    rank_language_tag,
    require_language,
)
from dptools.datasets.importers.records import extract_language_keys
from dptools.datasets.importers.segment_sets import SegmentSet, parse_segment_sets
from dptools.datasets.importers.segment_table import (
    SAMPLE_ROWS,
    SegmentTable,
    insert_document_breaks,
)
from dptools.datasets.language_id import has_target_word
from dptools.errors import UserError
from dptools.formats import subtitles
from dptools.formats.csv_tables import Row, detect_delimiter, parse_rows
from dptools.formats.document_types import XML_TYPE, detect_document_type_by_content
from dptools.formats.json_records import is_json
from dptools.formats.lines import MAX_STRUCTURED_CHARACTERS, get_display_name, read_batches
from dptools.formats.quoting import Quoting
from dptools.formats.spreadsheets import is_workbook
from dptools.formats.tables import read_workbook_tables
from dptools.formats.tmx import parse_tmx_units
from dptools.text.languages import SOURCE, TARGET, get_source_script_pattern

_TRIPLE_BAR_PATTERN = re.compile(r"(?:^| )\|\|\|(?: |$)")
# The document delimiters of mZPRT and of IWSLT's training files.
_DOCUMENT_START_PATTERN = re.compile(r"\s*(\[doc\]|</?doc\b[^<>]*>|<url>.*</url>)\s*")
_METADATA_PATTERN = re.compile(
    r"\s*<(keywords|speaker|talkid|title|description|reviewer|translator)\b.*(</\1>|/>)\s*"
)
# This many consecutive lines with tab-separated languages are a table, not stray tabs.
_MIN_TABLE_LINES = 5
# In a file named for SOURCE, this fraction of lines in its script decides the language.
_MIN_SOURCE_LINE_FRACTION = 0.1


type ParsedInput = SegmentTable | SubtitleTrack | SegmentSet


def _has_bilingual_cells(lines: Sequence[str]) -> bool:
    """Return whether `lines` have a delimiter that separates TARGET from another language."""
    delimiter = detect_delimiter(lines)
    rows = [
        [cell.strip('"') for cell in line.split(delimiter)] for line in lines if delimiter in line
    ]
    if 2 * len(rows) <= len(lines):
        return False
    # The first row may be a header.
    column_languages = [
        {
            detect_language(cells) or describe_other_language(cells)
            for cells in zip(*sample, strict=False)
        }
        for sample in (rows, rows[1:])
    ]
    if any(TARGET in languages and languages - {TARGET, None} for languages in column_languages):
        return True
    # Tabs are rare in prose, so one need not separate the languages in the same order throughout.
    return delimiter == "\t" and 2 * sum(
        {SOURCE, TARGET} <= {detect_language([cell]) for cell in cells} for cells in rows
    ) > len(lines)


def _is_named_source_text(name: str, lines: Sequence[str]) -> bool:
    """Return whether the extension of `name` denotes SOURCE, and `lines` are consistent with it."""
    suffix = subtitles.get_format_suffix(name).removeprefix(".")
    if rank_language_tag(suffix, SOURCE) is None or describe_other_language(lines):
        return False
    source_line_count = sum(bool(get_source_script_pattern().search(line)) for line in lines)
    return source_line_count > _MIN_SOURCE_LINE_FRACTION * len(lines)


def _detect_format(name: str, head: list[str]) -> ImportFormat:
    """Infer a file's format from its `name` and from `head`, its first lines."""
    subtitle_format = subtitles.detect_format_by_content(head) or subtitles.detect_format_by_name(
        name
    )
    if subtitle_format:
        return ImportFormat(subtitle_format)
    lines = [line[:10_000] for line in head if line.strip()] or [""]
    if lines[0].lstrip().startswith("<"):
        for format_, tag in (
            (ImportFormat.TMX, r"<tmx\b"),
            (ImportFormat.SGML, r"<(seg|srcset|refset|tstset|mteval|dataset)\b"),
        ):
            if re.search(tag, "\n".join(lines), re.IGNORECASE):
                return format_
    if is_json(name, head):
        return ImportFormat.JSON
    if 2 * sum(bool(_TRIPLE_BAR_PATTERN.search(line)) for line in lines) > len(lines):
        return ImportFormat.BARS
    if re.search(r"\.[ct]sv(\.[gx]z)?$", name.lower()):
        return ImportFormat.TABLE
    # IWSLT's training files are lines of text between lines of XML metadata.
    if (document_type := detect_document_type_by_content(head)) not in (None, XML_TYPE):
        raise UserError(
            f"{name} has an unsupported format: {document_type}. Convert it, or specify "
            f"--format {ImportFormat.LINES} to import its lines as text."
        )
    if _is_named_source_text(name, lines) and detect_delimiter(lines) != "\t":
        return ImportFormat.LINES
    return ImportFormat.TABLE if _has_bilingual_cells(lines) else ImportFormat.LINES


def _parse_triple_bar_rows(lines: Iterable[str], name: str) -> Iterator[Row]:
    field_count = 0
    for line_number, line in enumerate(lines, 1):
        cells = _TRIPLE_BAR_PATTERN.split(line) if line.strip() else []
        field_count = field_count or len(cells)
        if cells and len(cells) != field_count:
            raise UserError(
                f"{name}, line {line_number}: {len(cells)} fields delimited by |||, but the first "
                f"line has {field_count}. Escape a literal | as &#124;."
            )
        if field_count:
            yield Row(line_number, list(map(str.strip, cells)) or [""] * field_count)


def _list_variants(variants: Sequence[tuple[str, str]], language: str) -> list[str]:
    """Return the non-empty texts in `language` from (tag, text) pairs, the preferred one first."""
    ranked_texts = [
        (rank, text)
        for tag, text in variants
        if (rank := rank_language_tag(tag, language)) is not None and text.strip()
    ]
    return [text for _, text in sorted(ranked_texts, key=itemgetter(0))]


def _parse_tmx(lines: Iterable[str], name: str) -> SegmentTable:
    skipped_counts: Counter[str] = Counter()

    def generate_rows() -> Iterator[tuple[str, Row]]:
        tags: set[str] = set()
        has_pair = False
        for line_number, document, variants in parse_tmx_units(lines, name):
            sources, targets = (_list_variants(variants, side) for side in (SOURCE, TARGET))
            if not sources or not targets:
                skipped_counts[f"units without both {SOURCE} and {TARGET}"] += 1
                tags.update(tag for tag, _ in variants)
                continue
            if extra_count := len(sources) + len(targets) - 2:
                skipped_counts[f"further {SOURCE} or {TARGET} variants of a unit"] += extra_count
            has_pair = True
            yield document, Row(line_number, [sources[0], targets[0]])
        if tags and not has_pair:
            raise UserError(
                f"{name} has no unit with both {SOURCE} and {TARGET}. Its languages are: "
                f"{', '.join(sorted(tags))}."
            )

    return SegmentTable(
        name, "TMX", [SOURCE, TARGET], insert_document_breaks(generate_rows()), skipped_counts
    )


def _reject_table_rows(lines: Iterable[str], name: str) -> Iterator[str]:
    """Yield `lines`, and raise UserError if they turn into tab-separated sentence pairs."""
    rows: list[str] = []
    for line_number, line in enumerate(lines, 1):
        if "\t" not in line:
            rows.clear()
        elif len(rows := [*rows, line[:10_000]]) == _MIN_TABLE_LINES:
            cells = [cell for row in rows for cell in row.split("\t")]
            # Speaker names and identifiers have no distinctive target word.
            targets = filterfalse(get_source_script_pattern().search, cells)
            if any(map(has_target_word, targets)) and _has_bilingual_cells(rows):
                raise UserError(
                    f"{name}, line {line_number - len(rows) + 1}: tab-separated {SOURCE} and "
                    f"{TARGET}, in a file of monolingual lines. Split the file, or specify "
                    f"--format {ImportFormat.TABLE} or --format {ImportFormat.LINES}."
                )
            rows.clear()
        yield line


def _parse_plain_text(lines: Iterable[str], name: str) -> SegmentTable:
    skipped_counts: Counter[str] = Counter()

    def generate_rows() -> Iterator[Row]:
        for line_number, line in enumerate(lines, 1):
            # This test spares nearly all lines both patterns.
            if "<" not in line and "[" not in line:
                yield Row(line_number, [line])
            elif _METADATA_PATTERN.fullmatch(line):
                skipped_counts["lines of metadata"] += 1
            else:
                yield Row(line_number, ["" if _DOCUMENT_START_PATTERN.fullmatch(line) else line])

    rows = generate_rows()
    head = list(islice(rows, SAMPLE_ROWS))
    texts = [row.cells[0] for row in head if row.cells[0].strip()]
    language = SOURCE if _is_named_source_text(name, texts) else require_language(texts, name)
    return SegmentTable(name, "lines", [language], chain(head, rows), skipped_counts)


def read_file(
    path: str,
    encoding: str | None,
    format_: ImportFormat | None,
    column_overrides: Mapping[str, str],
    quoting: Quoting | None = None,
) -> Sequence[ParsedInput]:
    """Parse `path`, detecting `encoding`, `format_` and `quoting` if they are None.

    A workbook gives one input per sheet, and a monolingual SGML file one per source or reference.
    """
    if format_ == ImportFormat.XLSX or (
        format_ in (None, ImportFormat.TABLE) and is_workbook(path)
    ):
        return extract_sheet_columns(read_workbook_tables(path), column_overrides)
    name = get_display_name(path)
    lines = chain.from_iterable(read_batches(path, encoding, MAX_STRUCTURED_CHARACTERS))
    head = list(islice(lines, SAMPLE_ROWS))
    is_detected = format_ is None
    format_, lines = format_ or _detect_format(name, head), chain(head, lines)
    if format_ in subtitles.SubtitleFormat:
        parsed = subtitles.SubtitleFile.parse(([line] for line in lines), format_, name)
        return [build_track(parsed, name)]
    match format_:
        case ImportFormat.SGML:
            return parse_segment_sets(lines, name)
        case ImportFormat.TMX:
            return [_parse_tmx(lines, name)]
        case ImportFormat.LINES:
            checked_lines = _reject_table_rows(lines, name) if is_detected else lines
            return [_parse_plain_text(checked_lines, name)]
        case ImportFormat.JSON | ImportFormat.JSONL:
            return [extract_language_keys(lines, name, column_overrides)]
        case ImportFormat.BARS:
            description, rows = "||| pairs", _parse_triple_bar_rows(lines, name)
        case _:
            description, rows = "table", parse_rows(lines, name, quoting)
    return [extract_language_columns(name, description, rows, column_overrides)]
