"""Match English pronouns to source pronouns, and bound the positions of the unmatched ones.

A missing link is an unreliable indicator of a dropped pronoun: aligners link a dropped pronoun to
the adjacent verb, and often leave an overt pronoun unlinked. An English pronoun therefore counts as
dropped when no unmatched source pronoun of the same person remains.
"""

import logging
from typing import NamedTuple

import numpy as np

from dptools.alignment.pairs import MAX_ALIGNED_TOKENS, SentencePairs
from dptools.arrays.ragged import Ragged
from dptools.arrays.types import Array, BoolArray, Int32Array, Int64Array, IntArray
from dptools.formats.tokens import TokenizedCorpus
from dptools.runtime.jit import kernel
from dptools.text.inventory import INVENTORY
from dptools.text.languages import SOURCE, load_language_config

logger = logging.getLogger(__name__)

# Sentinel values of Mentions.source_positions.
DROPPED, UNLINKED = -1, -2
_ANY_PERSON = 100


class Mentions(NamedTuple):
    """Occurrences of English pronouns in corpus order, as parallel (mentions,) arrays."""

    rows: Int64Array
    target_positions: Int64Array
    # The position of the linked source pronoun, UNLINKED for a match without one, or DROPPED.
    source_positions: Int64Array
    # The alignment bounds: the inclusive range of source positions between the neighbors' links.
    lower_bounds: Int64Array
    upper_bounds: Int64Array
    english_ids: Int32Array  # indices into INVENTORY.english_pronouns

    def take(self, indices: IntArray | BoolArray | slice) -> "Mentions":
        """Return the mentions that `indices` selects."""
        columns: list[Array] = [column[indices] for column in self]
        return Mentions(*columns)


def look_up_english_ids(words: list[str]) -> Int32Array:
    """Return each word's index in INVENTORY.english_pronouns, or -1."""
    ids_by_word = {word: index for index, word in enumerate(INVENTORY.english_pronouns)}
    # In uppercase, US and IT are acronyms.
    acronym_flags = (len(word) > 1 and word.isupper() for word in words)
    english_ids = (
        -1 if is_acronym else ids_by_word.get(word.lower(), -1)
        for word, is_acronym in zip(words, acronym_flags, strict=True)
    )
    return np.fromiter(english_ids, np.int32, len(words))


def map_to_person_ids(english_ids: Ragged) -> Ragged:
    """Map English pronoun ids to person ids, and -1 to -1."""
    return english_ids.map_values(np.append(INVENTORY.english_person_ids, -1).astype(np.int32))


def _look_up_source_persons(words: list[str]) -> Int32Array:
    """Return the person id of each source pronoun or word that implies one, and -1 for others."""
    pronoun_ids = INVENTORY.ids_by_form
    persons = {form: INVENTORY.person_ids[pronoun_id] for form, pronoun_id in pronoun_ids.items()}
    implicit_pronouns = load_language_config(SOURCE)["implicit_pronouns"]
    persons |= {
        word: persons[pronoun] for word, pronoun in implicit_pronouns["person_specific"].items()
    }
    persons |= dict.fromkeys(implicit_pronouns["person_neutral"], _ANY_PERSON)
    return np.array([persons.get(word, -1) for word in words], np.int32)


@kernel
def _compute_bounds(
    links: Int32Array, is_anchor: BoolArray, target_position: int, source_length: int
) -> tuple[int, int]:
    """Return the source range between the links of the nearest linked anchor on each side."""
    left, right, low, high = -1, 1 << 30, 0, source_length
    for link in range(len(links)):
        i, j = links[link, 0], links[link, 1]
        if not is_anchor[j]:
            continue
        if j < target_position and (j > left or (j == left and i >= low)):
            left, low = j, i + 1
        elif j > target_position and (j < right or (j == right and i < high)):
            right, high = j, i
    return min(low, high), max(low, high)


@kernel
def _match_pronouns(source: Ragged, target: Ragged, links: Ragged, out: Int64Array) -> int:
    """Write the first five fields of Mentions to `out`, (capacity, 5), and return the row count.

    `source` and `target` hold each token's person id, or -1. Matched tokens are set to -1.
    """
    count = 0
    for row in range(len(source.offsets) - 1):
        source_persons = source.values[source.offsets[row] : source.offsets[row + 1]]
        target_persons = target.values[target.offsets[row] : target.offsets[row + 1]]
        row_links = links.values[links.offsets[row] : links.offsets[row + 1]]
        start = count
        for j in range(len(target_persons) if len(source_persons) else 0):
            if target_persons[j] >= 0:
                out[count, 0], out[count, 1], out[count, 2] = row, j, DROPPED
                count += 1
        mentions = out[start:count]
        for mention in mentions:
            for link in range(len(row_links)):
                i, j = row_links[link, 0], row_links[link, 1]
                agrees = source_persons[i] == target_persons[j] or source_persons[i] == _ANY_PERSON
                if j == mention[1] and target_persons[j] >= 0 and agrees:
                    mention[2] = UNLINKED if source_persons[i] == _ANY_PERSON else i
                    source_persons[i] = target_persons[j] = -1
        is_anchor = target_persons < 0
        for mention in mentions:
            j = mention[1]
            was_anchor, is_anchor[j] = is_anchor[j], False
            mention[3], mention[4] = _compute_bounds(row_links, is_anchor, j, len(source_persons))
            is_anchor[j] = was_anchor
        for i in range(len(source_persons)):
            nearest, min_distance = -1, 1 << 30
            for index in range(len(mentions) if source_persons[i] >= 0 else 0):
                distance = max(mentions[index, 3] - i - 1, i - mentions[index, 4], 0)
                if (
                    target_persons[mentions[index, 1]] == source_persons[i]
                    and distance < min_distance
                ):
                    nearest, min_distance = index, distance
            if nearest >= 0:
                mentions[nearest, 2] = UNLINKED
                target_persons[mentions[nearest, 1]] = source_persons[i] = -1
    return count


def find_mentions(source: TokenizedCorpus, target: TokenizedCorpus, links: Ragged) -> Mentions:
    """Return the English pronouns in `target`, with their matches and alignment bounds."""
    # Matching is quadratic in the line length.
    _, too_long = SentencePairs(source.lines, target.lines).find_invalid_rows(MAX_ALIGNED_TOKENS)
    if too_long.any():
        logger.warning(
            f"Skipped in annotation: {too_long.sum():,} pairs with over {MAX_ALIGNED_TOKENS} "
            "tokens. They have no marks."
        )
    english_lines = target.lines.clear_rows(too_long).map_values(look_up_english_ids(target.words))
    target_persons = map_to_person_ids(english_lines)
    source_persons = source.lines.clear_rows(too_long).map_values(
        _look_up_source_persons(source.words)
    )
    table = np.empty((np.count_nonzero(target_persons.values >= 0), 5), np.int64)
    rows, positions, *columns = table[
        : _match_pronouns(source_persons, target_persons, links, table)
    ].T
    source_positions, lower_bounds, upper_bounds = columns
    english_ids = english_lines.values[english_lines.offsets[rows] + positions]
    return Mentions(rows, positions, source_positions, lower_bounds, upper_bounds, english_ids)
