import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dptools.formats.number_parsing import parse_floats
from dptools.formats.serialization import MAX_FLOAT_BYTES, put_float


def parse_float(text):
    return parse_floats(np.frombuffer(text.encode(), np.uint8), np.int32([[0, len(text)]]))[0]


@given(st.floats(1, 10), st.integers(-37, 5), st.sampled_from([1, -1]))
def test_put_float_round_trip(mantissa, exponent, sign):
    value, buffer = sign * mantissa * 10.0**exponent, np.zeros(MAX_FLOAT_BYTES, np.uint8)
    text = buffer[: put_float(buffer, 0, value, 7)].tobytes().decode()
    assert float(text) == pytest.approx(value, rel=1e-6, abs=0)
    assert parse_float(text) == pytest.approx(float(text), rel=1e-12, abs=0)


@pytest.mark.parametrize("text", ["nan", "-inf", "-", ".", "1.2.3", "1e", "1e+", "1,5", "e5"])
def test_parse_floats_returns_nan_for_invalid_text(text):
    assert np.isnan(parse_float(text))
