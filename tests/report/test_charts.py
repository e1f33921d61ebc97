"""Tests of chart axes and series."""

from hypothesis import given
from hypothesis import strategies as st

from dptools.report.charts import Axis, Series


@given(st.lists(st.floats(-1e6, 1e6) | st.integers(0, 10**6), min_size=1))
def test_axis_covers_all_values_with_few_ticks(values):
    axis = Axis.from_values(values)
    assert 2 <= len(axis.ticks) <= 7
    assert all(-0.01 <= axis.normalize_value(value) <= 1.01 for value in values)


def test_downsampling_keeps_endpoints():
    points = Series(
        "loss", [(x, float("nan") if x == 0 else x) for x in range(5000)]
    ).downsampled_points
    assert (points[0], points[-1]) == ((1, 1), (4999, 4999))
    assert len(points) <= 301
