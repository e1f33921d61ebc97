"""Parsing of CSV and TSV files, with delimiter detection."""

import csv
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, dropwhile, islice
from typing import NamedTuple

from dptools.errors import UserError
from dptools.formats.lines import split_carriage_return_lines
from dptools.formats.quoting import Quoting, detect_tsv_quoting

DELIMITERS = "\t,;"
_SAMPLE_LINES = 50


class Row(NamedTuple):
    """The cells of a row, and the 1-based number of its first line."""

    line_number: int
    cells: list[str]


def is_title_row(cells: Sequence[str]) -> bool:
    """Return whether at most one cell is non-empty, as in a title, a comment or Excel's `sep=`."""
    return sum(map(bool, cells)) < 2


def detect_delimiter(lines: Sequence[str]) -> str:
    """Return the delimiter that gives the most rows the first row's cell count.

    Ties go to the larger cell count. Frequency is unreliable: cells contain other delimiters.
    """

    def score_dialect(delimiter: str, has_quoting: bool) -> tuple[float, int]:
        quoting = csv.QUOTE_MINIMAL if has_quoting else csv.QUOTE_NONE
        try:
            rows = [row for row in csv.reader(lines, delimiter=delimiter, quoting=quoting) if row]  # type: ignore[arg-type]
        except csv.Error:
            return 0, 0
        cell_counts = [len(row) for row in dropwhile(is_title_row, rows)]
        if not cell_counts:
            return 0, 0
        return cell_counts.count(cell_counts[0]) / len(rows), cell_counts[0]

    dialects = [(delimiter, True) for delimiter in DELIMITERS]
    # Only TSV is commonly unquoted. A quoted reading wins a tie.
    return max([*dialects, ("\t", False)], key=lambda dialect: score_dialect(*dialect))[0]


def _split_rows(
    lines: Iterable[str], name: str, delimiter: str, quoting: Quoting | None
) -> Iterator[tuple[int, list[str]]]:
    """Yield the last line number and the cells of each row."""
    if quoting is None and delimiter == "\t":
        with tempfile.TemporaryFile("w+", encoding="utf-8", newline="\n") as spool:
            spool.writelines(lines)
            quoting = detect_tsv_quoting(spool, name)
            spool.seek(0)
            yield from _split_rows(spool, name, delimiter, quoting)
    elif quoting == Quoting.NONE:
        yield from enumerate((line.split(delimiter) for line in lines), 1)
    else:
        reader = csv.reader(lines, delimiter=delimiter, strict=True)
        yield from ((reader.line_num, cells) for cells in reader)


def _build_syntax_error(name: str, line_number: int, cause: object) -> UserError:
    return UserError(
        f"{name}, line {line_number}: {cause}. Quote each cell that contains a delimiter or a "
        'line break, and double each quote inside it (""). If quotes are ordinary text in this '
        f"file, specify --quoting {Quoting.NONE}."
    )


def build_row(line_number: int, cells: Iterable[str]) -> Row:
    """Return a row with the whitespace of each cell collapsed."""
    return Row(line_number, [" ".join(cell.split()) for cell in cells])


def _parse_unpadded_rows(lines: Iterable[str], name: str, quoting: Quoting | None) -> Iterator[Row]:
    terminated_lines = (
        line.replace("\r", " ") + "\n" for line in split_carriage_return_lines(lines)
    )
    sample_lines = list(islice(terminated_lines, _SAMPLE_LINES))
    delimiter, line_number = detect_delimiter(sample_lines), 1
    all_lines = chain(sample_lines, terminated_lines)
    try:
        for last_line_number, cells in _split_rows(all_lines, name, delimiter, quoting):
            yield build_row(line_number, cells)
            line_number = last_line_number + 1
    except csv.Error as error:
        raise _build_syntax_error(name, line_number, error) from None


def parse_rows(lines: Iterable[str], name: str, quoting: Quoting | None = None) -> Iterator[Row]:
    """Yield rows from the first non-empty one, padded to one width, with whitespace collapsed."""
    rows = dropwhile(lambda row: not any(row.cells), _parse_unpadded_rows(lines, name, quoting))
    sample_rows = list(islice(rows, _SAMPLE_LINES))
    column_counts = [len(row.cells) for row in sample_rows if not is_title_row(row.cells)]
    column_count = (
        column_counts[0]
        if column_counts
        else max((len(row.cells) for row in sample_rows), default=0)
    )
    for line_number, cells in chain(sample_rows, rows):
        if any(cells[column_count:]):
            raise _build_syntax_error(
                name, line_number, f"{len(cells)} cells, where the first row has {column_count}"
            )
        yield Row(line_number, cells[:column_count] + [""] * (column_count - len(cells)))
