"""Tests of BLEU, chrF, NIST, ROUGE and AER, against other implementations and fixed values."""

import math
import tracemalloc

import pytest
import sacrebleu
from hypothesis import given
from hypothesis import strategies as st
from nltk.translate import Alignment, alignment_error_rate
from nltk.translate.nist_score import corpus_nist
from rouge_score.rouge_scorer import RougeScorer

from dptools.errors import UserError
from dptools.metrics.bleu import compute_bleu, compute_chrf
from dptools.metrics.nist import compute_nist
from dptools.metrics.rouge import compute_rouge

OUTPUT = ["The cat's on a <b>mat</b>.", "", "I think he left at noon today.", "Thanks."]
REFERENCE_0 = ["The cat's on the <b>mat</b>.", "", "I think she left at noon.", "Thank you."]
REFERENCE_1 = ["A cat is on a mat.", "", "i think he left at midday today.", "Thanks a lot."]


@pytest.fixture
def two_reference_arguments(write):
    reference_0, output, reference_1 = (
        write(str(index), "\n".join(lines) + "\n")
        for index, lines in enumerate((REFERENCE_0, OUTPUT, REFERENCE_1))
    )
    return reference_0, output, "-r", reference_1


@pytest.mark.parametrize("cased", [False, True])
@pytest.mark.parametrize(("name", "metric"), [("BLEU", sacrebleu.BLEU), ("chrF", sacrebleu.CHRF)])
def test_score_and_signature_match_sacrebleu(
    get_scores, two_reference_arguments, cased, name, metric
):
    sacrebleu_metric = metric(lowercase=not cased)
    result = get_scores(name.lower(), *two_reference_arguments, *["--cased"] * cased)[name]
    assert (
        result["value"] == sacrebleu_metric.corpus_score(OUTPUT, [REFERENCE_0, REFERENCE_1]).score
    )
    assert result["signature"].startswith(sacrebleu_metric.get_signature().format())


def test_moses_tokenizer_splits_contractions(get_scores, write):
    files = write("ref", "It's a cat now\n"), write("out", "it &apos;s a cat now\n")
    result = get_scores("bleu", *files, "--tokenize", "moses")["BLEU on Moses tokens"]
    assert result["value"] == pytest.approx(100)
    assert "tok:moses" in result["signature"]


@pytest.mark.parametrize("metric", ["bleu", "nist"])
@pytest.mark.parametrize("line", ["that &apos;s it .", "that 's it .", "I do n't .", "a @-@ b"])
def test_command_rejects_tokenized_text(run_eval, write, metric, line):
    files = write("ref", "Yes.\nThat's it.\n"), write("out", f"yes .\n{line}\n")
    for arguments in (files, files[::-1]):
        with pytest.raises(UserError, match=r"out, line 2: .*tokenized.*--tokenize moses"):
            run_eval(metric, *arguments)


def test_raw_text_with_stray_entity_matches_sacrebleu(get_scores, write):
    outputs = ["It's a cat on a mat.", "It&apos;s a dog.", "I don't know."]
    references = ["It's a cat on the mat.", "It's a dog.", "I don't know."]
    result = get_scores(
        "bleu", write("ref", "\n".join(references)), write("out", "\n".join(outputs))
    )
    expected = sacrebleu.corpus_bleu(outputs, [references], lowercase=True).score
    assert result["BLEU"]["value"] == expected


@pytest.mark.parametrize("compute_metric", [compute_bleu, compute_chrf, compute_nist])
def test_metric_detokenizes_escaped_tokens(compute_metric):
    raw, other = ["That's a well-known cat, isn't it?"], ["That's a well-known dog, isn't it?"]
    tokens = ["That &apos;s a well @-@ known cat , isn &apos;t it ?"]
    assert compute_metric(tokens, [other]).value == compute_metric(raw, [other]).value
    assert compute_metric(other, [tokens]).value == compute_metric(other, [raw]).value


