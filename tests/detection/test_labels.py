"""The mapping from marks to tags under each label scheme."""

import numpy as np
import pytest

from dptools.detection.labels import IGNORE_INDEX, LabelScheme
from dptools.text.inventory import INVENTORY


@pytest.mark.parametrize(
    ("label_scheme", "expected_tags"),
    [(LabelScheme.CATEGORY, [1, 1, 2, 3, IGNORE_INDEX]), (LabelScheme.POSITION, [1, 1, 1, 1, 1])],
)
def test_encode_marks_merges_pronouns_under_coarse_schemes(label_scheme, expected_tags):
    pronoun_ids = INVENTORY.look_up_pronoun_ids(["我", "她", "你的", "我自己", "zp"])
    assert label_scheme.encode_marks(pronoun_ids).tolist() == expected_tags
    assert label_scheme.tag_count == max(expected_tags)
    assert not label_scheme.identifies_pronoun


def test_encode_marks_distinguishes_pronouns_and_ignores_placeholders():
    pronoun_count = len(INVENTORY.pronouns)
    tags = LabelScheme.PRONOUN.encode_marks(np.arange(-1, pronoun_count))
    assert tags.tolist() == [IGNORE_INDEX, *range(1, pronoun_count + 1)]
    assert LabelScheme.PRONOUN.tag_count == pronoun_count
