"""Estimation, file formats and queries of n-gram models, in process and through dp-lm."""

import gzip
import io
import math
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dptools.errors import UserError
from dptools.formats.tokens import TokenizedCorpus
from dptools.lm.arpa_writer import write_arpa
from dptools.lm.config import LanguageModelConfig
from dptools.lm.estimate import compute_discounts, estimate_model, read_training_text
from dptools.lm.insertion import compute_insertion_gains
from dptools.lm.store import import_lm, load_lm, save_lm
from dptools.text.english import tokenize_line

ARPA_PATH = Path(__file__).parent / "data" / "sample.arpa"
TRIE_PATH = ARPA_PATH.with_suffix(".trie")
SENTENCE = st.lists(st.sampled_from("abcd"), min_size=1, max_size=6).map(" ".join)
CORPUS = st.lists(SENTENCE, min_size=1, max_size=12)
ORDER = st.integers(2, 6)


def estimate_arpa(lines, order):
    stream = io.BytesIO()
    write_arpa(estimate_model(read_training_text([lines]), order), stream)
    return stream.getvalue()


def parse_arpa(data):
    rows = (line.split("\t") for line in data.decode().split("\n") if "\t" in line)
    return {row[1]: [float(row[0]), float(row[2]) if row[2:] else 0] for row in rows}


def score_ngram(table, words):
    """Return log10 p(words[-1] | words[:-1]) by ARPA backoff. `table` is from parse_arpa."""
    if " ".join(words) in table or len(words) == 1:
        return table.get(" ".join(words), [-100])[0]
    return table.get(" ".join(words[:-1]), [0, 0])[1] + score_ngram(table, words[1:])


def score_words(table, order, words):
    """Return the log10 probability of each of `words`, which follow <s>."""
    padded = ["<s>", *(word if word in table else "<unk>" for word in words)]
    return [score_ngram(table, padded[:end][-order:]) for end in range(2, len(padded) + 1)]


def score_sentences(table, order, lines):
    return [sum(score_words(table, order, [*line.split(), "</s>"])) for line in lines]


@pytest.fixture(scope="session")
def kenlm():
    return pytest.importorskip("kenlm", reason="needs kenlm: run `dptools install-kenlm`")


def build_lm(lines, order, directory):
    save_lm(
        estimate_model(read_training_text([lines]), order), directory, LanguageModelConfig(order)
    )
    return load_lm(directory)


def test_estimate_model_matches_worked_example(caplog):
    # The continuation counts are 1 for a and b, and 2 for </s>. The fallback discounts remove half
    # of every count, and that mass is distributed uniformly over <unk>, </s>, a and b.
    unigram = {"<unk>": 1 / 8, "a": 1 / 4, "b": 1 / 4, "</s>": 3 / 8}
    bigram = {
        "<s> a": 1 / 2 + unigram["a"] / 2,
        "a b": 1 / 4 + unigram["b"] / 2,
        "a </s>": 1 / 4 + unigram["</s>"] / 2,
        "b </s>": 1 / 2 + unigram["</s>"] / 2,
    }
    actual = parse_arpa(estimate_arpa(["a b", "", "a"], 2))
    assert {key: 10 ** row[0] for key, row in actual.items()} == pytest.approx(
        unigram | bigram | {"<s>": 1}, rel=1e-5
    )
    assert 10 ** actual["a"][1] == pytest.approx(1 / 2)
    assert "Too little text" in caplog.text


def test_compute_discounts_matches_chen_and_goodman():
    counts = np.repeat([1, 2, 3, 4, 9], [8, 4, 2, 1, 5])
    assert compute_discounts(counts).tolist() == pytest.approx([0, 0.5, 1.25, 2])


