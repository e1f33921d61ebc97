"""The n-gram annotation method of Wang et al. 2016, section 3.1."""

import numpy as np

from dptools.annotation.candidates import Candidates
from dptools.annotation.matching import Mentions
from dptools.arrays.ragged import Ragged, concatenate_ranges
from dptools.lm.insertion import compute_insertion_gains
from dptools.lm.query import LanguageModel
from dptools.text.inventory import INVENTORY


def score_ngram_candidates(lines: Ragged, dropped: Mentions, lm: LanguageModel) -> Candidates:
    """Score each translation of each mention, at each position within its alignment bounds.

    `lines` holds the source in the word ids of `lm`.
    """
    position_counts = dropped.upper_bounds - dropped.lower_bounds + 1
    mention_ids = np.repeat(np.arange(len(position_counts)), position_counts)
    indices, pronoun_ids = np.nonzero(INVENTORY.translation_mask[dropped.english_ids[mention_ids]])
    mention_ids = mention_ids[indices]
    positions = concatenate_ranges(dropped.lower_bounds, position_counts)[indices]
    word_ids = lm.look_up_ids([pronoun.text for pronoun in INVENTORY.pronouns])[pronoun_ids]
    gains = compute_insertion_gains(
        lm.scorer, lm.order, lines, dropped.rows[mention_ids], positions, word_ids
    )
    return Candidates(mention_ids, positions, pronoun_ids, gains * np.log(10))
