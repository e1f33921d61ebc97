"""Tests of phrase extraction, scoring and table indexes."""

import gzip
import json
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dptools.arrays.ragged import Ragged, compute_offsets
from dptools.errors import UserError
from dptools.formats.tokens import TokenizedCorpus
from dptools.smt.config import PhraseTableConfig
from dptools.smt.tables.index import (
    TableIndex,
    build_index,
    create_index,
    get_index_directory,
    open_table,
)
from dptools.smt.tables.lexicon import estimate_lexicons
from dptools.smt.tables.train import train_tables


def train_on_pairs(directory, pairs, max_length=7):
    source, target, links = zip(*pairs, strict=True)
    values = np.array([link for row in links for link in sorted(row)], np.int32).reshape(-1, 2)
    alignment = Ragged(values, compute_offsets([len(row) for row in links]))
    train_tables(
        TokenizedCorpus.from_lines(source),
        TokenizedCorpus.from_lines(target),
        alignment,
        directory,
        PhraseTableConfig(max_length),
    )


def read_entries(path):
    lines = gzip.decompress(path.read_bytes()).decode().splitlines()
    rows = [[field.strip() for field in line.split("|||")] for line in lines]
    return {(row[0], row[1]): row[2:] for row in rows}


def parse_scores(field):
    return [float(value) for value in field.split()]


CORPUS = [
    ("a b", "x y", [(0, 0), (1, 1)]),
    ("a b", "y x", [(0, 1), (1, 0)]),
    ("a", "z w", [(0, 0)]),
]


def test_train_tables_computes_expected_phrase_scores(tmp_path):
    train_on_pairs(tmp_path / "model", CORPUS)
    table = read_entries(tmp_path / "model/phrase-table.gz")
    assert set(table) == {
        ("a", "x"), ("a", "z"), ("a", "z w"), ("b", "y"), ("a b", "x y"), ("a b", "y x"),
    }  # fmt: skip
    # a was extracted 4 times and linked 3 times, twice with x each time.
    scores, links, counts, *_ = table["a", "x"]
    assert parse_scores(scores) == pytest.approx([1, 1, 2 / 4, 2 / 3], rel=1e-5)
    assert (links, counts) == ("0-0", "2 4 2")
    # w is the only unaligned word, so p(w | NULL) is 1.
    assert parse_scores(table["a", "z w"][0]) == pytest.approx([1, 1, 1 / 4, 1 / 3], rel=1e-5)
    assert table["a b", "y x"][1] == "1-0 0-1"


def test_train_tables_computes_expected_orientation_scores(tmp_path):
    train_on_pairs(tmp_path / "model", CORPUS)
    table = read_entries(tmp_path / "model/reordering-table.gz")
    # Pair 1: monotone in both directions. Pair 2: swap with b, then discontinuous to the end.
    expected = np.array([1.5, 1.5, 0.5, 1.5, 0.5, 1.5]) / 3.5
    assert parse_scores(table["a", "x"][0]) == pytest.approx(expected, rel=1e-5)


@st.composite
def aligned_pairs(draw):
    source, target = (
        draw(st.lists(st.sampled_from(alphabet), min_size=1, max_size=6))
        for alphabet in ("abc", "xyz")
    )
    link = st.tuples(st.integers(0, len(source) - 1), st.integers(0, len(target) - 1))
    return " ".join(source), " ".join(target), draw(st.sets(link, min_size=1, max_size=6))


def enumerate_phrase_pairs(source, target, links, max_length):
    """Yield every pair of spans that contains a link and that no link crosses."""
    spans = [
        [
            (start, end)
            for start in range(len(side))
            for end in range(start + 1, min(start + max_length, len(side)) + 1)
        ]
        for side in (source, target)
    ]
    for source_start, source_end in spans[0]:
        for target_start, target_end in spans[1]:
            inside = [
                (source_start <= i < source_end, target_start <= j < target_end) for i, j in links
            ]
            if (True, True) in inside and all(i == j for i, j in inside):
                yield (
                    " ".join(source[source_start:source_end]),
                    " ".join(target[target_start:target_end]),
                )


