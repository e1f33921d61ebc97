from hypothesis import given
from hypothesis import strategies as st

from dptools.formats.escapes import escape_text, unescape_text


@given(st.lists(st.sampled_from([*"&|<>'\"[]a;", "&amp;", "&lt;"])).map("".join))
def test_escape_removes_reserved_characters_and_round_trips(text):
    assert not set(escape_text(text)) & set("|<>'\"[]")
    assert unescape_text(escape_text(text)) == text
