"""The change in a sentence's language model score from inserting one word."""

import numpy as np

from dptools.arrays.ragged import Ragged
from dptools.arrays.types import Float64Array, Int32Array, IntArray, UInt32Array
from dptools.lm.config import STATE_FIELDS
from dptools.lm.query import Scorer, score_word, write_bos_state
from dptools.runtime.jit import kernel


@kernel
def _score_span(
    lm: Scorer,
    states: UInt32Array,
    in_state: int,
    inserted_id: int,
    following_ids: Int32Array,
    ends_line: bool,
) -> float:
    """Sum the scores of `inserted_id` (unless -1), `following_ids`, and </s> if `ends_line`.

    The context is `states[in_state]`. The last two rows of `states` are overwritten.
    """
    total, out_state = 0.0, len(states) - 1
    for index in range(-1 if inserted_id >= 0 else 0, len(following_ids) + ends_line):
        if index < 0:
            word_id = inserted_id
        else:
            word_id = following_ids[index] if index < len(following_ids) else lm.eos_id
        total += score_word(lm, states, in_state, np.int64(word_id), out_state)
        in_state, out_state = out_state, 2 * len(states) - 3 - out_state
    return total


@kernel
def compute_insertion_gains(
    lm: Scorer, order: int, lines: Ragged, rows: IntArray, positions: IntArray, word_ids: Int32Array
) -> Float64Array:
    """Return the change in a line's log10 probability from each insertion, applied alone.

    `rows`, `positions`, `word_ids` and the result are (insertions,). Prefix states are reused when
    the insertions are sorted by row and position, which is fastest.
    """
    gains = np.empty(len(rows))
    max_length = 0
    for row in rows:
        max_length = max(max_length, lines.offsets[row + 1] - lines.offsets[row])
    states = np.zeros((max_length + 3, STATE_FIELDS), np.uint32)
    write_bos_state(lm, states)
    prefix_length, base_score = 0, 0.0
    for index in range(len(rows)):
        row, position = rows[index], np.int64(positions[index])
        line = lines.values[lines.offsets[row] : lines.offsets[row + 1]]
        same_row = index > 0 and rows[index - 1] == row
        prefix_length = prefix_length if same_row else 0
        while prefix_length < position:
            score_word(lm, states, prefix_length, np.int64(line[prefix_length]), prefix_length + 1)
            prefix_length += 1
        # Only the next order - 1 words have the inserted word in their context.
        following = line[position : position + order - 1]
        ends_line = len(following) < order - 1
        if not (same_row and positions[index - 1] == position):
            base_score = _score_span(lm, states, position, np.int64(-1), following, ends_line)
        score = _score_span(lm, states, position, np.int64(word_ids[index]), following, ends_line)
        gains[index] = score - base_score
    return gains
