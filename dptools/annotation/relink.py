"""Link each mark exclusively to the English pronoun that it translates.

An aligner leaves some marks unlinked, and links others to the translations of adjacent words.
Phrase pairs extracted from such lines delete the inserted pronoun or add spurious words to it.
"""

import numpy as np

from dptools.alignment.config import Symmetrization
from dptools.alignment.pairs import MAX_ALIGNED_TOKENS, SentencePairs
from dptools.alignment.symmetrize import symmetrize_links
from dptools.annotation.matching import look_up_english_ids, map_to_person_ids
from dptools.arrays.ragged import Ragged, partition_by_cost
from dptools.arrays.types import BoolArray, Int64Array, IntArray
from dptools.errors import UserError
from dptools.formats.tokens import TokenizedCorpus
from dptools.runtime.jit import kernel
from dptools.text.insertions import compute_mark_mask, convert_marks_to_words, split_marks
from dptools.text.inventory import INVENTORY

_BLOCK_TOKENS = 1 << 20


def _find_first_mismatch(expected: Ragged, actual: Ragged) -> int | None:
    """Return the index of the first row that differs, or None."""
    if np.array_equal(expected.offsets, actual.offsets) and np.array_equal(
        expected.values, actual.values
    ):
        return None
    return next(
        row
        for row in range(expected.row_count)
        if not np.array_equal(expected.get_row(row), actual.get_row(row))
    )


def remap_links(
    source: TokenizedCorpus, marked: TokenizedCorpus, links: Ragged, marked_name: str
) -> Ragged:
    """Map the `links` of `source` to the positions of the same tokens in `marked`.

    Links of marks in `source` are dropped. `marked_name` is the file name for error messages.
    """
    source_lines = source.lines.map_values(marked.vocabulary.find(source.words))
    corpora = source_lines, marked.lines
    masks = [Ragged(compute_mark_mask(corpus), corpus.lines.offsets) for corpus in (source, marked)]
    blocks = [links.slice_rows(0, 0)]
    for start, end in partition_by_cost(marked.lines.lengths + 1, _BLOCK_TOKENS):
        old_lines, new_lines, old_marks, new_marks, block_links = (
            ragged.slice_rows(start, end) for ragged in (*corpora, *masks, links)
        )
        row = _find_first_mismatch(
            old_lines.remove_values(old_marks.values), new_lines.remove_values(new_marks.values)
        )
        if row is not None:
            raise UserError(
                f"{marked_name}, line {start + row + 1}: without its marks, the line differs from "
                "the source tokens that the links index. Annotation may only insert marks."
            )
        index_map = np.full(len(old_lines.values), -1)
        index_map[~old_marks.values] = np.flatnonzero(~new_marks.values)
        rows, new_links = block_links.row_ids, block_links.values.copy()
        new_indices = index_map[old_lines.offsets[rows] + new_links[:, 0]]
        new_links[:, 0] = new_indices - new_lines.offsets[rows]
        blocks.append(Ragged(new_links, block_links.offsets).remove_values(new_indices < 0))
    return Ragged.concatenate(blocks)


@kernel
def _match_marks(
    source: Ragged,
    target: Ragged,
    links: Ragged,
    rows: IntArray,
    positions: IntArray,
    is_replaced: BoolArray,
) -> Int64Array:
    """Return the target position of each mark's English pronoun, or -1.

    `source` and `target` hold each token's person id, or -1. `rows` and `positions` are (marks,).
    `is_replaced`, (links,), is set for the links that conflict with the new ones.
    """
    matches = np.full(len(rows), -1)
    for mark in range(len(rows)):
        row, position = rows[mark], positions[mark]
        source_persons = source.values[source.offsets[row] : source.offsets[row + 1]]
        target_persons = target.values[target.offsets[row] : target.offsets[row + 1]]
        costs = np.full(len(target_persons), np.inf)
        for j in range(len(target_persons)):
            if target_persons[j] == source_persons[position]:
                costs[j] = abs(j / len(target_persons) - position / len(source_persons))
        for link in range(links.offsets[row], links.offsets[row + 1]):
            i, j = links.values[link]
            if (
                target_persons[j] == source_persons[i] == source_persons[position]
                and not is_replaced[link]
                and costs[j] >= 0
            ):
                costs[j] = -1 if i == position else np.inf
        if not len(costs) or costs.min() == np.inf:
            continue
        matches[mark] = best_j = costs.argmin()
        target_persons[best_j] = -1
        for link in range(links.offsets[row], links.offsets[row + 1]):
            is_replaced[link] |= (
                links.values[link, 0] == position or links.values[link, 1] == best_j
            )
    return matches


def relink_marks(marked: TokenizedCorpus, target: TokenizedCorpus, links: Ragged) -> Ragged:
    """Return `links` with each mark linked only to an English pronoun of the same person.

    A mark keeps such a pronoun if it is linked to one, and otherwise takes the nearest unmatched
    one. `marked` has no placeholders, and its marks count as tokens.
    """
    _, marks = split_marks(marked)
    preceding_mark_counts = np.arange(len(marks.rows)) - marks.rows.searchsorted(marks.rows)
    _, too_long = SentencePairs(marked.lines, target.lines).find_invalid_rows(MAX_ALIGNED_TOKENS)
    is_valid = (marks.pronoun_ids >= 0) & ~too_long[marks.rows]
    rows, positions = marks.rows[is_valid], (marks.positions + preceding_mark_counts)[is_valid]
    source = convert_marks_to_words(marked)
    source_persons = source.lines.map_values(
        INVENTORY.look_up_person_ids(source.words).astype(np.int32)
    )
    target_persons = map_to_person_ids(target.lines.map_values(look_up_english_ids(target.words)))
    is_replaced = np.zeros(len(links.values), bool)
    matches = _match_marks(source_persons, target_persons, links, rows, positions, is_replaced)
    is_matched = matches >= 0
    new_links = np.column_stack([positions, matches])[is_matched]
    links = links.remove_values(is_replaced).insert_values(
        rows[is_matched], np.zeros(len(new_links), int), new_links
    )
    # Intersecting the links with themselves sorts each row.
    return symmetrize_links(links, links, Symmetrization.INTERSECT)
