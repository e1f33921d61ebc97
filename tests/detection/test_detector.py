"""Training, adaptation, storage and inference of detectors, on a synthetic corpus."""

import copy
import json
import random
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file

from dptools.detection.adapt import adapt_detector
from dptools.detection.batch import DocumentBatch, build_input_corpus
from dptools.detection.config import BUILT_IN_ARCHITECTURES, AdaptationConfig, build_detector_config
from dptools.detection.model import Detector
from dptools.detection.sampling import build_training_plan, sample_batches
from dptools.detection.train import train_detector
from dptools.errors import UserError
from dptools.formats.tokens import TokenizedCorpus
from dptools.lm.config import LanguageModelConfig
from dptools.lm.estimate import estimate_model, read_training_text
from dptools.lm.store import load_lm, save_lm
from dptools.nn.config import DeviceConfig, DeviceType
from dptools.nn.device import DeviceContext
from dptools.text.insertions import convert_marks_to_words, insert_marks
from dptools.text.inventory import INVENTORY

SMALL_MODEL = {
    "embedding_size": 16,
    "hidden_size": 16,
    "spans_per_batch": 2,
    "span_lines": 16,
    "shards": 1,
}
MARKED_LINES = ["<我> 饿 了", "喜欢 <它>", "找 <你的> 钥匙", "天气 好", "下雨 了"]
parametrize_context_aware = pytest.mark.parametrize("architecture", ["gated", "context"])


def generate_corpus(min_line_count):
    """Sample MARKED_LINES, and line pairs in which 走 了 drops the subject of the previous line."""
    rng, lines = random.Random(min_line_count), []
    while len(lines) < min_line_count:
        subject = rng.choice("他她")
        line_pair = [f"{subject} 来 了", f"<{subject}> 走 了"]
        lines += rng.choice([[line] for line in MARKED_LINES] + [line_pair] * 2)
    return TokenizedCorpus.from_lines(lines)


@pytest.fixture(scope="module")
def lm(tmp_path_factory):
    directory = tmp_path_factory.mktemp("lm")
    corpus = read_training_text([convert_marks_to_words(generate_corpus(600)).to_lines()])
    save_lm(estimate_model(corpus, 3), directory, LanguageModelConfig(3))
    return load_lm(directory)


@cache
def train_small_detector(architecture, lm):
    config = build_detector_config(architecture, min_updates=150, learning_rate=0.02, **SMALL_MODEL)
    return train_detector(generate_corpus(600), generate_corpus(60), lm, config)


def restore_lines(detector, lm, *lines):
    corpus = TokenizedCorpus.from_lines(lines)
    predictions = detector.predict(corpus, lm).filter_by_threshold(detector.threshold)
    return insert_marks(corpus, predictions.insertions).to_lines()


def strip_marks(line):
    return " ".join(word for word in line.split() if word[0] != "<")


@pytest.mark.integration
@pytest.mark.parametrize("architecture", BUILT_IN_ARCHITECTURES)
def test_reloaded_detector_restores_initial_medial_and_final_pronouns(architecture, lm, tmp_path):
    train_small_detector(architecture, lm).save(tmp_path / "model")
    detector = Detector.load(tmp_path / "model")
    assert restore_lines(detector, lm, "", *map(strip_marks, MARKED_LINES)) == ["", *MARKED_LINES]


@pytest.mark.integration
@parametrize_context_aware
def test_predict_uses_context_only_within_a_document(architecture, lm):
    detector = train_small_detector(architecture, lm)
    for subject in "他她":
        assert restore_lines(detector, lm, f"{subject} 来 了", "走 了")[1] == f"<{subject}> 走 了"
    expected = detector.predict(TokenizedCorpus.from_lines(["走 了"]), lm).probabilities
    for subject in "他她":
        two_documents = TokenizedCorpus.from_lines([f"{subject} 来 了", "", "走 了"])
        actual = detector.predict(two_documents, lm, start_row=2).probabilities
        np.testing.assert_allclose(actual, expected, atol=1e-5)


