"""Input of CSV, TSV, workbook and JSON files as rows of cells."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import NamedTuple

from dptools.errors import UserError
from dptools.formats.csv_tables import Row, build_row, parse_rows
from dptools.formats.json_records import expand_record, flatten_object, is_json, parse_records
from dptools.formats.lines import (
    MAX_STRUCTURED_CHARACTERS,
    InputPath,
    get_display_name,
    read_batches,
)
from dptools.formats.quoting import Quoting
from dptools.formats.spreadsheets import is_workbook, read_sheets

logger = logging.getLogger(__name__)

_INVALID_CHARACTER = re.compile("[\0\ud800-\udfff]")
# Every row has one cell per key, so unique keys would need quadratic memory.
_MAX_KEYS = 1000


class Table(NamedTuple):
    """The rows of a file or of one sheet. All rows have the same width."""

    name: str
    rows: Iterable[Row]
    # Whether the first row consists of JSON keys.
    has_generated_header: bool = False
    is_hidden: bool = False
    # The count of a sheet's non-empty rows.
    row_count: int = 0


def read_workbook_tables(source: InputPath) -> list[Table]:
    """Return one table per non-empty sheet."""
    return [
        Table(name, rows, is_hidden=is_hidden, row_count=sum(any(row.cells) for row in rows))
        for name, rows, is_hidden in read_sheets(source)
    ]


def _parse_json_rows(lines: Iterable[str], name: str, script: re.Pattern[str]) -> Iterator[Row]:
    """Yield the keys of all records, then one row per record with the first value of each list."""
    records = [
        (line_number, flatten_object(content))
        for record in parse_records(lines, name)
        for line_number, content in expand_record(record, script) or [record]
    ]
    keys = list(dict.fromkeys(key for _, fields in records for key in fields))
    if len(keys) > _MAX_KEYS:
        raise UserError(f"{name} exceeds the limit of {_MAX_KEYS:,} distinct keys.")
    list_keys = (key for _, fields in records for key, values in fields.items() if len(values) > 1)
    for key, count in Counter(list_keys).items():
        logger.warning(
            "%s: %r has several values in %d records; the first is used.", name, key, count
        )
    yield Row(0, keys)
    for line_number, fields in records:
        row = build_row(line_number, ((fields.get(key) or [""])[0] for key in keys))
        if any(map(_INVALID_CHARACTER.search, row.cells)):
            raise UserError(f"{name}, line {line_number}: a NUL or an unpaired surrogate.")
        yield row


def read_tables(
    source: InputPath, encoding: str | None, quoting: Quoting | None, script: re.Pattern[str]
) -> list[Table]:
    """Return the tables of `source`, detecting `encoding` and `quoting` if they are None."""
    if is_workbook(source):
        return read_workbook_tables(source)
    name = get_display_name(source)
    lines = chain.from_iterable(read_batches(source, encoding, MAX_STRUCTURED_CHARACTERS, script))
    head = list(islice(lines, 20))
    if is_json(name, head):
        rows = _parse_json_rows(chain(head, lines), name, script)
        return [Table(name, rows, has_generated_header=True)]
    return [Table(name, parse_rows(chain(head, lines), name, quoting))]
