import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from dptools.arrays.ragged import Ragged, partition_by_cost

ROWS = st.lists(st.lists(st.integers(0, 9), max_size=4), min_size=1, max_size=6)


def to_lists(ragged):
    return [ragged.get_row(index).tolist() for index in range(ragged.row_count)]


@given(ROWS, st.data())
def test_ragged_operations_match_lists(rows, data):
    ragged = Ragged.from_lists(rows)
    indices = data.draw(st.lists(st.integers(0, len(rows) - 1)))
    assert to_lists(ragged.take(np.array(indices, int))) == [rows[index] for index in indices]
    assert (
        to_lists(Ragged.concatenate([ragged.slice_rows(1, len(rows)), ragged])) == rows[1:] + rows
    )
    cleared = ragged.clear_rows(np.isin(np.arange(len(rows)), indices))
    assert to_lists(cleared) == [[] if index in indices else row for index, row in enumerate(rows)]


def test_insert_values_at_row_end_stays_in_row():
    rows, positions, values = np.array([[2, 1, 0, 0], [0, 0, 1, 1], [9, 8, 6, 7]])
    inserted = Ragged.from_lists([[1], [], [2]]).insert_values(rows, positions, values)
    assert to_lists(inserted) == [[1, 6, 7], [8], [9, 2]]


@given(st.lists(st.integers(0, 20), min_size=1), st.integers(1, 30))
def test_partition_by_cost_covers_each_row_once(costs, budget):
    ranges = list(partition_by_cost(np.array(costs), budget))
    assert [row for start, end in ranges for row in range(start, end)] == list(range(len(costs)))
    assert all(sum(costs[start : end - 1]) <= budget for start, end in ranges)
