"""Tests of BLEU statistics, MERT, MIRA and `dp-smt tune`."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sacrebleu.metrics import BLEU

from dptools.formats.tokens import TokenizedCorpus
from dptools.smt.tuning import mert, mira
from dptools.smt.tuning.bleu import compute_bleu, compute_bleu_statistics, hash_bleu_tokens
from dptools.smt.tuning.nbest_pool import NBestPool, sum_best_statistics


def compute_line_statistics(hypotheses, references):
    texts = [
        hash_bleu_tokens(text.lines, text.words)
        for text in map(TokenizedCorpus.from_lines, (hypotheses, references))
    ]
    return compute_bleu_statistics(
        texts[0], np.zeros(len(hypotheses), np.int64), texts[1], len(references)
    )


sentences = st.lists(st.sampled_from("abc"), min_size=1, max_size=8).map(" ".join)


@given(sentences, st.lists(sentences, min_size=1, max_size=3))
def test_compute_bleu_statistics_matches_sacrebleu(hypothesis, references):
    score = BLEU().corpus_score([hypothesis], [[reference] for reference in references])
    assert compute_line_statistics([hypothesis], references)[0].tolist() == [
        *score.counts,
        *score.totals,
        score.ref_len,
    ]


def test_compute_bleu_statistics_ignores_empty_reference():
    assert compute_line_statistics(["a"], ["", "a b c d"])[0, -1] == 4


def test_hash_bleu_tokens_lowercases_and_attaches_clitics():
    assert compute_line_statistics(["It &apos;s fine"], ["it &apos;s good"])[0].tolist() == [
        1,
        0,
        0,
        0,
        2,
        1,
        0,
        0,
        2,
    ]


def build_noisy_pool(seed):
    """Return 30 lists of 10 hypotheses. Feature 0 predicts BLEU; features 1 and 2 are noise."""
    rng = np.random.default_rng(seed)
    matches = rng.integers(1, 10, 300)
    rows = np.column_stack([*[matches] * 4, np.full((300, 5), 10)]).astype(float)
    features = np.column_stack([matches + rng.normal(0, 0.1, 300), rng.normal(0, 3, (300, 2))])
    return NBestPool(np.arange(0, 301, 10), features, rows)


@pytest.mark.parametrize("seed", range(3))
def test_run_line_search_is_no_worse_than_grid_search(seed):
    pool, initial_weights, direction = (
        build_noisy_pool(seed),
        np.array([0.0, 1, 0.5]),
        np.array([0.1, 0, 1.0]),
    )
    best_bleu, step = mert.run_line_search(
        pool, pool.features @ initial_weights, pool.features @ direction
    )
    grid = [
        compute_bleu(sum_best_statistics(pool, initial_weights + x * direction))
        for x in np.linspace(-9, 9, 500)
    ]
    assert best_bleu == pytest.approx(
        compute_bleu(sum_best_statistics(pool, initial_weights + step * direction))
    )
    assert best_bleu >= max(grid) - 1e-12


@pytest.mark.parametrize("optimize_weights", [mert.optimize_weights, mira.optimize_weights])
def test_optimize_weights_finds_informative_feature_and_keeps_fixed_weight(optimize_weights):
    pool, is_tunable = build_noisy_pool(0), np.array([True, True, False])
    initial_weights = np.array([0.0, 1.0, 0.001])
    weights, repeated = (
        optimize_weights(pool, initial_weights, is_tunable, np.random.default_rng(1))
        for _ in range(2)
    )
    oracle_bleu = compute_bleu(sum_best_statistics(pool, np.array([1.0, 0, 0])))
    assert compute_bleu(sum_best_statistics(pool, initial_weights)) < 0.8 * oracle_bleu
    assert compute_bleu(sum_best_statistics(pool, weights)) > 0.97 * oracle_bleu
    assert weights[2] == pytest.approx(initial_weights[2])
    assert weights.tolist() == repeated.tolist()


def test_merge_hypotheses_removes_duplicates():
    pool = build_noisy_pool(0)
    merged = (
        NBestPool.create_empty(30, 3)
        .merge_hypotheses(pool)
        .merge_hypotheses(build_noisy_pool(1))
        .merge_hypotheses(pool)
    )
    assert np.diff(merged.line_offsets).tolist() == [20] * 30


@pytest.mark.parametrize("optimizer", ["mert", "mira"])
def test_tune_command_improves_bleu(toy_system, run, write, tmp_path, optimizer):
    lines = ["a b c a", "c b a b", "b a c c", "c c a b", "b b c a", "a c b a"] * 5
    # The shortest translations, which the initial weights do not favor.
    references = [
        min(toy_system.rank_translations(line, 2), key=lambda item: len(item[0]))[0]
        for line in lines[:6]
    ] * 5
    source, reference = write("f", "\n".join(lines)), write("e", "\n".join(references))
    options = (
        "--start",
        toy_system.write_ini(2),
        "--optimizer",
        optimizer,
        "-o",
        tmp_path / "system",
    )
    run("dp-smt", "tune", source, reference, *options)
    untuned_bleu, tuned_bleu = (
        BLEU().corpus_score(
            run("dp-smt", "decode", system, source).stdout.splitlines(), [references]
        )
        for system in (toy_system.write_ini(2), tmp_path / "system")
    )
    assert tuned_bleu.score > untuned_bleu.score + 10
