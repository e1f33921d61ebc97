"""Fixtures for a small work directory and its report."""

import json

import pytest

from dptools.datasets.ingest import copy_corpus, find_corpus_files
from dptools.report.collect import collect_content
from dptools.report.config import ReportConfig
from dptools.report.page import render_page
from dptools.workspace.layout import Workspace

MARKUP = "</script><script>document.title='run'</script><img src=x><!--"
SOURCE = ["天黑了", "走吧", "", "😀喜欢吗", f"谢谢{MARKUP}"]
GOLD = ["天黑了", "<我们>走吧", "", "😀<你>喜欢<它>吗", f"谢谢<你>{MARKUP}"]
TARGET = ["It is dark", "Let us go", "", "Do you like it", f"Thank you {MARKUP}"]
DETECTED = ["<它>天黑了", "<你>走吧", "", "😀<你>喜欢吗", f"谢谢{MARKUP}"]
CANDIDATES = [[(0, "它", 0.6)], [(0, "你", 0.7)], [], [(1, "你", 0.9), (3, "它", 0.1)], []]


def _build_detection_records():
    for text, marks in zip(SOURCE, CANDIDATES, strict=True):
        keys = "offset", "pronoun", "probability"
        yield {"text": text, "marks": [dict(zip(keys, mark, strict=True)) for mark in marks]}


def _build_annotation_records():
    records = [{"text": text, "marks": []} for text in SOURCE]
    records[1] |= {"source_tokens": ["走", "吧"], "target_tokens": ["let", "us", "go"]}
    records[1]["links"] = [[0, 2], [1, 0]]
    candidates = [{"offset": 0, "pronoun": "我们", "score": 0.75}]
    explanation = {"english": "us", "english_position": 1, "role": "O", "candidates": candidates}
    records[1]["marks"] = [{"offset": 0, "pronoun": "我们", **explanation}]
    return records


@pytest.fixture(scope="session")
def markup():
    return MARKUP


@pytest.fixture
def small_workspace(write, tmp_path):
    """A work directory without models, small enough to calculate every expected value."""
    workspace = Workspace(tmp_path / "work")
    files = {
        "in.zh": SOURCE,
        "in.en": TARGET,
        "in.gold.zh": GOLD,
        "work/annotate/test.zh": GOLD,
        "work/annotate/test.jsonl": map(json.dumps, _build_annotation_records()),
        "work/annotate/train.tokens.zh": ["<我> 爱 您", "我 看 <它> &lt;我&gt;", "<我> 走"],
        "work/detect/test.zh": DETECTED,
        "work/detect/test.jsonl": map(json.dumps, _build_detection_records()),
        "work/detect/model/manifest.json": [json.dumps({"settings": {"threshold": 0.5}})],
        "work/translate/test.baseline.en": TARGET,
    }
    for name, lines in files.items():
        write(name, "".join(f"{line}\n" for line in lines))
    for split in ("dev", "test"):
        copy_corpus(
            find_corpus_files(tmp_path / "in"),
            workspace.get_corpus_directory(split),
            None,
            (),
            split,
        )
    return workspace


@pytest.fixture
def small_page(small_workspace, write):
    return write("report.html", render_page(collect_content(small_workspace, ReportConfig())))