@pytest.mark.integration
def test_predict_for_decoder_requires_lm_only_if_lm_selects_the_pronoun(lm):
    corpus = TokenizedCorpus.from_lines(["饿 了"])
    predictions = train_small_detector("gated", lm).predict(corpus, None, for_decoder=True)
    insertions = predictions.filter_by_threshold(0.5).insertions
    assert insert_marks(corpus, insertions).to_lines() == ["<我> 饿 了"]
    for architecture, for_decoder in ("gated", False), ("elman", True):
        with pytest.raises(UserError, match="--lm"):
            train_small_detector(architecture, lm).predict(corpus, None, for_decoder=for_decoder)


@pytest.mark.integration
def test_score_candidates_without_lm_excludes_synthetic_deletions(lm):
    # The subject of 来 了 is always overt in the training corpus.
    detector, corpus = train_small_detector("gated", lm), TokenizedCorpus.from_lines(["来 了"])
    assert detector.score_candidates(corpus, lm).log_odds.max(initial=-9) > 0
    assert detector.score_candidates(corpus, lm, without_lm=True).log_odds.max(initial=-9) < 0


@pytest.mark.integration
def test_release_0_3_detector_loads_and_uses_default_calibration_for_decoder(lm, tmp_path):
    detector = train_small_detector("context", lm)
    detector.save(tmp_path / "model")
    manifest_path = tmp_path / "model/manifest.json"
    manifest = json.loads(manifest_path.read_text(encoding="utf-8"))
    for key in "bare_calibration", "max_updates", "muon", "deleted_weight", "hidden_share":
        del manifest["settings"][key]
    manifest_path.write_text(json.dumps(manifest), encoding="utf-8")
    legacy_detector = Detector.load(tmp_path / "model")
    stored_layer_names = "embedding characters first summary recall context ages second gap output"
    stored_weights = load_file(tmp_path / "model/weights.safetensors")
    assert {name.split(".")[0] for name in stored_weights} == set(stored_layer_names.split())
    corpus = TokenizedCorpus.from_lines(["他 来 了", "走 了"])
    np.testing.assert_array_equal(
        legacy_detector.predict(corpus, lm, for_decoder=True).probabilities,
        detector.predict(corpus, lm).probabilities,
    )


@pytest.mark.integration
def test_load_rejects_unknown_architecture(lm, tmp_path):
    train_small_detector("context", lm).save(tmp_path / "model")
    manifest_path = tmp_path / "model/manifest.json"
    manifest = json.loads(manifest_path.read_text(encoding="utf-8"))
    manifest["settings"]["kind"] = "convolutional"
    manifest_path.write_text(json.dumps(manifest), encoding="utf-8")
    with pytest.raises(UserError, match="architecture 'convolutional'"):
        Detector.load(tmp_path / "model")


@pytest.mark.integration
def test_gated_tagger_train_mode_matches_eval_mode_in_fp32_and_bf16(lm):
    tagger = copy.deepcopy(train_small_detector("gated", lm).tagger)
    corpus = build_input_corpus(generate_corpus(50))
    inputs = tagger.encode_words(corpus.words), DocumentBatch.from_lines(corpus.lines)
    expected = tagger(*inputs).softmax(1)
    for bf16, tolerance in (False, 0), (True, 0.05):
        actual = tagger.train().compute_logits(*inputs, DeviceContext(bf16=bf16)).softmax(1)
        torch.testing.assert_close(actual, expected, atol=tolerance, rtol=0)


def test_max_updates_increases_batch_size_and_preserves_epoch_count():
    corpus = build_input_corpus(generate_corpus(6400))
    config = build_detector_config(
        "gated", shards=1, spans_per_batch=1, max_epochs=2, line_concatenation_rate=0
    )
    for max_updates, expected_update_count, expected_line_count in (0, 400, 32), (100, 100, 128):
        config = replace(config, max_updates=max_updates)
        assert build_training_plan(corpus, config).update_count == expected_update_count
        batch = next(sample_batches(corpus, config, np.random.default_rng(1)))
        assert batch.inputs.lines.row_count == expected_line_count


