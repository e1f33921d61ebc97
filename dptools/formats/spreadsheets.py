"""Input of xlsx, xls and ods workbooks."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

lazy import python_calamine

from dptools.errors import UserError
from dptools.formats.csv_tables import Row, build_row
from dptools.formats.lines import STDIN, InputPath, get_display_name, read_blocks

# The signatures of a zip archive and of an OLE compound file.
_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1")


class Sheet(NamedTuple):
    """A worksheet. Row and column numbers are those that a spreadsheet program shows."""

    name: str
    rows: list[Row]
    is_hidden: bool


def is_workbook(source: InputPath) -> bool:
    """Return whether `source` is a regular file that starts with a workbook's signature."""
    if source == STDIN or not Path(source).is_file():
        return False
    try:
        with Path(source).open("rb") as stream:
            return stream.read(8).startswith(_SIGNATURES)
    except OSError:
        # The reader of lines reports the error.
        return False


def _format_cell(value: object) -> str:
    # Spreadsheets store every number as a float, and display at most 15 digits.
    return f"{value:.15g}" if isinstance(value, float) else str(value)


def _parse_sheets(data: bytes, name: str) -> Iterator[Sheet]:
    with python_calamine.CalamineWorkbook.from_filelike(io.BytesIO(data)) as workbook:
        for metadata in workbook.sheets_metadata:
            if metadata.typ != python_calamine.SheetTypeEnum.WorkSheet:
                continue
            sheet = workbook.get_sheet_by_name(metadata.name, load_merged_cells=False)
            rows = [
                build_row(row_number, map(_format_cell, values))
                for row_number, values in enumerate(sheet.to_python(skip_empty_area=False), 1)
            ]
            if any(any(row.cells) for row in rows):
                is_hidden = metadata.visible != python_calamine.SheetVisibleEnum.Visible
                yield Sheet(f"{name}, sheet {metadata.name!r}", rows, is_hidden)


def read_sheets(source: InputPath) -> list[Sheet]:
    """Return the non-empty worksheets of `source`, at least one of which is visible."""
    name = get_display_name(source)
    try:
        sheets = list(_parse_sheets(b"".join(read_blocks(source)), name))
    except (python_calamine.CalamineError, OSError, EOFError) as error:
        raise UserError(
            f"{name} is not a readable workbook ({error}). Save it as xlsx without a password, "
            "or extract it if it is an archive."
        ) from None
    if all(sheet.is_hidden for sheet in sheets):
        raise UserError(f"{name} has no visible sheet that contains text.")
    return sheets
