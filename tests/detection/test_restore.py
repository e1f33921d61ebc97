"""Pronoun restoration on the sample corpus, through the Python API, dp-restore and Make."""

import json
import re

import pytest

import dptools
from dptools.text.marks import MarkStyle, render_line

MARK_PATTERN = re.compile("<([我你他她它]们?(?:的|自己)?)>")


@pytest.fixture
def lines(sample):
    return (sample / "test.zh").read_text(encoding="utf-8").split("\n")[:-1]


@pytest.fixture(scope="module")
def model(sample_work):
    return dptools.load(sample_work)


def find_placeholder_offsets(text):
    """Return the character offset of each <zp> in the text without placeholders."""
    matches = re.finditer("<zp>", text)
    return {match.start() - len("<zp>") * index for index, match in enumerate(matches)}


def test_output_styles_are_consistent(model, lines):
    (restored,) = model.restore_batches([lines], alternatives=True)
    marked_lines, plain_lines, placeholder_lines, json_lines = (
        [render_line(*line, style) for line in restored] for style in MarkStyle
    )
    assert marked_lines != lines
    assert [MARK_PATTERN.sub("", line) for line in marked_lines] == lines
    assert plain_lines == [MARK_PATTERN.sub(r"\1", line) for line in marked_lines]
    assert placeholder_lines == [MARK_PATTERN.sub("<zp>", line) for line in marked_lines]
    for line, record in zip(marked_lines, map(json.loads, json_lines), strict=True):
        assert MARK_PATTERN.findall(line) == [mark["pronoun"] for mark in record["marks"]]
        for mark in record["marks"]:
            assert mark["pronouns"][0][0] == mark["pronoun"]
            top_probability_sum = sum(probability for _, probability in mark["pronouns"])
            assert top_probability_sum <= mark["probability"] + 1e-3


def test_restore_batches_is_batch_invariant(model, lines):
    single_line_batches = model.restore_batches([line] for line in lines)
    expected = [line.render() for line in model.restore(lines)]
    assert [render_line(*line) for (line,) in single_line_batches] == expected


def test_lower_threshold_option_yields_more_marks(run, sample_work, lines):
    def count_marks(threshold):
        options = "--model", sample_work, "--threshold", threshold
        return len(MARK_PATTERN.findall(run("dp-restore", *options, input="\n".join(lines)).stdout))

    assert count_marks(0.05) > count_marks(0.6)


def test_position_detector_trains_on_gold_labels_and_writes_placeholders(make, tmp_path, sample):
    # The sample's dev set has gold labels, so it also serves as the training set.
    corpus_variables = f"TRAIN={sample}/dev", f"DEV={sample}/dev", f"TEST={sample}/test"
    target = tmp_path / "detect/train.zp.zh"
    make(target, "DETECTOR=position", "ANNOTATOR=ngram", *corpus_variables, f"WORK={tmp_path}")
    text = target.read_text(encoding="utf-8")
    assert text.replace("<zp>", "") == (sample / "dev.zh").read_text(encoding="utf-8")
    gold_text = MARK_PATTERN.sub("<zp>", (sample / "dev.gold.zh").read_text(encoding="utf-8"))
    predicted, expected = find_placeholder_offsets(text), find_placeholder_offsets(gold_text)
    assert len(predicted & expected) > 0.7 * len(expected)
    assert len(predicted) < 2 * len(expected)
    assert (tmp_path / "detect/train.gold.zh").exists()


def test_restore_preserves_input_placeholders_and_other_predictions(model, lines):
    marked_lines = [line.render() for line in model.restore(lines, 0.1)]
    expected = [MARK_PATTERN.sub("<zp>", line, count=1) for line in marked_lines]
    assert any("<zp>" in line and MARK_PATTERN.search(line) for line in expected)
    input_lines = [MARK_PATTERN.sub("", line) for line in expected]
    assert [line.render() for line in model.restore(input_lines, 0.1)] == expected