@pytest.mark.integration
@parametrize_context_aware
def test_train_detector_is_deterministic_across_thread_counts(architecture, lm, monkeypatch):
    config = build_detector_config(
        architecture, min_updates=3, max_epochs=0, **SMALL_MODEL | {"shards": 2}
    )
    weights = []
    for thread_count in ("1", "2"):
        monkeypatch.setenv("OMP_NUM_THREADS", thread_count)
        detector = train_detector(generate_corpus(99), generate_corpus(9), lm, config)
        weights.append(detector.tagger.output.weight)
    assert torch.equal(*weights)


@pytest.mark.integration
@parametrize_context_aware
def test_adapt_detector_learns_domain_pronoun_without_forgetting(architecture, lm):
    original = train_small_detector(architecture, lm)
    domain_corpus = TokenizedCorpus.from_lines(["她 饿 了", "她 饿 了", "喜欢", "天气 好"] * 100)
    config = AdaptationConfig(pronoun_deletion_rate=0.5, lr_scale=0.5)
    adapted = adapt_detector(original, domain_corpus, None, lm, config)
    assert restore_lines(original, lm, "天气 好", "饿 了")[1] == "<我> 饿 了"
    test_corpus = TokenizedCorpus.from_lines(["天气 好", "饿 了"])
    original_probability, adapted_probability = (
        detector.predict(test_corpus, lm).probabilities.sum(0)[INVENTORY.ids_by_form["她"]]
        for detector in (original, adapted)
    )
    assert adapted_probability > original_probability + 0.3
    assert restore_lines(adapted, lm, "喜欢") == ["喜欢 <它>"]


def test_train_detector_rejects_corpus_without_marks(lm):
    corpus = TokenizedCorpus.from_lines(["天气 好"] * 3)
    with pytest.raises(UserError, match="no marked pronoun"):
        train_detector(corpus, generate_corpus(9), lm, build_detector_config("context"))


@pytest.mark.integration
def test_encoder_tagger_trains_saves_its_encoder_and_chunks_long_lines(lm, write_encoder, tmp_path):
    name = write_encoder(tmp_path / "bert", sorted(set("".join(generate_corpus(99).words))))
    config = build_detector_config(name, min_updates=120, learning_rate=0.01)
    train_detector(generate_corpus(600), generate_corpus(60), lm, config).save(tmp_path / "model")
    (tmp_path / "bert").rename(tmp_path / "moved")
    detector = Detector.load(tmp_path / "model")
    assert restore_lines(detector, lm, *map(strip_marks, MARKED_LINES)) == MARKED_LINES

    # A line of 1,204 subword tokens is encoded in chunks of 128, each in a window of up to 256.
    words = ("天气 好 " * 400 + "找 钥匙").split()
    corpus = build_input_corpus(TokenizedCorpus.from_lines([" ".join(words)]))
    tagger = Detector.load(tmp_path / "model", DeviceConfig(DeviceType.CPU)).tagger
    tokenizer = tagger.tokenizer
    token_ids = [*tokenizer.convert_tokens_to_ids(list("".join(words))), tokenizer.sep_token_id]
    with torch.inference_mode():
        logits = tagger(tagger.encode_words(corpus.words), DocumentBatch.from_lines(corpus.lines))
        token_logits = []
        for start in range(0, len(token_ids), 128):
            window = token_ids[: start + 128][-256:]
            input_ids = torch.tensor([[tokenizer.cls_token_id, *window]])
            states = tagger.encoder(input_ids).last_hidden_state[0]
            state_pairs = torch.cat([states[:-1], states[1:]], dim=1)
            token_logits.append(tagger.output(state_pairs[-min(128, len(token_ids) - start) :]))
    word_offsets = np.cumsum([0, *map(len, words)])
    torch.testing.assert_close(logits, torch.cat(token_logits)[word_offsets], atol=1e-3, rtol=0)