@settings(max_examples=25)
@given(CORPUS, ORDER, SENTENCE)
def test_estimate_model_yields_normalized_distributions(lines, order, context):
    table = parse_arpa(estimate_arpa(lines, order))
    words = [*set(" ".join(lines).split()), "</s>", "unseen"]
    next_word_scores = [score_words(table, order, [*context.split(), word])[-1] for word in words]
    assert sum(10**score for score in next_word_scores) == pytest.approx(1, abs=1e-4)


@settings(max_examples=25)
@given(CORPUS, ORDER, CORPUS)
def test_probing_scores_match_arpa_definition(tmp_path, lines, order, held_out):
    model = build_lm(lines, order, tmp_path / "lm")
    table = parse_arpa((tmp_path / "lm" / "model.arpa").read_bytes())
    expected = score_sentences(table, order, [*held_out, ""])
    assert model.score_lines(TokenizedCorpus.from_lines([*held_out, ""])).tolist() == pytest.approx(
        expected, abs=1e-4
    )


@settings(max_examples=25)
@given(CORPUS, ORDER, CORPUS)
def test_probing_scores_match_kenlm(kenlm, tmp_path, lines, order, held_out):
    model = build_lm(lines, order, tmp_path / "lm")
    reference = kenlm.Model(str(tmp_path / "lm" / "model.arpa"))
    expected = [reference.score(line) for line in [*held_out, ""]]
    assert model.score_lines(TokenizedCorpus.from_lines([*held_out, ""])).tolist() == pytest.approx(
        expected, abs=1e-4
    )
    binary_reference = kenlm.Model(str(tmp_path / "lm" / "model.lm"))
    assert [binary_reference.score(line) for line in [*held_out, ""]] == pytest.approx(
        expected, 1e-4
    )


@settings(max_examples=25)
@given(CORPUS, ORDER, SENTENCE)
def test_compute_insertion_gains_matches_full_rescoring(tmp_path, lines, order, line):
    lm, words = build_lm(lines, order, tmp_path / "lm"), line.split()
    positions = np.arange(len(words) + 1)
    inserted = np.repeat(lm.look_up_ids(["a"]), len(positions))
    text = TokenizedCorpus.from_lines([line])
    gains = compute_insertion_gains(
        lm.scorer, order, lm.encode_corpus(text), 0 * positions, positions, inserted
    )
    changed = TokenizedCorpus.from_lines(
        [" ".join([*words[:position], "a", *words[position:]]) for position in positions]
    )
    assert gains == pytest.approx(lm.score_lines(changed) - lm.score_lines(text), abs=1e-4)


def test_reserved_words_in_corpus_are_ordinary_words(tmp_path):
    special = build_lm(["a <s> </s> <unk>"], 3, tmp_path / "special")
    plain = build_lm(["a x y z"], 3, tmp_path / "plain")
    assert special.score_lines(TokenizedCorpus.from_lines(["<unk> <s> </s>"])) == plain.score_lines(
        TokenizedCorpus.from_lines(["z x y"])
    )


def test_compute_perplexity_counts_eos_and_skips_empty_lines(tmp_path):
    lm = build_lm(["a b", "a"], 2, tmp_path / "lm")
    assert lm.compute_perplexity(TokenizedCorpus.from_lines(["a", ""])) == pytest.approx(
        1 / math.sqrt(5 / 8 * 7 / 16)
    )


def test_estimate_model_rejects_empty_corpus():
    with pytest.raises(UserError, match="no text"):
        estimate_arpa(["", " "], 3)


def test_import_lm_accepts_arpa_binary_and_directory(tmp_path, write):
    text, model_directory = TokenizedCorpus.from_lines(["a b c"]), tmp_path / "original"
    expected = build_lm(["a b", "b c"], 3, model_directory).score_lines(text)
    compressed_path = write(
        "model.arpa.gz", gzip.compress((model_directory / "model.arpa").read_bytes())
    )
    for path in (compressed_path, model_directory / "model.lm", model_directory):
        import_lm(path, tmp_path / "imported")
        assert load_lm(tmp_path / "imported").score_lines(text) == pytest.approx(expected)


