"""Tests of AZPT and `dp-eval azpt`."""

import pytest

from dptools.errors import UserError
from dptools.metrics.azpt import compute_azpt, infer_missing_roles, match_marks
from dptools.metrics.config import AzptRules
from dptools.text.inventory import INVENTORY


@pytest.fixture
def count_hits(parse_source, parse_translation):
    """Count the matched marks under the strict rules and under the authors' rules."""
    return lambda source, words, links: [
        len(match_marks(parse_source(source), parse_translation(words, links), rules))
        for rules in (AzptRules.STRICT, AzptRules.AUTHORS)
    ]


@pytest.mark.parametrize(
    ("pronoun", "role", "words"),
    [
        ("我", "O", {"me"}),
        ("我", None, {"i", "me"}),
        ("她", "Pa", {"her"}),
        ("你的", "S", {"you"}),
        ("你们", "R", {"yourselves"}),
        ("您", "R", {"yourself"}),
        ("他們", "S", {"they"}),
        ("我自己的", "R", {"myself"}),
        ("它", "UN", set()),
        ("这", "O", set()),
        ("zp", None, set()),
    ],
)
def test_role_determines_english_words(pronoun, role, words):
    assert INVENTORY.find_translations(pronoun, role) == words


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("a b c me e f g h", [1, 1]),
        ("a me c d e f g h", [1, 1]),
        ("me b c d e f g h", [0, 0]),
        ("a b c d e me g h", [1, 1]),
        ("a b c d e f me h", [0, 1]),
        ("a b c d e f g me", [0, 0]),
        ("a b c i e f g h", [0, 0]),
    ],
)
def test_match_marks_searches_window_around_link(count_hits, words, expected):
    assert count_hits("看 <我>_O", words, "1-3") == expected


@pytest.mark.parametrize(
    ("words", "links", "expected"),
    [
        ("a b me d e", "0-1 2-3", [1, 1]),
        ("a b c d me", "0-1 2-3", [0, 1]),
        ("me b c d e", "0-1 2-3", [0, 0]),
        ("a b me d e", "0-3 2-1", [1, 0]),
        ("a b c d me", "0-1", [1, 0]),
        ("", "", [0, 0]),
    ],
)
def test_match_marks_searches_between_neighbors_of_unaligned_mark(
    count_hits, words, links, expected
):
    assert count_hits("看 <我>_O 吧", words, links) == expected


def test_only_authors_rules_match_one_word_to_two_marks(count_hits):
    assert count_hits("<我>_S 想 <我>_S 走", "i want to go", "0-0 2-2") == [1, 2]


def test_match_marks_finds_maximum_matching(count_hits):
    assert count_hits("<我>_S <我>_S", "i b i d e", "0-2 1-4") == [2, 2]


def test_extra_pronouns_lower_only_azpt_precision(parse_source, parse_translation):
    source = [parse_source("<我>_S 爱 你 <它>_UN")]
    score, precision = compute_azpt(source, [parse_translation("i love you it he she", "0-0")])
    assert (score.value, precision.value) == (1, pytest.approx(1 / 3))
    assert score.compute_details() == {"hits": 1, "marks": 1, "left out": 1}


def test_infer_missing_roles_uses_reference(parse_source, parse_translation):
    source = parse_source("帮 <我> 叫 <他>")
    result = infer_missing_roles(source, parse_translation("help me call", "0-0 1-1 2-2"))
    assert [label.role for label in result.zero_pronouns] == ["O", None]


@pytest.mark.parametrize("role", ["X", "s", "Subject", "POSS"])
def test_unknown_role_is_rejected(parse_source, role):
    with pytest.raises(UserError, match=f"source, line 1: <我>_{role} has an unknown role"):
        parse_source(f"<我>_{role} 走")


def test_external_links_index_marks_and_markup_as_tokens(get_scores, write):
    source = write("source", "<b> 帮 <我>\n")
    hypothesis, links = write("out", "<b> &amp; help a b I\n"), write("links", "2-5\n")
    result = get_scores("azpt", source, hypothesis, "--links", links)
    assert result["AZPT"]["value"] == 1
    assert "1 accept any form" in result["notes"][0]
    reference = "-r", write("ref", "help me\n"), "--reference-links", write("ref.links", "2-1\n")
    assert (
        get_scores("azpt", source, hypothesis, "--links", links, *reference)["AZPT"]["value"] == 0
    )


@pytest.mark.parametrize(
    ("source", "links", "message"),
    [
        ("帮 我\n", "0-0\n", "has no marks to score"),
        ("帮<我>_O\n", "0-0\n", "line 1: with --links, each mark must be a token"),
        ("帮 <我>\n", "2-0\n", "line 1: link 2-0 is out of range for"),
        ("帮 <我>\n", "0-0\n0-0\n", "same number of lines"),
    ],
)
def test_azpt_rejects_invalid_files(run_eval, write, source, links, message):
    with pytest.raises(UserError, match=message):
        run_eval("azpt", write("zh", source), write("en", "help\n"), "--links", write("a", links))


def test_azpt_requires_model_or_links(run, write):
    result = run("dp-eval", "azpt", write("zh", "<我>\n"), write("en", "i\n"), fails=True)
    assert "Pass --model" in result.stderr


@pytest.mark.integration
@pytest.mark.parametrize("metric", ["apt", "azpt"])
@pytest.mark.parametrize(("source", "labels"), [("gold.zh", "given"), ("zh", "projected")])
def test_apt_and_azpt_align_raw_text_with_model(
    get_scores, sample, sample_work, write, metric, source, labels
):
    reference = sample / "test.en"
    words = reference.read_text().split(" ")
    stripped = " ".join(word for word in words if word not in ("you", "it", "her", "I", "your"))
    arguments = reference, write("degraded", stripped), "-r", reference, "--model", sample_work
    result = get_scores(metric, sample / f"test.{source}", *arguments)
    degraded = result[metric.upper()]
    assert degraded["difference"]["value"] < -0.1
    assert degraded["value"] - degraded["difference"]["value"] > 0.7
    assert f"labels:{labels}" in degraded["signature"]
    assert any("projected" in note for note in result["notes"]) == (labels == "projected")
