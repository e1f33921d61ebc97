"""Tests of pronoun F1, error analysis and `dp-eval pronouns`."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dptools.metrics.error_analysis import classify_errors, compute_precision_recall_curve
from dptools.metrics.pronouns import MatchCounts, normalize_marks, score_pronouns
from dptools.text.labels import parse_labels

# Line 1: one correct, one of the wrong category. Line 2: the wrong person. Line 3: misplaced.
# Line 4: spurious, on a line without gold marks. Line 6: missed.
GOLD = "<你>带<你的>书\n<我>走了\n<他>昨天来了\n天黑了\n\n谢谢<你>\n"
PREDICTED = "<你>带<你>书\n<他>走了\n昨天<他>来了\n<它>天黑了\n\n谢谢\n"


def parse_marks(line):
    return normalize_marks(parse_labels([line], "line")[0])


def test_score_pronouns_counts_each_match_level():
    assert score_pronouns(GOLD.splitlines(), PREDICTED.splitlines()) == {
        "position": MatchCounts(3, 5, 5),
        "category": MatchCounts(2, 5, 5),
        "pronoun": MatchCounts(1, 5, 5),
        "line": MatchCounts(2, 5, 5),
    }


def test_tan_counting_skips_lines_without_gold_marks(get_scores, write):
    result = get_scores(
        "pronouns", write("gold", GOLD), write("predicted", PREDICTED), "--counting", "tan"
    )
    assert result["position F1"]["value"] == pytest.approx(2 * 3 / (4 + 5))
    assert "lines:marked" in result["position F1"]["signature"]


def test_wang_counting_assigns_one_tag_per_word(get_scores, write):
    # Three words and the end. Of two marks at one word only the first counts.
    gold, predicted = (
        write("gold", "<我><你>喜欢苹果吗\n"),
        write("predicted", "<我>喜欢苹<它>果吗\n"),
    )
    result = get_scores("pronouns", gold, predicted, "--counting", "wang")["pronoun F1"]
    assert result["details"] == {
        "precision": 0.5,
        "recall": 1,
        "gold": 1,
        "found": 2,
        "word accuracy": 3 / 4,
    }


@pytest.mark.parametrize(
    ("gold", "predicted"),
    [
        ("好，<你>走吧", "好 , <您> 走 吧"),
        ("<我们>_S说&quot;ＯＫ&quot;", '<我們>說"ok"'),
        ("<你>_SOK吗", "<你>OK吗"),
        ("<你们的>_Pq书", "<您們的>書"),
        ("<i>看<它></i><script>", "&lt;i&gt;看<它>&lt;/i&gt;<script>"),
    ],
)
def test_score_pronouns_is_invariant_to_surface_form(gold, predicted):
    assert score_pronouns([gold], [predicted])["pronoun"] == MatchCounts(1, 1, 1)


def test_positions_before_and_after_comma_differ():
    assert score_pronouns(["谢谢<你>，走吧"], ["谢谢，<你>走吧"])["position"].true_positives == 0


def test_placeholder_matches_only_at_position_level():
    counts = score_pronouns(["<我>走"], ["<zp>走"])
    assert [level_counts.true_positives for level_counts in counts.values()] == [1, 0, 0, 0]


def test_hypothesis_without_marks_scores_zero_with_note(get_scores, write):
    result = get_scores("pronouns", write("gold", "<我>走\n"), write("plain", "走\n"))
    assert result["pronoun F1"]["value"] == 0
    assert "plain has no marks" in result["notes"][0]


@pytest.mark.parametrize(
    ("gold", "predicted", "message"),
    [
        ("<我>走\n好\n", "<我>走\n", "gold has 2, predicted has 1"),
        ("走\n", "<我>走\n", "gold has no marks"),
        ("", "", "gold is empty"),
        ("好\n<我>走\n", "好\n我走\n", "predicted, line 2: the text outside the marks differs"),
        ("好\n<我>_X走\n", "好\n走\n", "gold, line 2: <我>_X has an unknown role"),
    ],
)
def test_pronouns_command_rejects_invalid_files(run, write, tmp_path, gold, predicted, message):
    write("gold", gold), write("predicted", predicted)
    assert (
        message in run("dp-eval", "pronouns", "gold", "predicted", cwd=tmp_path, fails=True).stderr
    )


def test_pronouns_command_reads_stdin_and_utf16(run, write):
    gold = write("gold", GOLD.replace("\n", "\r\n").encode("utf-16"))
    rows = run("dp-eval", "pronouns", gold, "-", input=PREDICTED).stdout.splitlines()
    assert rows[2].split()[:5] == ["position", "F1", "standard", "input", "0.600"]
    assert rows[-1].startswith("line F1|counting:marks|")


def test_classify_errors_returns_expected_types():
    lines = zip(GOLD.splitlines(), PREDICTED.splitlines(), strict=True)
    assert [
        [
            comparison.error_type
            for comparison in classify_errors(parse_marks(gold), parse_marks(predicted))
        ]
        for gold, predicted in lines
    ] == [
        ["right", "wrong pronoun"],
        ["wrong pronoun"],
        ["misplaced", "misplaced"],
        ["spurious"],
        [],
        ["missed"],
    ]


_GAPS = st.lists(
    st.sampled_from(["", "<我>", "<你>", "<我的>", "<你><我>"]), min_size=4, max_size=4
)


@given(_GAPS, _GAPS)
def test_classify_errors_covers_every_mark_and_agrees_with_counts(gold_gaps, predicted_gaps):
    gold, predicted = "走".join(gold_gaps), "走".join(predicted_gaps)
    comparisons, counts = (
        classify_errors(parse_marks(gold), parse_marks(predicted)),
        score_pronouns([gold], [predicted]),
    )
    error_types = [comparison.error_type for comparison in comparisons]
    assert error_types.count("right") == counts["pronoun"].true_positives
    assert (
        error_types.count("right") + error_types.count("wrong pronoun")
        == counts["position"].true_positives
    )
    assert sorted(gold_index for _, gold_index, _ in comparisons if gold_index is not None) == [
        *range(len(parse_marks(gold)))
    ]
    assert sorted(
        predicted_index for _, _, predicted_index in comparisons if predicted_index is not None
    ) == [*range(len(parse_marks(predicted)))]


def test_precision_recall_curve_matches_gold_mark_once():
    candidates = list(zip(parse_marks("<我><我>看<你>"), [0.9, 0.4, 0.4], strict=True))
    gold = [parse_marks("<我>看<它>")]
    assert compute_precision_recall_curve(gold, [candidates], "pronoun") == {
        0.9: (1, 1, 2),
        0.4: (1, 3, 2),
    }
    assert compute_precision_recall_curve(gold, [candidates], "position")[0.4] == (2, 3, 2)
