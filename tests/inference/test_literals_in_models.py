"""Literals in the input of trained models."""

import pytest

import dptools
from dptools.inference.restorer import Restorer
from dptools.text.chinese import tokenize_line
from dptools.text.marks import render_line
from dptools.text.raw_lines import RawLines

LITERALS = ["wang.fang@example.net", "https://example.net/?q=1;r=2", "2031-07-09", "7³", "%s"]
LITERALS += ["👩‍🚀", "D'Arcy", "Vue.js", "<font color=red>", "-$4.50"]
LINES = [f"想看{literal}吗？" for literal in LITERALS]
ENGLISH_LINE = "Well, it isn't Chinese."


@pytest.fixture(scope="module")
def model(sample_work):
    return dptools.load(sample_work)


def assert_literals_are_intact(marked_lines):
    *lines, english_line = marked_lines
    assert english_line == ENGLISH_LINE
    assert lines != LINES
    assert [line.count(literal) for literal, line in zip(LITERALS, lines, strict=True)] == [1] * 10


@pytest.mark.parametrize("pronouns", ["restore", "none", "given"])
def test_translate_preserves_literals(model, pronouns):
    assert_literals_are_intact(model.translate([*LINES, ENGLISH_LINE], pronouns))


@pytest.mark.parametrize("split_sentences", [False, True])
def test_restore_inserts_nothing_inside_literals(model, split_sentences):
    (lines,) = model.restore_batches([[*LINES, ENGLISH_LINE]], 0, split_sentences=split_sentences)
    assert_literals_are_intact([render_line(*line) for line in lines])


def test_annotate_inserts_nothing_inside_literals(model):
    translations = [f"Do you want his {text} or my {text}?" for text in [*LITERALS, "it"]]
    lines = model.annotate([*LINES, ENGLISH_LINE], translations)
    assert_literals_are_intact([line.render() for line in lines])


@pytest.mark.parametrize("as_confusion_network", [False, True])
def test_mark_tokens_inserts_nothing_inside_literals(sample_work, as_confusion_network):
    restorer = Restorer(sample_work / "detect/model", sample_work / "lm/inserted", threshold=0)
    tokens = RawLines(["想看D'Arcy, a.b@example.net吗？", ENGLISH_LINE]).tokens
    marked, english = restorer.mark_tokens(tokens, as_confusion_network).to_lines()
    assert "<" in marked and tokenize_line("D'Arcy, a.b@example.net") in marked
    assert english == tokenize_line(ENGLISH_LINE)
