"""The label schemes that map pronouns to a tagger's tags."""

from enum import StrEnum
from functools import cached_property

import numpy as np

from dptools.arrays.types import IntArray
from dptools.text.inventory import CATEGORIES, INVENTORY

# The target of a gap that is excluded from the loss.
IGNORE_INDEX = -1


class LabelScheme(StrEnum):
    """The granularity of a tagger's tags. Tag 0, the null tag, means no pronoun in all schemes."""

    PRONOUN = "pronoun"  # one tag per pronoun
    CATEGORY = "category"  # one tag per category: personal, possessive or reflexive
    POSITION = "position"  # one tag for all pronouns

    @cached_property
    def pronoun_tags(self) -> IntArray:
        """The tag of each pronoun: [pronouns]."""
        match self:
            case LabelScheme.PRONOUN:
                return 1 + np.arange(len(INVENTORY.pronouns))
            case LabelScheme.CATEGORY:
                return np.array(
                    [1 + CATEGORIES.index(pronoun.category) for pronoun in INVENTORY.pronouns]
                )
            case LabelScheme.POSITION:
                return np.ones(len(INVENTORY.pronouns), int)

    @cached_property
    def tag_count(self) -> int:
        """The number of tags, excluding the null tag."""
        return len(set(self.pronoun_tags.tolist()))

    @property
    def identifies_pronoun(self) -> bool:
        """Whether a tag determines the pronoun. Otherwise a language model must select it."""
        return self == LabelScheme.PRONOUN

    def encode_marks(self, pronoun_ids: IntArray) -> IntArray:
        """Return the target tag of each mark: [marks].

        A placeholder (pronoun id -1) has a tag only under POSITION, and IGNORE_INDEX otherwise.
        """
        placeholder_tag = 1 if self == LabelScheme.POSITION else IGNORE_INDEX
        return np.append(self.pronoun_tags, placeholder_tag)[pronoun_ids]
