"""Tests of the report's content, the text summary and `dp-report`."""

import json
import shutil

import pytest

from dptools.errors import UserError
from dptools.report.collect import collect_content
from dptools.report.config import ReportConfig
from dptools.report.page import render_page
from dptools.report.summary import format_summary
from dptools.workspace.layout import SYSTEM_TITLES, Workspace


def test_collect_content_returns_expected_values(small_workspace):
    content = collect_content(small_workspace, ReportConfig())
    test_split = content.splits[0]
    assert content.pronoun_frequencies == [
        ("我", "i, me", 2, 1),
        ("它", "it", 1, 0),
        ("你", "you", 0, 1),
    ]
    assert test_split.confusion_matrices["Detection"].counts == {
        ("", "它"): 1,
        ("我们", "你"): 1,
        ("你", "你"): 1,
        ("它", ""): 1,
        ("你", ""): 1,
    }
    position, pronoun = test_split.precision_recall_plot.series
    assert position.points == [(1 / 4, 1), (2 / 4, 1), (2 / 4, 2 / 3), (3 / 4, 3 / 4)]
    assert (position.marker, pronoun.marker) == ((2 / 4, 2 / 3), (1 / 4, 1 / 3))
    assert test_split.translation_scores[0].value == pytest.approx(100)


def test_format_summary_contains_expected_scores(small_workspace):
    rows = [row.split()[:6] for row in format_summary(small_workspace).splitlines()]
    assert ["Detection", "position", "test", "0.667", "0.500", "0.571"] in rows
    assert ["Baseline", "-", "100.00"] in rows


def test_max_examples_does_not_change_scores(small_workspace):
    complete, truncated = (
        collect_content(small_workspace, ReportConfig(limit)) for limit in (100, 2)
    )
    assert len(truncated.splits[0].examples) == 2
    assert truncated.splits[0].confusion_matrices == complete.splits[0].confusion_matrices
    assert "the first 2 lines" in render_page(truncated)


def test_report_falls_back_to_projected_labels(small_workspace):
    directory = small_workspace.get_corpus_directory("test")
    manifest = json.loads((directory / "manifest.json").read_bytes())
    del manifest["files"]["gold.zh"]
    (directory / "manifest.json").write_text(json.dumps(manifest))
    (directory / "gold.zh").unlink()
    content = collect_content(small_workspace, ReportConfig())
    assert {score.system for score in content.splits[0].pronoun_scores} == {"Detection"}
    assert "Scored against projected labels" in render_page(content)


@pytest.mark.parametrize("stage", ["annotate", "detect", "translate"])
def test_report_omits_missing_stage(small_workspace, stage):
    text_by_stage = {
        "annotate": "Dropped</th>",
        "detect": "markers at threshold",
        "translate": "chrF",
    }
    shutil.rmtree(small_workspace.root / stage)
    page = render_page(collect_content(small_workspace, ReportConfig()))
    assert [name for name, text in text_by_stage.items() if text not in page] == [stage]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("translate/test.baseline.en", "one line\n", "test.baseline.en has 1"),
        ("detect/test.jsonl", "[]\n" * 5, "test.jsonl, line 1"),
        ("detect/test.zh", "别的\n" * 5, "line 1: the text outside the marks differs"),
    ],
)
def test_collect_content_names_corrupt_file(small_workspace, name, text, message):
    (small_workspace.root / name).write_text(text, encoding="utf-8")
    with pytest.raises(UserError, match=message):
        collect_content(small_workspace, ReportConfig())


@pytest.mark.integration
def test_trained_workspace_fills_every_section(sample_work):
    content = collect_content(Workspace(sample_work), ReportConfig())
    for split in content.splits:
        assert {score.system for score in split.translation_scores} == set(SYSTEM_TITLES.values())
        assert {"BLEU", "chrF", "NIST", "APT", "AZPT"} <= {
            score.metric for score in split.translation_scores
        }
        assert any(
            example["alignment"] and example["alignment"]["marks"] for example in split.examples
        )
        assert split.precision_recall_plot.series[0].points
    assert [plot.x_label for plot in content.training_plots] == ["update", "iteration"]


def test_make_report_is_idempotent(make, work_copy):
    make("report", f"WORK={work_copy}")
    report = work_copy / "report.html"
    original_mtime = report.stat().st_mtime_ns
    assert SYSTEM_TITLES["generated"] in report.read_text(encoding="utf-8")
    make("report", f"WORK={work_copy}")
    assert report.stat().st_mtime_ns == original_mtime


def test_report_rejects_directory_without_corpus(run, tmp_path):
    assert "make prepare" in run("dp-report", tmp_path, fails=True).stderr
    assert not any(tmp_path.iterdir())
