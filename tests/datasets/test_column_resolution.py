import pytest

from dptools.datasets.column_resolution import resolve_column
from dptools.errors import UserError

HEADER = ["Title", "text", "TEXT", "1"]


@pytest.mark.parametrize(("selector", "expected"), [("title", 0), ("3", 2), ("4", 3), ("1", 3)])
def test_resolve_column_prefers_name_to_number(selector, expected):
    assert resolve_column(selector, HEADER, role="en", table_name="a.csv") == expected


@pytest.mark.parametrize("selector", ["missing", "text", "0", "5", "-1"])
def test_resolve_column_rejects_unknown_or_ambiguous_selector(selector):
    with pytest.raises(UserError, match=rf"a\.csv .* '{selector}' for en.* 1 'Title'.*--columns"):
        resolve_column(selector, HEADER, role="en", table_name="a.csv")
