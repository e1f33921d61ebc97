"""Tests of APT and `dp-eval apt`."""

from dataclasses import replace

import pytest

from dptools.metrics.apt import classify_pronouns
from dptools.metrics.config import AptConfig

# The source is always "<我> 走 了". Each row: reference, its links, hypothesis, its links.
INPUTS_BY_CASE = {
    1: ("I left", "0-0 1-1", "i went", "0-0 1-1"),
    2: ("i left", "0-0 1-1", "me left", "0-0 1-1"),
    3: ("i left", "0-0 1-1", "he left", "0-0 1-1"),
    4: ("i left", "0-0 1-1", "left", "1-0"),
    5: ("gone", "1-0", "i left", "0-0 1-1"),
    6: ("gone", "1-0", "left", "1-0"),
}


@pytest.fixture
def get_cases(parse_source, parse_translation):
    def get_cases(reference, reference_links, hypothesis, links, source="<我> 走 了", **overrides):
        sides = parse_translation(reference, reference_links), parse_translation(hypothesis, links)
        return list(
            classify_pronouns(
                parse_source(source), *sides, replace(AptConfig(), **overrides)
            ).values()
        )

    return get_cases


@pytest.mark.parametrize("case", INPUTS_BY_CASE)
def test_classify_pronouns_returns_each_case(get_cases, case):
    assert get_cases(*INPUTS_BY_CASE[case]) == [case]


def test_other_matches_other_only_with_other_equal(get_cases):
    without_pronouns = "john left", "0-0", "mary left", "0-0"
    assert get_cases(*without_pronouns) == [3]
    assert get_cases(*without_pronouns, other_equal=True) == [1]


def test_any_common_word_matches_without_pronouns_only(get_cases):
    pair = "i left", "0-0 0-1", "he left", "0-0 0-1"
    assert get_cases(*pair) == [3]
    assert get_cases(*pair, pronouns_only=False) == [1]


def test_repair_links_selects_pronoun_nearest_window_center(get_cases):
    pair = "i left", "0-0", "he said i left", "0-3"
    assert get_cases(*pair) == [1]
    assert get_cases(*pair, repair_links=False) == [3]
    assert get_cases("i left", "0-0", "you and then i really left him", "0-4") == [1]
    assert get_cases("i left", "0-0", "i have just now left", "0-4") == [3]


def test_repair_links_skips_word_aligned_to_another_pronoun(get_cases):
    reference = "i know i left", "0-0 2-2"
    assert get_cases(*reference, "i know left", "0-0 2-1", source="我 知道 <我> 走") == [1, 3]


@pytest.fixture
def apt_arguments(write):
    """Arguments for the six cases, and for one correctly translated overt pronoun."""
    rows = [*INPUTS_BY_CASE.values(), INPUTS_BY_CASE[1]]
    names = "reference", "reference.links", "hypothesis", "links"
    paths = [
        write(name, "".join(f"{row[index]}\n" for row in rows)) for index, name in enumerate(names)
    ]
    source = write("source", "<我> 走 了\n" * 6 + "我 走 了\n")
    return source, paths[2], "-r", paths[0], "--reference-links", paths[1], "--links", paths[3]


def test_apt_is_mean_case_weight(get_scores, apt_arguments):
    result = get_scores("apt", *apt_arguments)
    assert result["APT"]["value"] == pytest.approx(2.5 / 7)
    assert result["APT of dropped"]["value"] == pytest.approx(1.5 / 6)
    assert list(result["APT"]["details"].values()) == [2, 1, 1, 1, 1, 1]
    assert get_scores("apt", *apt_arguments, "--cases", "1,2,3")["APT"]["value"] == pytest.approx(
        2.5 / 4
    )


def test_equivalents_option_replaces_person_groups(get_scores, apt_arguments, write):
    result = get_scores(
        "apt", *apt_arguments, "--equivalents", write("groups", "I, he\nit this\n")
    )["APT"]
    assert result["details"]["case 2"] == 1
    assert "groups:person" not in result["signature"]
    result = get_scores("apt", *apt_arguments, "--equivalents", write("groups", "it this\n"))["APT"]
    assert result["details"]["case 2"] == 0
