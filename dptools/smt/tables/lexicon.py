"""Word translation probabilities, and the lexical weight of a phrase pair."""

from typing import NamedTuple

import numpy as np

from dptools.arrays.hashing import KeyIndex, find_slot, pack_pair_keys
from dptools.arrays.ragged import Ragged, partition_by_cost
from dptools.arrays.types import Float64Array, Int32Array, UInt64Array
from dptools.runtime.jit import inline_kernel
from dptools.smt.config import MAX_PHRASE_LENGTH

# Moses passes these probabilities through a text file with seven decimals.
_DECIMALS = 7


class Lexicon(NamedTuple):
    """A lexical translation table in one direction."""

    # A hash table from a (source word, target word) key to an index into `pair_probabilities`.
    slot_keys: UInt64Array
    slot_ids: Int32Array
    pair_probabilities: Float64Array  # (pair_count,) p(emitted word | conditioning word)
    null_probabilities: Float64Array  # (vocabulary_size,) p(emitted word | NULL)
    emits_source: bool


def _round_probabilities(probabilities: Float64Array) -> Float64Array:
    """Round to _DECIMALS decimals as Moses does, but never to 0."""
    rounded = probabilities.round(_DECIMALS)
    # numpy treats 1/1280 as a tie. Python, like Perl, rounds its exact binary value.
    is_near_tie = np.abs(probabilities * 10**_DECIMALS % 1 - 0.5) < 1e-6
    rounded[is_near_tie] = [
        round(value, _DECIMALS) for value in probabilities[is_near_tie].tolist()
    ]
    return np.maximum(rounded, 10.0**-_DECIMALS)


def estimate_lexicons(
    source: Ragged, target: Ragged, links: Ragged, vocabulary_sizes: tuple[int, int]
) -> tuple[Lexicon, Lexicon]:
    """Return the lexicons p(source | target) and p(target | source), by relative frequency."""
    pair_index = KeyIndex()
    counts = np.zeros(0, np.int64)
    null_counts = [np.zeros(size, np.int64) for size in vocabulary_sizes]
    for start, end in partition_by_cost(source.lengths + 1, 1 << 22):
        block = links.slice_rows(start, end)
        rows, words = block.row_ids, []
        for side, lines in enumerate(
            (source.slice_rows(start, end), target.slice_rows(start, end))
        ):
            positions = lines.offsets[rows] + block.values[:, side]
            words.append(lines.values[positions])
            null_counts[side] += np.bincount(
                np.delete(lines.values, positions), minlength=vocabulary_sizes[side]
            )
        new_counts = np.bincount(pair_index.add(pack_pair_keys(*words)), minlength=len(pair_index))
        new_counts[: len(counts)] += counts
        counts = new_counts
    keys = pair_index.keys()
    pair_words = (keys >> np.uint64(32)).astype(np.int32), keys.astype(np.int32)

    def build_lexicon(emitted_side: int) -> Lexicon:
        other_side = 1 - emitted_side
        totals = (
            np.bincount(pair_words[other_side], counts, vocabulary_sizes[other_side])
            + null_counts[other_side]
        )
        pair_probabilities = _round_probabilities(counts / totals[pair_words[other_side]])
        null_probabilities = _round_probabilities(
            null_counts[emitted_side] / np.maximum(null_counts[emitted_side].sum(), 1)
        )
        return Lexicon(*pair_index.slots, pair_probabilities, null_probabilities, emitted_side == 0)

    return build_lexicon(0), build_lexicon(1)


@inline_kernel
def get_link_mask(links: np.uint64, position: int, is_source: bool) -> int:
    """Return a bit mask of the opposite side's positions that are linked to `position`."""
    if not is_source:
        return int(np.int64(links >> np.uint64(MAX_PHRASE_LENGTH * position))) & (
            (1 << MAX_PHRASE_LENGTH) - 1
        )
    mask = 0
    for target_position in range(MAX_PHRASE_LENGTH):
        mask |= (
            int(np.int64(links >> np.uint64(MAX_PHRASE_LENGTH * target_position + position))) & 1
        ) << target_position
    return mask


@inline_kernel
def compute_lexical_weight(
    lexicon: Lexicon, source: Int32Array, target: Int32Array, links: np.uint64
) -> float:
    """Return the product, over the emitted words, of the mean probability over each one's links."""
    weight = 1.0
    emitted, conditioning = (source, target) if lexicon.emits_source else (target, source)
    for position in range(len(emitted)):
        mask = get_link_mask(links, position, lexicon.emits_source)
        total, link_count = 0.0, 0
        for other in range(len(conditioning) if mask else 0):
            if mask >> other & 1:
                i, j = (position, other) if lexicon.emits_source else (other, position)
                key = np.uint64(source[i]) << np.uint64(32) | np.uint64(target[j])
                slot = find_slot(lexicon.slot_keys, lexicon.slot_ids, key)
                total += float(lexicon.pair_probabilities[lexicon.slot_ids[slot]])
                link_count += 1
        weight *= (
            total / link_count if link_count else lexicon.null_probabilities[emitted[position]]
        )
    return weight
