import io

import pytest

from dptools.errors import UserError
from dptools.formats.pharaoh import read_corpus_links, read_links, write_links
from dptools.formats.tokens import TokenizedCorpus


def test_links_round_trip(write):
    stream = io.BytesIO()
    write_links(read_links(write("links", "0-0  12-3\r\n\n1-0")), stream)
    assert stream.getvalue() == b"0-0 12-3\n\n1-0\n"


@pytest.mark.parametrize(
    ("links", "message"),
    [
        ("0-0\n0:1\n", "line 2: '0:1' is not a link"),
        ("0-0\n0-1 1-0\n", "line 2: link 1-0 is out of range for a pair of 1 and 2 tokens"),
        ("0-0\n", "links has 1, the corpus has 2"),
    ],
)
def test_read_corpus_links_rejects_invalid_links(write, links, message):
    with pytest.raises(UserError, match=message):
        read_corpus_links(
            write("links", links),
            TokenizedCorpus.from_lines(["a", "b"]),
            TokenizedCorpus.from_lines(["x", "y z"]),
        )