@pytest.mark.parametrize("compute_metric", [compute_bleu, compute_chrf, compute_nist])
def test_metric_ignores_blank_additional_reference(compute_metric):
    outputs, reference = ["a b c d", "", "k"], ["a b c d e f g h i j", "", "k l m"]
    expected = compute_metric(outputs, [reference]).value
    assert compute_metric(outputs, [reference, ["", "", " "]]).value == expected
    assert compute_metric(outputs, [["", "", ""], reference]).value == expected


@given(st.text("abc", max_size=80), st.lists(st.text("abc", min_size=1), min_size=1, max_size=3))
def test_rouge_l_matches_rouge_score(output, references):
    scores = RougeScorer(["rougeL"]).score_multi(list(map(" ".join, references)), " ".join(output))
    statistics = compute_rouge([output], [[reference] for reference in references])[-1]
    assert statistics.value == pytest.approx(scores["rougeL"].fmeasure)


def test_rouge_allocates_no_quadratic_table():
    line = "".join(map(chr, range(0x4E00, 0x4E00 + 1000)))
    tracemalloc.start()
    try:
        statistics = compute_rouge([line[::-1]], [[line]])[-1]
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert statistics.value == pytest.approx(1 / 1000)
    assert peak_bytes < 2_000_000


def test_nist_with_one_reference_matches_nltk(get_scores, write):
    references = ["a b c d e f g a b", "b c d a a", "e f g"]
    outputs = ["a b c d e a b", "b c a a", "g f"]
    expected = corpus_nist(
        [[line.split()] for line in references], [line.split() for line in outputs]
    )
    result = get_scores(
        "nist", write("ref", "\n".join(references)), write("out", "\n".join(outputs))
    )
    assert result["NIST"]["value"] == pytest.approx(expected)


def test_nist_matches_ngrams_of_all_references():
    # Each word is one of four, so it carries 2 bits. The bigram is in no reference.
    assert compute_nist(["a d"], [["a b"], ["c d"]]).value == pytest.approx(2)
    # Two thirds of the length halves the score, and a bigram with probability 1 carries 0 bits.
    assert compute_nist(["a b"], [["a b c"]]).value == pytest.approx(math.log2(3) / 2)
    assert compute_nist([""], [["a"]]).value == 0


def test_rouge_counts_characters_and_skips_document_boundaries(get_scores, write):
    result = get_scores(
        "rouge", write("ref", "宝宝发烧了\n\n好\n"), write("out", "发烧 宝宝\n\n\n")
    )
    # The first line shares 4 characters, 2 bigrams and a subsequence of 2. The last scores 0.
    expected = {"ROUGE-1": 8 / 9, "ROUGE-2": 4 / 7, "ROUGE-L": 4 / 9}
    assert {name: 2 * result[name]["value"] for name in expected} == pytest.approx(expected)


def test_aer_matches_nltk(get_scores, write):
    sure, possible, links = map(Alignment.fromstring, ("0-0 1-1", "0-0 1-1 2-1", "0-0 2-1 2-2"))
    files = write("gold", "1-1 2-2 3p2\n"), write("links", "0-0 2-1 2-2\n")
    result = get_scores("aer", *files, "--gold-from", "1")["AER"]
    assert result["value"] == pytest.approx(alignment_error_rate(sure, links, possible))
    assert result["details"] == pytest.approx({"precision": 2 / 3, "recall": 1 / 2})


@pytest.mark.parametrize(
    ("gold", "options", "message"),
    [
        ("1-1\n", [], "may be one-based"),
        ("0-1\n", ["--gold-from", "1"], "line 1: '0-1' is not a link"),
        ("0:1\n", [], "line 1: '0:1' is not a link"),
    ],
)
def test_aer_rejects_invalid_or_ambiguous_gold_links(run_eval, write, gold, options, message):
    with pytest.raises(UserError, match=message):
        run_eval("aer", write("gold", gold), write("links", "0-0\n"), *options)


@pytest.mark.parametrize("metric", ["bleu", "chrf", "nist", "rouge", "aer"])
def test_commands_reject_unequal_line_counts(run_eval, write, metric):
    with pytest.raises(UserError, match=r"long has 2, .*short has 1"):
        run_eval(metric, write("long", "0-0\n0-0\n"), write("short", "0-0\n"))
