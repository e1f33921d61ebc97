"""Classification of an English pronoun's grammatical role, such as subject, object or possessive.

Most pronoun forms determine their role. The words adjacent to those forms train a naive Bayes
classifier, which predicts the roles of the ambiguous forms.
"""

from enum import StrEnum
from functools import cache

import numpy as np

from dptools.arrays.types import BoolArray, Float32Array, FloatArray, Int64Array, IntArray
from dptools.text.inventory import INVENTORY


class Role(StrEnum):
    """The grammatical roles of an English pronoun. Stored weights depend on the member order."""

    SUBJECT = "S"
    OBJECT = "O"
    POSSESSIVE_ADJECTIVE = "Pa"
    POSSESSIVE_PRONOUN = "P"
    REFLEXIVE = "R"


# Arrays store a role as an index into this tuple.
ROLES = tuple(Role)
_SMOOTHING = 0.1


@cache
def get_role_translation_mask() -> BoolArray:
    """Return the (English pronouns, roles, source pronouns) mask of valid translations."""
    return np.array(
        [
            [
                [pronoun.english.get(role) == word for pronoun in INVENTORY.pronouns]
                for role in ROLES
            ]
            for word in INVENTORY.english_pronouns
        ]
    )


def _get_role_mask() -> BoolArray:
    """Return the (English pronouns, roles) mask of the roles that each form can have."""
    return get_role_translation_mask().max(axis=2)


def train_role_classifier(
    english_ids: IntArray, neighbor_ids: IntArray, vocabulary_size: int
) -> Float32Array:
    """Return the log weights, (2, vocabulary_size, roles), of the previous and the next word.

    `english_ids` is (mentions,). Columns 0 and 1 of `neighbor_ids` are the previous and next word.
    """
    is_unambiguous = _get_role_mask()[english_ids].sum(axis=1) == 1
    roles = _get_role_mask()[english_ids[is_unambiguous]].argmax(axis=1)
    counts = np.full((2, vocabulary_size, len(ROLES)), _SMOOTHING)
    for side in range(2):
        np.add.at(counts[side], (neighbor_ids[is_unambiguous, side], roles), 1)
    # Only one side is divided by the role count, so the other side includes the role prior.
    counts[1] /= counts[1].sum(axis=0)
    return np.log(counts).astype(np.float32)


def predict_roles(weights: FloatArray, english_ids: IntArray, neighbor_ids: IntArray) -> Int64Array:
    """Return the most probable valid role of each mention, as (mentions,) indices into ROLES."""
    scores = weights[0, neighbor_ids[:, 0]] + weights[1, neighbor_ids[:, 1]]
    return np.where(_get_role_mask()[english_ids], scores, -np.inf).argmax(axis=1)
