"""Training and decoding with each aligner, in process and through dp-align."""

import os
import random
import re
import shutil

import numpy as np
import pytest
from nltk.translate import Alignment, alignment_error_rate

from dptools.alignment import pairs as pairs_module
from dptools.alignment import train
from dptools.alignment.config import AlignerType, AlignmentConfig
from dptools.alignment.diagonal import run_e_step
from dptools.alignment.pairs import SentencePairs
from dptools.arrays.ragged import Ragged
from dptools.formats.tokens import read_corpus_pair

# ||| and <eps> are reserved in fast_align's formats.
WORDS = ["|||", "<eps>", *(f"w{index}" for index in range(30))]
INVALID_PAIRS = [
    ("", ""),
    ("w1 w2", ""),
    ("", "W1"),
    (" ".join(1000 * ["w1"]), " ".join(1000 * ["W1"])),
]


@pytest.fixture
def cipher_corpus(write):
    """Return the paths and gold links of a corpus that uppercases words and swaps the first two."""
    rng = random.Random(0)
    pairs, links = [], []
    for _ in range(300):
        words = rng.sample(WORDS, rng.randint(4, 8))
        order = [1, 0, *range(2, len(words))]
        pairs.append((" ".join(words), " ".join(words[i].upper() for i in order)))
        links.append({(i, j) for j, i in enumerate(order)})
    sides = zip(*pairs, *INVALID_PAIRS, strict=True)
    return [write(str(side), "\n".join(lines) + "\n") for side, lines in enumerate(sides)], links


@pytest.mark.parametrize("aligner", AlignerType)
def test_align_recovers_gold_links_and_saved_model_reproduces_them(
    run, cipher_corpus, write, tmp_path, aligner
):
    if aligner == AlignerType.FAST_ALIGN and not shutil.which(aligner):
        pytest.skip("needs fast_align")
    paths, gold_links = cipher_corpus
    result = run("dp-align", *paths, "--aligner", aligner, "--save", tmp_path / "model")
    lines = result.stdout.split("\n")[:-1]
    assert len(lines) == len(gold_links) + len(INVALID_PAIRS)
    for line, links in zip(lines, gold_links, strict=False):
        assert alignment_error_rate(Alignment(links), Alignment.fromstring(line)) == 0
    assert lines[-4:-1] == ["", "", ""]
    assert "2 pairs with one side empty (the first on line 302)" in result.stderr
    # A subset of the corpus, in which the words have different ids.
    subset_paths = [
        write(f"{path.name}.subset", "\n".join(path.read_text().split("\n")[290:]))
        for path in paths
    ]
    subset_result = run("dp-align", *subset_paths, "--model", tmp_path / "model")
    assert subset_result.stdout.split("\n")[:-1] == lines[290:]


def test_run_e_step_matches_reference_formula():
    n, m, tension, null_probability = 3, 2, 4.0, 0.08
    table = np.float32([0.1, 0.2, 0.3, 0.4, 0.5, 0.01])
    prior = np.exp(-tension * abs(np.arange(1, n + 1)[:, None] / n - np.arange(1, m + 1) / m))
    joint = (1 - null_probability) * prior / prior.sum(0) * table.reshape(n, m)
    posteriors = joint / (joint.sum(0) + null_probability * 0.05)
    sides = Ragged.from_lists([range(n)]), Ragged.from_lists([range(m)])
    # The reverse direction of the swapped pair has the same posteriors.
    for side, pairs, order in (
        (0, SentencePairs(*sides), "C"),
        (1, SentencePairs(*sides[::-1]), "F"),
    ):
        cells = np.stack(2 * [table.reshape(n, m).ravel(order)], axis=1)
        result = run_e_step(pairs, cells, side, np.full(m, 0.05), tension, null_probability)
        assert result.best_positions.tolist() == joint.argmax(0).tolist()
        assert cells[:, side] == pytest.approx(posteriors.ravel(order))
        assert result.null_posteriors == pytest.approx(1 - posteriors.sum(0))


@pytest.mark.integration
def test_train_aligner_subsamples_under_memory_limit_and_aligns_all_rows(
    cipher_corpus, monkeypatch, caplog
):
    paths, gold_links = cipher_corpus
    corpora = read_corpus_pair(*paths)
    monkeypatch.setattr(pairs_module, "_BLOCK_CELLS", 1000)
    monkeypatch.setattr(train, "get_memory_limit", lambda: train._OVERHEAD_BYTES + 150_000)
    forward, _ = train.train_aligner(*corpora, AlignmentConfig()).align(*corpora)
    match = re.search(r"trains on (\d+) of the 304 pairs", caplog.text)
    assert 0 < int(match[1]) < 250
    predicted_links = [
        set(map(tuple, forward.get_row(row).tolist())) for row in range(len(gold_links))
    ]
    assert sum(map(set.__eq__, predicted_links, gold_links, strict=True)) > 280


def test_filter_for_training_clears_and_logs_invalid_pairs(caplog):
    pairs = SentencePairs(
        Ragged.from_lists([[1], [], [2], [3, 4, 5]]), Ragged.from_lists([[1], [], [], [3]])
    )
    assert [side.lengths.tolist() for side in pairs.filter_for_training(2)] == 2 * [[1, 0, 0, 0]]
    assert "over 2 tokens (the first on line 4)" in caplog.text


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("echo 'ITERATION 1' >&2; kill -9 $$", "killed by SIGKILL"),
        ("echo 'ITERATION 1' >&2; exit 3", "exited with status 3"),
        ("echo 'ITERATION 1 likelihood: -nan' >&2; echo 0-0", "printed NaN"),
        ("echo 'ITERATION 1' >&2; echo 0-7", "produced invalid output"),
        ("echo 'ITERATION 1' >&2", "produced invalid output"),
    ],
)
def test_align_reports_fast_align_failure(run, write, tmp_path, script, message):
    write("bin/fast_align", f"#!/bin/sh\n{script}\n").chmod(0o755)
    command = "dp-align", write("a", "a\n"), write("b", "b\n"), "--aligner", "fast_align"
    env = {"PATH": f"{tmp_path / 'bin'}:{os.environ['PATH']}"}
    result = run(*command, "--save", tmp_path / "model", env=env, fails=True)
    for expected in (message, "ITERATION 1", f"ALIGNER={AlignerType.HMM}"):
        assert expected in result.stderr
    assert not result.stdout
    assert not (tmp_path / "model").exists()


def test_align_reports_missing_fast_align(run, write, tmp_path):
    command = shutil.which("dp-align"), write("a", "a\n"), write("b", "b\n")
    result = run(*command, "--aligner", "fast_align", env={"PATH": tmp_path}, fails=True)
    assert "fast_align was not found on PATH" in result.stderr


@pytest.mark.parametrize(
    ("source", "target", "message"), [("a\nb\n", "x\n", "a has 2"), ("", "", "no pair")]
)
def test_align_rejects_mismatched_or_empty_corpus(run, write, source, target, message):
    assert message in run("dp-align", write("a", source), write("b", target), fails=True).stderr