@given(st.lists(aligned_pairs(), min_size=1, max_size=3), st.integers(1, 8))
def test_extract_phrases_matches_brute_force(tmp_path, pairs, max_length):
    expected = Counter(
        phrase_pair
        for source, target, links in pairs
        for phrase_pair in enumerate_phrase_pairs(source.split(), target.split(), links, max_length)
    )
    train_on_pairs(tmp_path / "model", pairs, max_length)
    table = read_entries(tmp_path / "model/phrase-table.gz")
    assert {pair: int(fields[2].split()[2]) for pair, fields in table.items()} == expected


def test_build_index_matches_index_from_training(tmp_path):
    train_on_pairs(tmp_path / "model", CORPUS)
    table = tmp_path / "model/reordering-table.gz"
    build_index(table, tmp_path / "index", 6, is_phrase_table=False)
    trained, parsed = TableIndex(get_index_directory(table)), TableIndex(tmp_path / "index")
    assert trained.sources.tolist() == parsed.sources.tolist()
    assert trained.targets.tolist() == parsed.targets.tolist()
    np.testing.assert_allclose(trained.scores, parsed.scores, atol=1e-5)


def test_open_table_detects_same_size_edit_of_large_text_table(write, monkeypatch):
    monkeypatch.setattr("dptools.smt.tables.index._MAX_FULL_CHECKSUM_BYTES", 32)
    monkeypatch.setattr("dptools.smt.tables.index._TAIL_CHECKSUM_BYTES", 16)
    text = "a ||| old ||| 1 1 1 1\nb ||| y ||| 1 1 1 1\n"
    table = write("table", text)
    build_index(table, get_index_directory(table), 4, is_phrase_table=True)
    write("table", text.replace("old", "new"))
    assert open_table(table, 4, is_phrase_table=True).vocabulary == ["new", "y"]


def test_open_table_ignores_stale_index(tmp_path):
    train_on_pairs(tmp_path / "model", CORPUS)
    table = tmp_path / "model/phrase-table.gz"
    table.write_bytes(gzip.compress(b"a ||| new ||| 1 1 1 1\n"))
    assert open_table(table, 4, is_phrase_table=True).vocabulary == ["new"]


@pytest.mark.parametrize(
    "line", ["a ||| x ||| 1 1 1", "a ||| x ||| 1 1 nan 1", "a x", "||| x ||| 1 1 1 1"]
)
def test_open_table_reports_invalid_line_number(write, line):
    table = write("table", f"a ||| x ||| 1 1 1 1\n{line}\n")
    with pytest.raises(UserError, match="table, line 2"):
        open_table(table, 4, is_phrase_table=True)


@pytest.mark.parametrize("has_page_index", [True, False])
def test_find_entry_ranges_crosses_pages_with_or_without_page_index(
    tmp_path, write, monkeypatch, has_page_index
):
    rng = np.random.default_rng(0)
    keys = np.sort(rng.integers(1, 2**63, 400).astype(np.uint64))
    entry_counts = rng.choice([1, 2, 512, 1500], len(keys), p=[0.6, 0.38, 0.01, 0.01])
    sources = np.repeat(keys, entry_counts)
    with create_index(write("table", "text"), tmp_path / "index", 1) as writer:
        writer.append_arrays(sources=sources, targets=sources, scores=sources.astype("<f4"))
    if not has_page_index:
        # Release 0.2 wrote no page index, whose file name is "signposts".
        manifest = json.loads((tmp_path / "index/manifest.json").read_text())
        del manifest["files"]["signposts"]
        write("index/manifest.json", json.dumps(manifest))
        (tmp_path / "index/signposts").unlink()
    queries = np.concatenate([keys, keys - np.uint64(1), keys + np.uint64(1)])
    index = TableIndex(tmp_path / "index")
    starts, ends = index.find_entry_ranges(queries)
    monkeypatch.setattr("dptools.smt.tables.index._ENTRIES_PER_REGION", 1024)
    groups = [keys[rows] for rows in index.group_by_region(keys)]
    assert len(groups) > 2 and np.concatenate(groups).tolist() == keys.tolist()
    assert starts.tolist() == sources.searchsorted(queries).tolist()
    assert ends.tolist() == sources.searchsorted(queries, "right").tolist()


def test_estimate_lexicons_rounds_like_moses():
    source, target = Ragged.from_lists([[0]] * 1280), Ragged.from_lists([[0]] + [[1]] * 1279)
    links = Ragged(np.zeros((1280, 2), np.int32), np.arange(1281))
    _, direct = estimate_lexicons(source, target, links, (1, 2))
    assert direct.pair_probabilities[0] == 0.0007813
