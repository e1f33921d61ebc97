"""Tests of the built-in decoder against brute-force search."""

import math
import shutil
from functools import cache
from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dptools.formats.tokens import TokenizedCorpus
from dptools.smt.config import SearchConfig
from dptools.smt.decoding.decoder import Decoder
from dptools.smt.decoding.source import build_decoder_input
from dptools.smt.moses_ini import read_config
from dptools.smt.tables.index import open_current_index


@cache
def load_decoder(path, max_segment_tokens=150):
    return Decoder(read_config(path), SearchConfig(2000, 5000, max_segment_tokens))


def decode_line(decoder, line, nbest_size):
    """Return the n-best list of `line` as (text, model score) pairs."""
    nbest = decoder.decode_nbest(
        build_decoder_input(TokenizedCorpus.from_lines([line])), nbest_size
    )
    texts = [
        " ".join(nbest.words[word_id] for word_id in nbest.hypotheses.get_row(row))
        for row in range(nbest.hypotheses.row_count)
    ]
    return list(zip(texts, (nbest.features @ decoder.config.weights).tolist(), strict=True))


@given(st.lists(st.sampled_from("abc"), min_size=1, max_size=4), st.sampled_from([0, 2, 6]))
def test_decode_nbest_matches_brute_force(toy_system, words, limit):
    line = " ".join(words)
    expected, actual = (
        toy_system.rank_translations(line, limit),
        decode_line(load_decoder(toy_system.write_ini(limit)), line, 8),
    )
    assert [score for _, score in actual] == pytest.approx(
        [score for _, score in expected[:8]], abs=1e-4
    )
    for text, score in actual:
        assert dict(expected)[text] == pytest.approx(score, abs=1e-4)


@given(st.lists(st.sampled_from("abc"), min_size=1, max_size=4), st.sampled_from([0.001, 1, 1000]))
def test_beam_threshold_is_invariant_to_weight_scale(toy_system, words, scale):
    line, config = " ".join(words), read_config(toy_system.write_ini(6))
    decoder = Decoder(config.replace_weights(scale * config.weights), SearchConfig())
    ((_, score),) = decode_line(decoder, line, 1)
    assert score / scale == pytest.approx(toy_system.rank_translations(line, 6)[0][1], abs=1e-4)


def test_beam_threshold_prunes_only_1best_search(toy_system):
    decoder = Decoder(read_config(toy_system.write_ini(6)), SearchConfig(beam_threshold=0))
    lines = [" ".join(words) for words in product("abc", repeat=3)]
    best = [toy_system.rank_translations(line, 6)[0][1] for line in lines]
    assert [decode_line(decoder, line, 2)[0][1] for line in lines] == pytest.approx(best, abs=1e-4)
    assert sum(decode_line(decoder, line, 1)[0][1] for line in lines) < sum(best) - 0.01


@pytest.mark.parametrize("probability", [0.05, 0.5, 0.95])
@pytest.mark.parametrize("pattern", ["{} a b", "b {} a", "a b {}"])
def test_decode_nbest_selects_best_confusion_network_path(toy_system, pattern, probability):
    # With a distortion limit of 0, an epsilon column cannot affect the distortion.
    inserted_score = (
        toy_system.rank_translations(pattern.format("我"), 0)[0][1]
        + 0.4 * math.log(probability)
        + 0.3
    )
    epsilon_score = toy_system.rank_translations(pattern.format(""), 0)[0][1] + 0.4 * math.log(
        1 - probability
    )
    ((_, score),) = decode_line(
        load_decoder(toy_system.write_ini(0)), pattern.format(f"<我:{probability}>"), 1
    )
    assert score == pytest.approx(max(inserted_score, epsilon_score), abs=1e-4)


@given(st.lists(st.sampled_from("abc"), min_size=2, max_size=5), st.sampled_from([2, 3]))
def test_epsilon_columns_add_no_distortion(toy_system, words, limit):
    # No table has this pronoun, so the epsilon is selected in each of its columns.
    line = " ".join(f"<她:0.2> {word}" for word in words)
    cost = 0.4 * math.log(0.8) * len(words)
    expected = [
        score + cost for _, score in toy_system.rank_translations(" ".join(words), limit)[:8]
    ]
    actual = decode_line(load_decoder(toy_system.write_ini(limit)), line, 8)
    assert [score for _, score in actual] == pytest.approx(expected, abs=1e-4)


def test_decode_nbest_covers_all_words_at_max_distortion_limit(toy_system):
    words = [f"w{index}" for index in range(45)]
    ((text, _),) = decode_line(load_decoder(toy_system.write_ini(40)), " <她:0.2> ".join(words), 1)
    assert sorted(text.split()) == sorted(words)


def test_oovs_pass_through_except_inserted_pronouns_and_pauses(toy_system):
    ((text, _),) = decode_line(
        load_decoder(toy_system.write_ini(0)), "<她:0.99> 新 ▁ &#124;&#124;&#124;", 1
    )
    assert text == "新 &#124;&#124;&#124;"


def test_decode_nbest_preserves_empty_lines(toy_system):
    best = (
        load_decoder(toy_system.write_ini())
        .decode_nbest(build_decoder_input(TokenizedCorpus.from_lines(["", "a", "", "q"])))
        .format_best()
    )
    assert best == ["", toy_system.rank_translations("a")[0][0], "", "q"]


def test_decode_nbest_splits_long_lines_without_losing_tokens(toy_system):
    ((text, _),) = decode_line(
        load_decoder(toy_system.write_ini(), 12), "a b c a b , " * 5 + "q " * 40, 3
    )
    assert text.split().count(",") == 5
    assert text.split().count("q") == 40


def test_decode_command_prints_moses_nbest_format(toy_system, run):
    lines = run(
        "dp-smt", "decode", toy_system.write_ini(), "--nbest", 2, input="a b\nc\n"
    ).stdout.splitlines()
    rows = [line.split(" ||| ") for line in lines]
    expected = toy_system.rank_translations("a b")[:2] + toy_system.rank_translations("c")[:2]
    assert [row[0] for row in rows] == ["0", "0", "1", "1"]
    assert [row[1] for row in rows] == [text for text, _ in expected]
    assert [float(row[3]) for row in rows] == pytest.approx(
        [score for _, score in expected], abs=1e-3
    )
    assert rows[0][2].startswith("UnknownWordPenalty0= 0 WordPenalty0= -")


def test_index_command_builds_missing_and_stale_indexes(toy_system, run, tmp_path):
    config_name = toy_system.write_ini().name
    system_directory = shutil.copytree(toy_system.directory, tmp_path / "system")
    config_path, phrase_table = system_directory / config_name, system_directory / "phrases"
    run("dp-smt", "index", config_path)
    for table_name, column_count in (("phrases", 4), ("reordering", 6)):
        index = open_current_index(system_directory / table_name, column_count)
        assert index is not None
        assert index.scores.shape == (len(toy_system.table), column_count)
    texts, scores = zip(*decode_line(load_decoder(config_path), "c a b", 4), strict=True)
    expected_texts, expected_scores = zip(*toy_system.rank_translations("c a b")[:4], strict=True)
    assert texts == expected_texts
    assert scores == pytest.approx(expected_scores, abs=1e-4)

    phrase_table.write_text("a ||| replacement ||| 1 1 1 1\n")
    assert open_current_index(phrase_table, 4) is None
    run("dp-smt", "index", config_path)
    assert open_current_index(phrase_table, 4).vocabulary == ["replacement"]
