"""Pronoun matching, role classification and candidate selection."""

import numpy as np
import pytest

from dptools.annotation.candidates import Candidates, select_candidates
from dptools.annotation.matching import DROPPED, find_mentions
from dptools.annotation.roles import ROLES, predict_roles, train_role_classifier
from dptools.arrays.ragged import Ragged, compute_offsets
from dptools.formats.tokens import TokenizedCorpus
from dptools.text.inventory import INVENTORY


def find_dropped(source, target, links):
    """Return (English word, lower bound, upper bound) for each dropped pronoun."""
    pairs = np.array([link.split("-") for link in links.split()], np.int32).reshape(-1, 2)
    mentions = find_mentions(
        TokenizedCorpus.from_lines([source]),
        TokenizedCorpus.from_lines([target]),
        Ragged(pairs, compute_offsets([len(pairs)])),
    )
    mentions = mentions.take(mentions.source_positions == DROPPED)
    bounds = zip(
        mentions.target_positions, mentions.lower_bounds, mentions.upper_bounds, strict=True
    )
    return [(target.split()[j], low, high) for j, low, high in bounds]


@pytest.mark.parametrize(
    ("source", "target", "links", "expected"),
    [
        # Wang et al.'s figure 3: the pronoun belongs before or after 了.
        (
            "我 已经 准备 了 一辈子",
            "I have been preparing my life",
            "0-0 1-1 2-3 4-5",
            [("my", 3, 4)],
        ),
        # A link to the verb does not imply an overt pronoun, nor a missing link a dropped one.
        ("知道", "I know", "0-0 0-1", [("I", 0, 0)]),
        ("我 知道", "I know", "1-1", []),
        ("喜欢", "like it", "0-0", [("it", 1, 1)]),
        # The overt pronoun matches the English pronoun whose bounds contain it.
        ("想 我 会 去", "I think I will go", "0-1 2-3 3-4", [("I", 0, 0)]),
        ("他 来 了", "she came", "0-0 1-1", [("she", 0, 1)]),
        ("您 和 咱们", "you and us", "", []),
        ("你好 吗", "how are you", "", []),
        ("照顾 自己", "mind yourself", "0-0 1-1", []),
        ("在 美国", "in the US", "0-0", []),
        ("", "I know", "", []),
    ],
)
def test_find_mentions_detects_dropped_pronouns_and_bounds(source, target, links, expected):
    assert find_dropped(source, target, links) == expected


def test_translation_mask_covers_all_source_pronouns():
    assert INVENTORY.translation_mask.any(axis=0).tolist() == [True] * 30


def test_predict_roles_generalizes_from_unambiguous_forms():
    start, verb, noun, stop = range(4)
    train_examples = [("he", start, verb), ("him", verb, stop), ("my", verb, noun)] * 3
    test_examples = [
        ("you", start, verb),
        ("you", verb, stop),
        ("her", verb, noun),
        ("her", verb, stop),
    ]

    def encode_examples(rows):
        return np.array([INVENTORY.english_pronouns.index(row[0]) for row in rows]), np.array(
            [row[1:] for row in rows]
        )

    roles = predict_roles(
        train_role_classifier(*encode_examples(train_examples), 4), *encode_examples(test_examples)
    )
    assert [ROLES[role] for role in roles] == ["S", "O", "Pa", "O"]


@pytest.mark.parametrize(("rows", "expected"), [([0, 0], [1, 2]), ([0, 1], [0, 2])])
def test_select_candidates_assigns_shared_position_to_most_probable_mention(rows, expected):
    candidates = Candidates(
        np.array([0, 0, 1, 1]), np.array([0, 3, 0, 3]), np.zeros(4, int), np.log([6, 4, 9, 1])
    )
    rescored, selected = select_candidates(candidates, np.array(rows), 3.0)
    assert selected.tolist() == expected
    assert np.bincount(rescored.mention_ids, np.exp(rescored.scores)) == pytest.approx([1, 1])
