"""Supervised training and calibration of a detector."""

import logging
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from dptools.detection.batch import build_input_corpus
from dptools.detection.calibration import Calibration, select_threshold
from dptools.detection.config import DetectorConfig
from dptools.detection.labels import IGNORE_INDEX
from dptools.detection.model import Detector
from dptools.detection.person_prior import estimate_person_prior
from dptools.detection.sampling import TrainingBatch, build_training_plan, sample_batches
from dptools.detection.taggers.base import Tagger
from dptools.detection.taggers.registry import TAGGER_CLASSES
from dptools.errors import UserError
from dptools.formats.tokens import TokenizedCorpus
from dptools.lm.query import LanguageModel
from dptools.nn.checkpoint import compute_checksum
from dptools.nn.config import AUTO_DEVICE, DeviceConfig
from dptools.nn.device import DeviceContext
from dptools.nn.recurrent import to_index_tensor
from dptools.nn.resume import Checkpointer
from dptools.nn.training import train_model
from dptools.text.insertions import split_marks

logger = logging.getLogger(__name__)


def select_token_budget(config: DetectorConfig, device_config: DeviceConfig) -> int:
    """Return the default token budget of `config`'s architecture on the requested device."""
    tagger_class = TAGGER_CLASSES[config.architecture]
    device = DeviceContext.select(device_config, tagger_class.training_workload)
    return tagger_class.select_token_budget(config, device)


def build_checkpointer(
    output_directory: Path | None,
    tagger: Tagger,
    config: DetectorConfig,
    input_corpus: TokenizedCorpus,
    device: DeviceContext,
    target_source: object,
) -> Checkpointer | None:
    """Return the checkpointer for training `tagger`, or None if `output_directory` is None.

    `target_source` holds the remaining values that determine the targets of the loss.
    """
    if output_directory is None:
        return None
    words = input_corpus.words
    settings = asdict(config) | {
        "data_checksum": compute_checksum((input_corpus.lines, words)),
        "targets_checksum": compute_checksum(target_source),
        "vocabulary_checksum": compute_checksum(tagger.encode_words(words)),
        "external_config_checksum": compute_checksum(tagger.get_external_config()),
    }
    return Checkpointer(output_directory, settings, tagger, device)


def calibrate_detector(
    detector: Detector, dev_corpus: TokenizedCorpus, lm: LanguageModel | None
) -> None:
    """Fit the calibrations and the threshold of `detector`, in place, to `dev_corpus`'s marks."""
    corpus, gold = split_marks(dev_corpus)
    if not len(gold.rows):
        logger.warning(
            "The dev text has no marks, so calibration is skipped and the threshold stays at "
            f"{detector.threshold}."
        )
        return
    scores, label_scheme = detector.score_candidates(corpus, lm), detector.tagger.label_scheme
    detector.calibration = Calibration.fit(scores, label_scheme, gold)
    if label_scheme.identifies_pronoun:
        scores_without_lm = detector.score_candidates(corpus, lm, without_lm=True)
        detector.calibration_without_lm = Calibration.fit(scores_without_lm, label_scheme, gold)
    predictions = detector.calibration.compute_predictions(scores, label_scheme)
    detector.threshold = (
        select_threshold(predictions, gold, detector.config.recall_weight) or detector.threshold
    )


def train_detector(
    train_corpus: TokenizedCorpus,
    dev_corpus: TokenizedCorpus,
    lm: LanguageModel | None,
    config: DetectorConfig,
    device_config: DeviceConfig = AUTO_DEVICE,
    output_directory: Path | None = None,
) -> Detector:
    """Train a tagger on the marks in `train_corpus`, and calibrate it on those in `dev_corpus`.

    If `output_directory` is set, training writes checkpoints beside it, and resumes from them.
    """
    tagger_class = TAGGER_CLASSES[config.architecture]
    device = DeviceContext.select(device_config, tagger_class.training_workload)
    corpus, marks = split_marks(train_corpus)
    input_corpus = build_input_corpus(corpus)
    torch.manual_seed(config.seed)
    tagger = tagger_class.from_corpus(input_corpus, config).to(device.device)
    if lm is None and not tagger.label_scheme.identifies_pronoun:
        raise UserError(
            f"The {config.architecture} detector needs --lm: its tags do not identify the pronoun."
        )
    mark_tags = tagger.label_scheme.encode_marks(marks.pronoun_ids)
    if not (mark_tags > 0).any():
        raise UserError(
            "The training text has no marked pronoun. Pass text with marks, such as the output of "
            "dp-annotate."
        )
    gold_tags = np.zeros(len(input_corpus.lines.values), np.int8)
    # Assign in reverse order, so that the first of several marks in one gap takes precedence.
    gold_tags[(input_corpus.lines.offsets[marks.rows] + marks.positions)[::-1]] = mark_tags[::-1]
    word_features = tagger.encode_words(input_corpus.words)

    def compute_loss(batch: TrainingBatch) -> Tensor:
        inputs, token_indices, deleted_ids = batch
        targets = to_index_tensor(
            np.where(deleted_ids < 0, gold_tags[token_indices], tagger.deleted_tags[deleted_ids]),
            device.device,
        )
        logits = tagger.compute_logits(word_features, inputs, device)
        return nn.functional.cross_entropy(logits, targets, ignore_index=IGNORE_INDEX)

    batches = sample_batches(input_corpus, config, np.random.default_rng(config.seed))
    plan = build_training_plan(input_corpus, config)
    checkpointer = build_checkpointer(
        output_directory, tagger, config, input_corpus, device, gold_tags
    )
    history = train_model(
        tagger, batches, compute_loss, plan, device, "training the detector", checkpointer
    )
    person_prior = estimate_person_prior(corpus)
    detector = Detector(
        config, tagger, lm is not None, person_prior, history=history, device_config=device_config
    )
    calibrate_detector(detector, dev_corpus, lm)
    return detector
