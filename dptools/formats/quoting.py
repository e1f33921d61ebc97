"""Detection of whether the quotes in a TSV file enclose cells or are text.

Spreadsheets quote TSV cells, but most other programs do not.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from itertools import islice, tee
from typing import IO

from dptools.errors import UserError

_RAW_CELL = re.compile(r'(?:^|\t)(?:"((?:[^"]|"")*+)"|([^\t]*))')


class Quoting(StrEnum):
    """The meaning of a double quote in a table."""

    CSV = "csv"
    NONE = "none"


@dataclass
class _QuotedReading:
    """Statistics of a TSV file that is parsed with CSV quoting."""

    # The count of rows for each count of cells.
    widths: Counter[int] = field(default_factory=Counter)
    is_valid: bool = True
    # The first line of a cell with a line break and a tab, which may be several unquoted rows.
    merged_line_number: int | None = None
    has_doubled_quote: bool = False
    has_enclosed_separator: bool = False
    # A CSV writer never leaves a quote in an unquoted cell.
    has_bare_quote: bool = False
    # Whether the file is consistent with quoting all text, or all text that has a comma.
    quotes_all_text: bool = True
    quotes_commas: bool = True

    def add_row(self, line_number: int, text: str) -> None:
        """Update the statistics with the unparsed `text` of one row."""
        cells = _RAW_CELL.findall(text)
        self.widths[len(cells)] += 1
        is_possible_header = line_number == 1 and '"' not in text
        for quoted, bare in cells:
            if "\n" in quoted and "\t" in quoted:
                self.merged_line_number = self.merged_line_number or line_number
            elif "\n" in quoted or "\t" in quoted:
                self.has_enclosed_separator = True
            self.has_doubled_quote |= '"' in quoted
            self.has_bare_quote |= '"' in bare
            self.quotes_commas &= "," in quoted if quoted else "," not in bare
            if self.quotes_all_text and not is_possible_header:
                self.quotes_all_text = not any(map(str.isalpha, bare))


def _read_with_quoting(lines: Iterator[str]) -> _QuotedReading:
    parsed_lines, raw_lines = tee(lines)
    reader = csv.reader(parsed_lines, delimiter="\t", strict=True)
    reading, line_count = _QuotedReading(), 0
    try:
        for _ in reader:
            text = "".join(islice(raw_lines, reader.line_num - line_count))
            if text.strip():
                reading.add_row(line_count + 1, text.removesuffix("\n"))
            line_count = reader.line_num
    except csv.Error:
        reading.is_valid = False
    return reading


def _count_ragged_rows(widths: Counter[int]) -> int:
    """Return the count of rows that lack the most common width of two or more cells."""
    return widths.total() - max((count for width, count in widths.items() if width > 1), default=0)


def detect_tsv_quoting(stream: IO[str], name: str) -> Quoting:
    """Return the quoting that leaves fewer ragged rows in the whole of the seekable `stream`.

    In a tie, quotes are text unless they follow the convention of a CSV writer.
    """
    stream.seek(0)
    if not any('"' in line for line in stream):
        return Quoting.NONE
    stream.seek(0)
    ragged_line_count = _count_ragged_rows(
        Counter(line.count("\t") + 1 for line in stream if line.strip())
    )
    stream.seek(0)
    reading = _read_with_quoting(stream)
    ragged_row_count = _count_ragged_rows(reading.widths)
    needs_quotes = reading.has_doubled_quote or reading.has_enclosed_separator
    may_merge_rows = reading.merged_line_number and not needs_quotes
    if not reading.is_valid:
        # The parser then reports the invalid row of a file that is otherwise quoted.
        is_quoted = ragged_line_count > 0 and needs_quotes and not reading.has_bare_quote
    elif ragged_row_count < ragged_line_count and may_merge_rows:
        raise UserError(
            f"{name}, line {reading.merged_line_number}: a quote may start either a cell that "
            "spans lines, or a quotation that spans rows. Specify "
            f"--quoting {Quoting.CSV} for the former, or --quoting {Quoting.NONE} for the latter."
        )
    elif ragged_row_count != ragged_line_count:
        is_quoted = ragged_row_count < ragged_line_count
    elif reading.has_bare_quote or reading.merged_line_number:
        is_quoted = False
    else:
        is_quoted = needs_quotes or reading.quotes_all_text or reading.quotes_commas
    return Quoting.CSV if is_quoted else Quoting.NONE