@pytest.mark.parametrize("name", ["model.arpa", "model.lm", "model.arpa.gz"])
@pytest.mark.parametrize("size_fraction", [0, 0.1, 0.5, 0.97])
def test_import_lm_rejects_truncated_file(tmp_path, write, name, size_fraction):
    build_lm(["a b", "b c"], 3, tmp_path / "original")
    data = (tmp_path / "original" / name.removesuffix(".gz")).read_bytes()
    data = gzip.compress(data) if name.endswith(".gz") else data
    path = write(name, data[: int(size_fraction * len(data))])
    with pytest.raises(UserError, match=f"{path} cannot be read"):
        import_lm(path, tmp_path / "imported")
    assert not (tmp_path / "imported").exists()


@settings(max_examples=25)
@given(CORPUS, ORDER, CORPUS, st.randoms())
def test_pruned_model_scores_match_arpa_definition(write, lines, order, held_out, random):
    table = parse_arpa(estimate_arpa(lines, order))
    pruned_table = {
        key: row for key, row in table.items() if " " not in key or random.random() < 0.7
    }
    del pruned_table["<unk>"]
    keys_by_order = {
        k: [key for key in pruned_table if key.count(" ") + 1 == k] for k in range(1, order + 1)
    }
    text = "\\data\\\n" + "".join(f"ngram {k}={len(keys)}\n" for k, keys in keys_by_order.items())
    for k, keys in keys_by_order.items():
        text += f"\n\\{k}-grams:\n" + "".join(
            f"{pruned_table[n][0]} {n} {pruned_table[n][1]}\n" for n in keys
        )

    expected = score_sentences(pruned_table, order, held_out)
    model = load_lm(write("pruned.arpa", text + "\\end\\\n"))
    assert model.score_lines(TokenizedCorpus.from_lines(held_out)).tolist() == pytest.approx(
        expected, abs=1e-3
    )


@pytest.mark.integration
def test_load_lm_reads_or_rejects_corrupted_arpa(write):
    original = estimate_arpa(["a b", "b c"], 3)
    is_accepted = {}

    @settings(max_examples=200)
    @given(st.data())
    def check_corrupted_file(data):
        lines = original.split(b"\n")
        row = data.draw(st.integers(0, len(lines) - 1))
        noise = st.text("-01.e\t abx\\", max_size=9).map(str.encode)
        lines[row : row + data.draw(st.integers(0, 2))] = [
            data.draw(st.sampled_from(lines) | noise)
        ]
        content = b"\n".join(lines)
        try:
            model = load_lm(write("lm", content))
        except UserError:
            is_accepted[content] = False
            # Blank lines are not significant in an ARPA file.
            assert list(filter(None, lines)) != list(filter(None, original.split(b"\n")))
        else:
            is_accepted[content] = True
            assert np.isfinite(model.score_lines(TokenizedCorpus.from_lines(["a b c x"])))

    check_corrupted_file()
    assert 20 <= sum(is_accepted.values()) < len(is_accepted)


def test_lm_command_trains_and_scores(run, write):
    model = write("model.arpa", run("dp-lm", "train", "--order", 2, input="a b\na\n").stdout)
    scores = run("dp-lm", "score", model, input="a\n\n").stdout.split()
    assert scores == [f"{math.log10(p):.4f}" for p in (5 / 8 * 7 / 16, 1 / 2 * 3 / 8)]


