"""Tests of the overlap between splits: its removal from held-out splits, and its count."""

import random
from itertools import combinations

import pytest

from dptools.datasets.ingest import FORMAT, copy_corpus, find_corpus_files
from dptools.datasets.overlap import PairIndex
from dptools.datasets.splits import HELD_OUT_SPLITS, Split
from dptools.errors import UserError
from dptools.report.collect import collect_content
from dptools.report.config import ReportConfig
from dptools.report.page import render_page
from dptools.report.summary import format_summary
from dptools.workspace import overlap
from dptools.workspace.layout import Workspace

LONG_PAIR = "我们明天一早就去车站接他们。", "We will meet them at the station early tomorrow."
SHORT_PAIR = "好的。", "All right."


def build_long_pair(index):
    return f"这是今天晚上的第{index}句台词", f"This is line {index} of the evening's dialogue."


@pytest.fixture
def ingest_pairs(write, tmp_path):
    def ingest_pairs(pairs, split, held_out_splits=()):
        for language, lines in zip(("zh", "en"), zip(*pairs, strict=True), strict=True):
            write(f"in.{language}", "".join(f"{line}\n" for line in lines))
        directory = Workspace(tmp_path).get_corpus_directory(split)
        copy_corpus(find_corpus_files(tmp_path / "in"), directory, None, held_out_splits, split)
        sides = ((directory / name).read_text().splitlines() for name in ("text.zh", "text.en"))
        return list(zip(*sides, strict=True))

    return ingest_pairs


@pytest.mark.parametrize(
    ("pair", "is_duplicate"),
    [
        (LONG_PAIR, True),
        (("我們 明天 一早 就 去 車站 接 他們", "Another translation."), True),
        (("别的译文", "we will meet them at the station , early tomorrow !"), True),
        (("我们明天一早就去车站。", "We will be at the station early tomorrow."), False),
        (("我不知道", "I do not know, I say"), True),
        (("我不知道", "No idea."), False),
        (SHORT_PAIR, False),
    ],
)
def test_find_duplicate_rows_matches_normalized_long_sides(pair, is_duplicate):
    index = PairIndex()
    index.add_pairs(
        *zip(LONG_PAIR, SHORT_PAIR, ("我不知道。", "I do not know, I say."), strict=True)
    )
    assert bool(index.find_duplicate_rows([pair[0]], [pair[1]])) == is_duplicate


@pytest.mark.parametrize("has_documents", [True, False])
@pytest.mark.parametrize("seed", range(4))
def test_splits_of_repeated_episodes_share_no_long_pair(ingest_pairs, seed, has_documents):
    episodes = [
        [build_long_pair(100 * episode + line) for line in range(12)]
        + [(f"对{episode}", f"Yes {episode}"), LONG_PAIR]
        for episode in range(8)
    ] * 2
    random.Random(seed).shuffle(episodes)
    pairs = [pair for episode in episodes for pair in [*episode, *[("", "")] * has_documents]]
    splits = [ingest_pairs(pairs, split, HELD_OUT_SPLITS) for split in Split]
    long_pairs = [{pair for pair in split if len(pair[0]) > 8} for split in splits]
    assert all(len(split) >= 10 for split in long_pairs)
    assert not any(left & right for left, right in combinations(long_pairs, 2))
    assert set().union(*long_pairs) == {pair for pair in pairs if len(pair[0]) > 8}
    if has_documents:
        assert set(splits[0]) & {*splits[1], *splits[2]} == {("", "")}
        assert all(split[-1] != ("", "") for split in splits)


def test_held_out_splits_avoid_documents_in_other_language(ingest_pairs, tmp_path):
    pairs = []
    for episode in range(20):
        for line in range(5):
            source, target = build_long_pair(100 * episode + line)
            pairs.append((source if episode % 5 < 3 else "これは台詞です", target))
        pairs.append(("", ""))
    for split in Split:
        assert "これ" not in str(ingest_pairs(pairs, split, HELD_OUT_SPLITS))
    assert FORMAT.open(tmp_path / "corpus/train")["excluded"] == {"source_language": 40}


def test_copy_corpus_rejects_corpus_of_one_repeated_pair(ingest_pairs):
    with pytest.raises(UserError, match="differ from each other"):
        ingest_pairs([LONG_PAIR] * 50, Split.TRAIN, HELD_OUT_SPLITS)


@pytest.fixture
def workspace(ingest_pairs, tmp_path):
    ingest_pairs([*map(build_long_pair, range(5)), SHORT_PAIR, ("片头", "字幕")], Split.TRAIN)
    ingest_pairs([LONG_PAIR, SHORT_PAIR, ("片尾", "字幕")], Split.DEV)
    ingest_pairs([*map(build_long_pair, (3, 3, 4, 5)), SHORT_PAIR], Split.TEST)
    return Workspace(tmp_path)


def test_summary_and_report_show_overlap_and_check_counts(workspace):
    for text in format_summary(workspace), render_page(collect_content(workspace, ReportConfig())):
        assert "Overlap of dev with training: 0 of 1 long pairs (0%)" in text
        assert "Overlap of test with training: 3 of 4 long pairs (75%)" in text
        assert "Excluded from train: Chinese on the English side (1)" in text
        assert "Scored unchanged in dev: Chinese on the English side (1)" in text


def test_load_overlap_caches_until_corpus_changes(workspace, ingest_pairs, monkeypatch):
    monkeypatch.setattr(overlap, "_MIN_CACHED_LINES", 0)
    (workspace.root / "corpus/overlap.json").write_text("[")
    assert overlap.load_overlap(workspace)["test"] == (3, 4)
    with monkeypatch.context() as patch:
        patch.delattr(overlap, "read_parallel")
        assert overlap.load_overlap(workspace)["test"] == (3, 4)
    ingest_pairs([build_long_pair(5)], Split.TRAIN)
    assert overlap.load_overlap(workspace)["test"] == (1, 4)
