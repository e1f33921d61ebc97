"""Resolution of a user's column selector, a header name or a 1-based number, to an index."""

from collections.abc import Sequence

from dptools.errors import UserError


class MissingColumnError(UserError):
    """A table lacks a required column. A workbook's other sheets may still be usable."""


def format_cells(cells: Sequence[str]) -> str:
    """Format truncated cells with their 1-based column numbers, for an error message."""
    return ", ".join(f"{number} {cell[:24]!r}" for number, cell in enumerate(cells, 1))


def resolve_column(
    selector: str, header: Sequence[str], *, role: str, table_name: str, option: str = "--columns"
) -> int:
    """Return the index in `header` that `selector` refers to.

    A unique, case-insensitive name takes precedence over a number. `role`, `table_name` and
    `option`, which sets the selector, appear only in the error message.
    """
    names = [cell.casefold() for cell in header]
    if names.count(selector.casefold()) == 1:
        return names.index(selector.casefold())
    if selector.isdecimal() and 1 <= int(selector) <= len(header):
        return int(selector) - 1
    raise (UserError if selector.casefold() in names else MissingColumnError)(
        f"{table_name} has no unique column '{selector}' for {role}. Its columns are: "
        f"{format_cells(header)}. Set {option} to '{role}=COLUMN', where COLUMN is a unique header "
        f"name or a number from 1 to {len(header)}."
    )
