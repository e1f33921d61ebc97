"""The symmetrization heuristics and dp-symmetrize."""

import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dptools.alignment.symmetrize import symmetrize_links
from dptools.arrays.ragged import Ragged, compute_offsets

LINKS = st.sets(st.tuples(st.integers(0, 5), st.integers(0, 5)), max_size=8)
ATOOLS_METHODS = ["intersect", "grow-diag", "grow-diag-final-and", "grow-diag-final", "union"]


def symmetrize_lists(pairs, method):
    sides = [
        Ragged(
            np.int32([link for row in rows for link in row]).reshape(-1, 2),
            compute_offsets([len(row) for row in rows]),
        )
        for rows in zip(*pairs, strict=True)
    ]
    merged = symmetrize_links(*sides, method)
    return [list(map(tuple, merged.get_row(row).tolist())) for row in range(merged.row_count)]


@pytest.mark.parametrize(
    ("method", "added_links"),
    [
        ("intersect", []),
        ("grow-diag", [(1, 1), (2, 1)]),
        ("grow-diag-final-and", [(1, 1), (2, 1), (5, 5)]),
        ("grow-diag-final", [(1, 1), (2, 1), (5, 5), (7, 0)]),
        ("union", [(0, 5), (1, 1), (2, 1), (5, 5), (7, 0)]),
        ("forward", [(1, 1), (5, 5)]),
        ("reverse", [(0, 5), (2, 1), (7, 0)]),
    ],
)
def test_symmetrize_matches_worked_example(method, added_links):
    pair = [(0, 0), (1, 1), (5, 5)], [(0, 0), (0, 5), (2, 1), (7, 0)]
    assert symmetrize_lists([pair, ([], [])], method) == [[(0, 0), *added_links], []]


@given(st.lists(st.tuples(LINKS, LINKS), min_size=1, max_size=4), st.sampled_from(ATOOLS_METHODS))
def test_symmetrize_is_row_independent_and_between_intersection_and_union(pairs, method):
    merged = symmetrize_lists(pairs, method)
    assert merged == [symmetrize_lists([pair], method)[0] for pair in pairs]
    for (forward, reverse), links in zip(pairs, merged, strict=True):
        assert forward & reverse <= set(links) <= forward | reverse


@given(LINKS, LINKS)
def test_grow_diag_reaches_fixed_point(forward, reverse):
    links = set(symmetrize_lists([(forward, reverse)], "grow-diag")[0])
    for i, j in (forward | reverse) - links:
        has_unaligned_token = all(i != a for a, _ in links) or all(j != b for _, b in links)
        assert not (
            has_unaligned_token and any(abs(i - a) <= 1 and abs(j - b) <= 1 for a, b in links)
        )


def test_symmetrize_command_rejects_unequal_line_counts(run, write):
    result = run("dp-symmetrize", write("a", "0-0\n"), write("b", "0-0\n\n"), fails=True)
    assert "a has 1" in result.stderr
    assert not result.stdout


@pytest.mark.skipif(not shutil.which("atools"), reason="needs fast_align's atools")
@pytest.mark.parametrize("method", ATOOLS_METHODS)
def test_symmetrize_matches_atools(run, write, method):
    positions = np.random.default_rng(0).integers(0, 7, (200, 2, 7)).tolist()
    pairs = [([(i, j) for j, i in enumerate(a)], list(enumerate(b))) for a, b in positions]

    def format_links(rows):
        return "".join(" ".join(f"{i}-{j}" for i, j in row) + "\n" for row in rows)

    forward, reverse = (
        write(str(side), format_links(pair[side] for pair in pairs)) for side in (0, 1)
    )
    expected = run("atools", "-i", forward, "-j", reverse, "-c", method).stdout
    assert format_links(symmetrize_lists(pairs, method)) == expected
