"""Reduction of tables and workbooks to their source and target columns."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, dropwhile, islice

from dptools.datasets.column_resolution import MissingColumnError
from dptools.datasets.importers.column_detection import (
    describe_columns,
    detect_columns,
    find_document_column,
    is_header,
)
from dptools.datasets.importers.config import DOCUMENT
from dptools.datasets.importers.segment_table import (
    SAMPLE_ROWS,
    SegmentTable,
    insert_document_breaks,
)
from dptools.errors import UserError
from dptools.formats.csv_tables import DELIMITERS, Row, is_title_row
from dptools.formats.lines import MAX_RAW_CHARACTERS
from dptools.formats.tables import Table
from dptools.text.languages import SOURCE, TARGET, get_source_script_pattern

# A delimiter at either end of at least two words of ASCII text. Tabs have become spaces.
_DELIMITED_TARGET = re.compile(
    rf"[{DELIMITERS} ][A-Z\"][!-~]*+ [ -~]++$|^[A-Z\"][!-~]*+ [ -~]+[{DELIMITERS} ](?![ -~])"
)


def _has_both_languages(cell: str) -> bool:
    """Return whether `cell` seems to be a whole row with another delimiter."""
    if len(cell) > MAX_RAW_CHARACTERS or not get_source_script_pattern().search(cell):
        return False
    return bool(_DELIMITED_TARGET.search(cell))


def _select_cells(
    rows: Iterable[Row],
    indices: Mapping[str, int],
    header: list[str] | None,
    skipped_counts: Counter[str],
) -> Iterator[tuple[str, Row]]:
    """Yield each row's document id and its two texts, or count the row in `skipped_counts`."""
    document, header_names, current_indices = "", set(header or ()), indices
    for line_number, cells in rows:
        source, target = cells[current_indices[SOURCE]], cells[current_indices[TARGET]]
        if header and source in header_names and sorted(cells) == sorted(header):
            # Concatenated files repeat the header, possibly in another order.
            skipped_counts["header"] += 1
            reordered = {role: cells.index(header[index]) for role, index in indices.items()}
            current_indices = indices if cells == header else reordered
            continue
        if not (source and target):
            if not (source or target) and any(cells):
                skipped_counts[f"rows with neither {SOURCE} nor {TARGET}"] += 1
                yield document, Row(line_number, ["", ""])
                continue
            if _has_both_languages(source or target):
                skipped_counts["rows with both languages in one cell"] += 1
                continue
        if DOCUMENT in indices:
            # A merged cell has its value only in its first row.
            document = cells[current_indices[DOCUMENT]] or document
        yield document, Row(line_number, [source, target])


def extract_language_columns(
    name: str, description: str, rows: Iterator[Row], column_overrides: Mapping[str, str]
) -> SegmentTable:
    """Reduce `rows` to their source and target cells, with document breaks.

    `column_overrides` maps a role to a header name or a 1-based number; other roles are detected.
    """
    head = list(islice(dropwhile(lambda row: not any(row.cells), rows), SAMPLE_ROWS))
    if not (sample := [row.cells for row in head if any(row.cells)]):
        raise UserError(f"{name} contains no text.")
    sample = list(dropwhile(is_title_row, sample)) or sample
    first_row, indices = sample[0], detect_columns(name, sample, column_overrides)
    skipped_counts: Counter[str] = Counter()
    uses_header_names = not all(map(str.isdecimal, column_overrides.values()))
    header = None
    if uses_header_names or is_header(first_row[indices[SOURCE]], first_row[indices[TARGET]]):
        header, header_end = first_row, [row.cells for row in head].index(first_row) + 1
        skipped_counts["header"] += sum(any(row.cells) for row in head[:header_end])
        head = head[header_end:]
        if (document_index := find_document_column(header)) is not None:
            indices.setdefault(DOCUMENT, document_index)
    else:
        # Above the first pair, a lone cell without the source script is a title or a comment.
        while is_title_row(head[0].cells) and head[0].cells != first_row:
            if get_source_script_pattern().search("".join(head[0].cells)):
                break
            if any(head.pop(0).cells):
                skipped_counts["title rows"] += 1
    labels = {role: f"column {index + 1}" for role, index in indices.items()}
    return SegmentTable(
        name,
        f"{description} {describe_columns(labels, len(first_row))}",
        [SOURCE, TARGET],
        insert_document_breaks(_select_cells(chain(head, rows), indices, header, skipped_counts)),
        skipped_counts,
    )


def extract_sheet_columns(
    sheets: Sequence[Table], column_overrides: Mapping[str, str]
) -> list[SegmentTable]:
    """Return a table for each visible sheet with both languages. The first counts the others."""
    tables, errors, skipped_counts = [], [], Counter[str]()
    for sheet in sheets:
        if sheet.is_hidden:
            skipped_counts[f"rows of {sheet.name}, which is hidden"] = sheet.row_count
            continue
        try:
            tables.append(
                extract_language_columns(sheet.name, "table", iter(sheet.rows), column_overrides)
            )
        except MissingColumnError as error:
            errors.append(error)
            skipped_counts[f"rows of {sheet.name}, which lacks a column"] = sheet.row_count
    if not tables:
        raise errors[0]
    tables[0].skipped_counts.update(skipped_counts)
    return tables
