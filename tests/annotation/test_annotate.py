"""The annotation model and dp-annotate."""

import json
import random
import re

import numpy as np
import pytest

from dptools.annotation.config import AnnotationConfig
from dptools.annotation.model import AnnotationModel
from dptools.arrays.ragged import Ragged, compute_offsets
from dptools.formats.tokens import TokenizedCorpus
from dptools.text.insertions import Insertions, insert_marks


def build_sparse_corpus(pairs):
    """Return a corpus with links only for overt pronouns, so that the bounds are uninformative."""
    links = [[(line.split().index("我"), 0)] if "我" in line else [] for line, _ in pairs]
    values = np.array([link for row in links for link in row], np.int32).reshape(-1, 2)
    corpora = (TokenizedCorpus.from_lines(side) for side in zip(*pairs, strict=True))
    return *corpora, Ragged(values, compute_offsets([len(row) for row in links]))


@pytest.mark.integration
def test_position_model_generalizes_from_overt_pronouns_after_reload(tmp_path):
    rng = random.Random(1)
    patterns = ["但是 我 {} 了", "我 不 {}", "好 , 如果 我 {}"]
    pairs = [(rng.choice(patterns).format(rng.choice("吃走来看")), "I do") for _ in range(200)]
    AnnotationModel.train(*build_sparse_corpus(pairs), AnnotationConfig()).save(tmp_path / "model")
    test_corpus = build_sparse_corpus(
        [("但是 走 了", "I do"), ("不 吃", "I do"), ("好 , 如果 来", "I do")]
    )
    blocks = AnnotationModel.load(tmp_path / "model").annotate(*test_corpus, load_lm=None)
    marked = insert_marks(
        test_corpus[0], Insertions.concatenate([block.insertions for block in blocks])
    )
    assert marked.to_lines() == ["但是 <我> 走 了", "<我> 不 吃", "好 , 如果 <我> 来"]


@pytest.mark.integration
def test_annotate_is_chunk_invariant(monkeypatch):
    pairs = [("我 不 吃", "I do"), ("不 吃", "I do"), ("", ""), ("但是 走 了", "so I do")] * 25
    corpus = build_sparse_corpus(pairs)

    def annotate_corpus():
        blocks = model.annotate(*corpus, load_lm=None)
        return insert_marks(
            corpus[0], Insertions.concatenate([block.insertions for block in blocks])
        ).to_lines()

    with monkeypatch.context() as patch:
        patch.setattr("dptools.annotation.model._MAX_CHUNK_TOKENS", 60)
        model = AnnotationModel.train(*corpus, AnnotationConfig())
        chunked_lines = annotate_corpus()
    assert chunked_lines == annotate_corpus()
    assert chunked_lines[-3] == "<我> 不 吃"


def test_ngram_method_selects_best_position_within_bounds(run, write, tmp_path):
    lm = write(
        "lm.arpa", run("dp-lm", "train", input="准备 了 我的 一辈子\n我的 准备\n" * 2).stdout
    )
    source, target = write("source", "准备 了 一辈子\n\n"), write("target", "preparing my life\n\n")
    result = run(
        "dp-annotate", "--links", write("links", "0-0 2-2\n\n"), "--lm", lm, source, target
    )
    assert result.stdout == "准备 了 <我的> 一辈子\n\n"


@pytest.fixture
def annotate(run, write, sample_work):
    def annotate_text(source, target, *options):
        files = write("a.zh", source), write("a.en", target)
        return run("dp-annotate", "--model", sample_work, *options, *files).stdout

    return annotate_text


def test_annotate_preserves_raw_lines_and_their_script(annotate):
    source = [
        "  明天\u3000去ＡＢ商场。 ",
        "",
        "明天\u200b去買東西",
        "<i>累了</i> &amp; <国民询问者>",
        "<他>很累",
        "好",
    ]
    target = [
        "We’re going to the store.",
        "",
        "we &apos;re going shopping",
        "I am tired",
        "He is tired",
        "",
    ]
    lines = annotate("\n".join(source), "\n".join(target) + "\n").split("\n")[:-1]
    mark = re.compile("<(我们|我們|我)>")
    assert [mark.sub("", line) for line in lines] == source
    assert [mark.findall(line) for line in lines] == [["我们"], [], ["我們"], ["我"], [], []]


def test_annotate_jsonl_includes_probabilities_and_candidates(annotate):
    record = json.loads(
        annotate("我找不到钥匙了。\n", "I can't find my keys.\n", "--style", "jsonl")
    )
    (mark,) = record["marks"]
    assert (mark["pronoun"], mark["english"], mark["role"]) == ("我的", "my", "Pa")
    assert record["target_tokens"][mark["english_position"]] == "my"
    assert [0, 0] in record["links"]
    best = {"offset": mark["offset"], "pronoun": "我的", "score": mark["probability"]}
    assert mark["candidates"][0] == best
    assert 0 < sum(candidate["score"] for candidate in mark["candidates"]) <= 1.001


def test_annotate_distributes_marks_over_long_line(annotate):
    marked = annotate("明天去商店。" * 250 + "\n", "Tomorrow we go to the store. " * 250 + "\n")
    assert marked.count("<我们>") == 250
    assert marked.replace("<我们>", "") == "明天去商店。" * 250 + "\n"
    assert 80 < marked[: len(marked) // 2].count("<") < 170