@pytest.mark.usefixtures("kenlm")
def test_lm_command_reads_trie_file_and_directory(run, sample, tmp_path):
    # The first 40 lines are the model's training text. The rest have unknown words and back off.
    sentences = (sample / "train.en").read_text(encoding="utf-8").split("\n")[:120]
    lines = [*map(tokenize_line, filter(None, sentences)), ""]
    text = "\n".join(lines) + "\n"
    expected = score_sentences(parse_arpa(ARPA_PATH.read_bytes()), 3, lines)
    run("dp-lm", "adopt", TRIE_PATH, "-o", tmp_path / "lm")
    assert (tmp_path / "lm" / "model.lm").read_bytes() == TRIE_PATH.read_bytes()
    for model_path in (TRIE_PATH, tmp_path / "lm"):
        scores = run("dp-lm", "score", model_path, input=text).stdout.split()
        assert list(map(float, scores)) == pytest.approx(expected, abs=2e-4)
    token_count = sum(len(line.split()) + 1 for line in lines[:-1])
    perplexity = float(run("dp-lm", "perplexity", TRIE_PATH, input=text).stdout)
    assert perplexity == pytest.approx(10 ** (-sum(expected[:-1]) / token_count), rel=1e-4)


@pytest.mark.usefixtures("kenlm")
def test_translate_output_is_identical_for_trie_and_arpa(run, sample, work_copy):
    def translate_test_set():
        source = (sample / "test.zh").read_bytes()
        return run("dp-translate", "--model", work_copy, input=source).stdout

    original = translate_test_set()
    # Without step records, replacing the language model does not make the systems stale.
    shutil.rmtree(work_copy / "steps")
    run("dp-lm", "adopt", ARPA_PATH, "-o", work_copy / "lm" / "en")
    expected = translate_test_set()
    assert expected != original
    run("dp-lm", "adopt", TRIE_PATH, "-o", work_copy / "lm" / "en")
    assert translate_test_set() == expected


@pytest.mark.parametrize(
    ("module_source", "expected"),
    [
        ("raise ImportError('no kenlm')", "needs the kenlm package (no kenlm)"),
        ("", "has no attribute 'Model'"),
        ("Model = State = object", "the installed build is incompatible"),
    ],
)
def test_lm_command_suggests_install_kenlm_if_kenlm_is_unusable(
    run, write, module_source, expected
):
    environment = {"PYTHONPATH": write("modules/kenlm.py", module_source).parent}
    error = run("dp-lm", "score", TRIE_PATH, env=environment, fails=True).stderr
    assert expected in error
    assert "`dptools install-kenlm`" in error


@pytest.mark.skipif(
    not (shutil.which("lmplz") and shutil.which("build_binary")),
    reason="lmplz or build_binary is not on PATH",
)
def test_estimate_model_matches_lmplz(run, sample, write, tmp_path):
    lines = [tokenize_line(line) for line in (sample / "train.en").read_text().split("\n") if line]
    command = "lmplz", "-o", 3, "-S", "100M", "-T", tmp_path, "--discount_fallback"
    lmplz_arpa = run(*command, input="\n".join(lines) + "\n").stdout.encode()
    actual, expected = parse_arpa(estimate_arpa(lines, 3)), parse_arpa(lmplz_arpa)
    assert actual.keys() == expected.keys()
    np.testing.assert_allclose(
        [actual[key] for key in expected], list(expected.values()), atol=1e-5
    )
    run("build_binary", "-p", 2, "probing", write("arpa", lmplz_arpa), tmp_path / "probing")
    scores = [
        load_lm(tmp_path / name).score_lines(TokenizedCorpus.from_lines(lines))
        for name in ("probing", "arpa")
    ]
    np.testing.assert_allclose(*scores, atol=1e-4)


def test_uppercase_unk_in_arpa_is_unknown_word(write):
    text = (
        "\\data\\\nngram 1=5\nngram 2=2\n\n\\1-grams:\n-3\t<UNK>\t0\n-99\t<s>\t0\n-1\t</s>\n"
        "-2\tx\t0\n-4\tx<UNK>\t0\n\n\\2-grams:\n-0.25\t<UNK> x\n-0.5\tx <UNK>\n\n\\end\\\n"
    )
    corpus = TokenizedCorpus.from_lines(["new x new", "x<UNK>"])
    assert load_lm(write("upper.arpa", text)).score_lines(corpus).tolist() == [-4.75, -5]
