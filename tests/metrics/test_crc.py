"""Tests of contrastive pairs, the CRC ranker and its commands."""

import itertools

import pytest

from dptools.errors import UserError
from dptools.metrics.config import RankerConfig
from dptools.metrics.crc_pairs import build_candidate, extract_system_pairs, synthesize_pairs


def extract_negatives(reference, *outputs):
    pairs = extract_system_pairs([reference], [[output] for output in outputs], 2)
    return [" ".join(pair.negative.words) for pair in pairs]


def test_negative_is_reference_with_system_pronoun():
    assert extract_negatives("She needs a new bag.", "He needs bag.", "he needs a bag") == [
        "he needs a new bag ."
    ]


@pytest.mark.parametrize("output", ["I saw you", "Saw you", "You saw I", "he she saw you"])
def test_extract_system_pairs_requires_unambiguous_substitution(output):
    assert extract_negatives("I saw you", output) == []


def test_build_candidate_limits_context_to_document():
    lines = ["a", "b", "c", "d", "", "e", "f"]
    assert [build_candidate(lines, row, 2).context for row in (0, 3, 5, 6)] == [
        (),
        ("b", "c"),
        (),
        ("e",),
    ]


def test_synthesize_pairs_uses_only_observed_substitutions():
    system_pairs = extract_system_pairs(["she left"], [["he left"]], 2)
    text = ["I ran", "Did she see you", "she sat", "she ate"]
    pairs = synthesize_pairs(system_pairs, text, RankerConfig(synthetic_pair_count=2))
    assert [(pair.correct_pronoun, pair.incorrect_pronoun) for pair in pairs] == [("she", "he")] * 2


VERBS = ["left", "ran", "sat", "ate", "won", "slept", "came", "fell"]


@pytest.fixture
def encoder(tmp_path):
    """A tiny BERT with random weights, which still mixes each word with its context."""
    transformers = pytest.importorskip("transformers")
    transformers.set_seed(0)
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "he", "she", "tom", "ann", *VERBS]
    directory = tmp_path / "encoder"
    sizes = {"hidden_size": 48, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.BertConfig(vocab_size=len(words), intermediate_size=32, **sizes)
    transformers.BertModel(config).save_pretrained(directory)
    (directory / "vocab.txt").write_text("\n".join(words))
    return directory


@pytest.mark.integration
def test_ranker_learns_from_context_line(run_eval, get_scores, encoder, write, tmp_path):
    def write_corpus(name, verbs):
        subjects = [("Tom", "He", "She"), ("Ann", "She", "He")]
        documents = list(itertools.product(subjects, VERBS, verbs))
        return [
            write(
                f"{name}{column}",
                "".join(
                    f"{subject[0]} {context_verb}\n{subject[column]} {verb}\n\n"
                    for subject, context_verb, verb in documents
                ),
            )
            for column in (1, 2)
        ]

    ranker, held_out = tmp_path / "ranker", write_corpus("test", VERBS[6:])
    options = "--encoder", encoder, "--passes", 60, "-o", ranker
    run_eval("crc-train", *write_corpus("train", VERBS[:6]), *options)
    # Both pronouns are correct equally often, so accuracy above 0.5 requires the context.
    accuracy = get_scores("crc-accuracy", *held_out, "--ranker", ranker)["ranker accuracy"]
    assert accuracy["details"]["pairs"] == 32
    assert accuracy["value"] > 0.9
    result = get_scores("crc", held_out[0], *held_out, "--ranker", ranker)
    assert result["CRC"]["difference"]["high"] < 0
    assert result["CRC"]["details"]["lines"] == 32
    assert "do not compare with published" in result["notes"][0]


@pytest.mark.integration
def test_crc_errors_name_their_cause(run_eval, write, tmp_path):
    pytest.importorskip("transformers")
    reference, hypothesis = write("reference", "she left\n"), write("hypothesis", "he left\n")
    with pytest.raises(UserError, match="no pairs to rank"):
        run_eval("crc-train", reference, reference, "-o", tmp_path / "ranker")
    with pytest.raises(UserError, match=r"has no config\.json"):
        run_eval(
            "crc-train", reference, hypothesis, "-o", tmp_path / "ranker", "--encoder", tmp_path
        )
    with pytest.raises(UserError, match="dp-eval crc-train"):
        run_eval("crc", reference, hypothesis, "--ranker", tmp_path / "ranker")
