"""Symmetrization heuristics for forward and reverse links (Koehn, Och and Marcu 2003)."""

import numpy as np

from dptools.alignment.config import Symmetrization
from dptools.arrays.ragged import Ragged, partition_by_cost
from dptools.arrays.types import BoolArray, Int32Array, Int64Array
from dptools.runtime.jit import kernel
from dptools.runtime.threads import map_in_threads

# Bit flags for the directions that contain a link.
_FORWARD, _REVERSE, _BOTH = 1, 2, 3
# How many of a link's two tokens must be unaligned for the final step to add it.
_NO_FINAL, _EITHER_UNALIGNED, _BOTH_UNALIGNED = 3, 1, 2
# By method: the direction flags that an initial link must have (0 for any), whether the grow-diag
# step runs, and the final step's condition.
_METHOD_PARAMETERS: dict[str, tuple[int, bool, int]] = {
    Symmetrization.INTERSECT: (_BOTH, False, _NO_FINAL),
    Symmetrization.UNION: (0, False, _NO_FINAL),
    Symmetrization.FORWARD: (_FORWARD, False, _NO_FINAL),
    Symmetrization.REVERSE: (_REVERSE, False, _NO_FINAL),
    Symmetrization.GROW_DIAG: (_BOTH, True, _NO_FINAL),
    Symmetrization.GROW_DIAG_FINAL: (_BOTH, True, _EITHER_UNALIGNED),
    Symmetrization.GROW_DIAG_FINAL_AND: (_BOTH, True, _BOTH_UNALIGNED),
}


@kernel
def _has_selected_neighbor(links: Int32Array, selected: BoolArray, link: int) -> bool:
    """Return whether a selected link is adjacent to `link`. `links` is (links, 2) and sorted."""
    for step in (-1, 1):
        neighbor = link + step
        while 0 <= neighbor < len(links) and abs(links[neighbor, 0] - links[link, 0]) <= 1:
            if selected[neighbor] and abs(links[neighbor, 1] - links[link, 1]) <= 1:
                return True
            neighbor += step
    return False


@kernel
def _select_links(
    union: Ragged,
    flags: Int64Array,
    max_length: int,
    initial_flags: int,
    grow: bool,
    min_unaligned: int,
) -> BoolArray:
    """Return a (links,) mask over the sorted rows of `union`, visiting links in atools' order."""
    mask = np.zeros(len(flags), np.bool_)
    # A position is aligned if its entry equals the current row, so the arrays need no reset.
    source_aligned, target_aligned = np.full(max_length, -1), np.full(max_length, -1)
    for row in range(len(union.offsets) - 1):
        start, end = union.offsets[row], union.offsets[row + 1]
        links, selected = union.values[start:end], mask[start:end]
        # Stage 0 selects the initial links, 1 grows them to a fixed point, and 2 and 3 are the
        # final step for the forward and the reverse links.
        stage = 0
        while stage < 4:
            changed = False
            for link in range(len(links)):
                if selected[link]:
                    continue
                i, j = links[link, 0], links[link, 1]
                unaligned = int(source_aligned[i] != row) + int(target_aligned[j] != row)
                if stage == 0:
                    accept = flags[start + link] & initial_flags == initial_flags
                elif stage == 1:
                    accept = (
                        grow and unaligned > 0 and _has_selected_neighbor(links, selected, link)
                    )
                else:
                    accept = unaligned >= min_unaligned and flags[start + link] & (stage - 1) != 0
                if accept:
                    selected[link] = changed = True
                    source_aligned[i] = target_aligned[j] = row
            stage += stage != 1 or not changed
    return mask


def _symmetrize_block(forward: Ragged, reverse: Ragged, method: str) -> Ragged:
    """Build the sorted union from packed (row, i, j, direction) keys, and select from it."""
    max_length = 1 + int(max(forward.values.max(initial=0), reverse.values.max(initial=0)))
    flagged_keys = [
        ((links.row_ids.astype(np.int64) * max_length + links.values[:, 0]) * max_length
         + links.values[:, 1]) * 4 + flag
        for links, flag in ((forward, _FORWARD), (reverse, _REVERSE))
    ]  # fmt: skip
    keys, flags = np.divmod(np.sort(np.concatenate(flagged_keys)), 4)
    starts = np.flatnonzero(np.diff(keys, prepend=-1))
    rows, cells = np.divmod(keys[starts], max_length * max_length)
    links = np.stack(np.divmod(cells, max_length), axis=1).astype(np.int32)
    row_boundaries = np.arange(forward.row_count + 1)
    union = Ragged(links, np.searchsorted(rows, row_boundaries))
    mask = _select_links(
        union, np.bitwise_or.reduceat(flags, starts), max_length, *_METHOD_PARAMETERS[method]
    )
    return Ragged(links[mask], np.searchsorted(rows[mask], row_boundaries))


def symmetrize_links(forward: Ragged, reverse: Ragged, method: str) -> Ragged:
    """Merge the links of both directions by `method`, a Symmetrization value, and sort each row.

    The values of both inputs and of the result are int32 (links, 2), source position first.
    """
    if not forward.row_count:
        return forward

    def symmetrize_rows(rows: tuple[int, int]) -> Ragged:
        return _symmetrize_block(forward.slice_rows(*rows), reverse.slice_rows(*rows), method)

    return Ragged.concatenate(
        list(map_in_threads(symmetrize_rows, partition_by_cost(forward.lengths + 1, 1 << 18)))
    )
