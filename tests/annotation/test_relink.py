"""dp-relink."""

import pytest

# Marked source, target, input links, expected links.
CASES = [
    # The mark is unlinked, and its pronoun is linked to the verb.
    ("<我> 饿 了", "I am hungry", "1-0 1-2", "0-0 1-2"),
    # The mark is also linked to an adjacent word.
    ("<你> 来 吗", "are you coming", "0-0 0-1 1-2 2-0", "0-1 1-2 2-0"),
    # An existing link has priority over a nearer pronoun.
    ("<我> 说 走", "I said I go", "0-2 1-1 2-3", "0-2 1-1 2-3"),
    # An overt pronoun keeps its link.
    ("我 <我> 说 走", "I said : and then I go", "0-0 2-1", "0-0 1-5 2-1"),
    # Two marks are never linked to the same pronoun.
    ("<我> 想 <我的> 家", "I miss my home", "0-0 2-0 1-1 3-3", "0-0 1-1 2-2 3-3"),
    # The target has no pronoun of the mark's person.
    ("<他> 走 了", "you left", "0-0 1-1", "0-0 1-1"),
    # A placeholder does not count as a token.
    ("<zp> 喜欢 <它>", "I like it", "0-1 0-2", "0-1 1-2"),
    ("我 走", "I go", "1-0 1-1", "1-0 1-1"),
    ("<我> 走", "", "", ""),
    ("", "", "", ""),
]


@pytest.mark.parametrize("cases", [CASES, CASES[-3:], []])
def test_relink_links_each_mark_only_to_its_pronoun(run, write, cases):
    marked, target, links, expected = (
        "".join(f"{case[column]}\n" for case in cases) for column in range(4)
    )
    paths = write("marked", marked), write("english", target)
    assert run("dp-relink", *paths, "-", input=links).stdout == expected


def test_relink_rejects_out_of_range_link_with_line_number(run, write):
    paths = write("marked", "<我> 走\n"), write("english", "I go\n"), write("links", "2-1\n")
    assert "line 1: link 2-1 is out of range for" in run("dp-relink", *paths, fails=True).stderr


# Source, marked source, target, input links, expected links.
REMAP_CASES = [
    # The pronoun's link moves from the verb to the mark, and later source indices shift.
    ("饿 了", "<我> 饿 了", "I am hungry", "0-0 0-2 1-1", "0-0 1-2 2-1"),
    ("想 家", "<我> 想 <我的> 家", "I miss my home", "0-1 1-2 1-3", "0-0 1-1 2-2 3-3"),
    ("喜欢", "喜欢 <它>", "like it", "0-0 0-1", "0-0 1-1"),
    # The text had marks before it was annotated.
    ("<zp> 喜欢", "<zp> 喜欢 <它>", "I like it", "0-0 1-1", "0-1 1-2"),
    ("<我> 喜欢", "<我> 喜欢 <它>", "I like it", "0-0 1-1", "0-0 1-1 2-2"),
    ("我 走", "我 走", "I go", "1-0 1-1", "1-0 1-1"),
    ("", "", "", "", ""),
]


@pytest.mark.parametrize("cases", [REMAP_CASES, REMAP_CASES[-1:], []])
def test_relink_remaps_links_of_unmarked_source(run, write, cases):
    source, marked, target, links, expected = (
        "".join(f"{case[column]}\n" for case in cases) for column in range(5)
    )
    paths = write("marked", marked), write("english", target), write("links", links)
    assert run("dp-relink", *paths, "--source", write("source", source)).stdout == expected


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("好\n走吧\n", "marked, line 2: without its marks"),
        ("好\n吧 走\n", "marked, line 2: without its marks"),
        ("好\n", "source has 1"),
    ],
)
def test_relink_rejects_mismatched_source(run, write, source, message):
    paths = write("marked", "好\n<你> 走 吧\n"), write("en", "ok\ngo\n"), write("links", "\n0-0\n")
    result = run("dp-relink", *paths, "--source", write("source", source), fails=True)
    assert message in result.stderr
