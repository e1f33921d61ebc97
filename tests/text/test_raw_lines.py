import numpy as np
import pytest

from dptools.text.insertions import Insertions
from dptools.text.marks import render_line
from dptools.text.raw_lines import RawLines


@pytest.mark.parametrize(
    ("position", "expected"), [(1, "给<我><我的>钥匙"), (2, "给<我的><我>钥匙")]
)
def test_apply_insertions_orders_new_and_existing_marks_by_token(position, expected):
    insertion = Insertions(*(np.array([value]) for value in (0, position, 0, 1.0)))
    assert render_line(*RawLines(["给<我的>钥匙"]).apply_insertions(insertion)[0]) == expected
