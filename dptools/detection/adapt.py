"""Unsupervised domain adaptation of a detector.

The tagger learns to recover overt pronouns that are deleted at random. At all other gaps the target
is the original tagger's distribution (self-distillation): the text is unlabeled, so hard targets
would train the tagger to predict no pronoun.
"""

import copy
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from dptools.detection.batch import build_input_corpus
from dptools.detection.config import AdaptationConfig
from dptools.detection.model import Detector
from dptools.detection.sampling import TrainingBatch, build_training_plan, sample_batches
from dptools.detection.train import build_checkpointer, calibrate_detector
from dptools.errors import UserError
from dptools.formats.tokens import TokenizedCorpus
from dptools.lm.query import LanguageModel
from dptools.nn.device import DeviceContext
from dptools.nn.recurrent import to_index_tensor
from dptools.nn.training import train_model
from dptools.text.insertions import convert_marks_to_words
from dptools.text.inventory import INVENTORY

# The number of lines on which the prediction counts before and after adaptation are matched.
_PROBE_LINE_COUNT = 5000


def adapt_detector(
    original: Detector,
    unlabeled_corpus: TokenizedCorpus,
    dev_corpus: TokenizedCorpus | None,
    lm: LanguageModel | None,
    config: AdaptationConfig,
    output_directory: Path | None = None,
) -> Detector:
    """Return a copy of `original` that is fine-tuned on `unlabeled_corpus` and recalibrated.

    Training uses the `device_config` of `original`. If `output_directory` is set, it writes
    checkpoints beside that directory, and resumes from them.
    """
    corpus = convert_marks_to_words(unlabeled_corpus, keep_placeholders=False)
    input_corpus = build_input_corpus(corpus)
    if not (
        INVENTORY.look_up_pronoun_ids(input_corpus.words)[input_corpus.lines.values] >= 0
    ).any():
        raise UserError(
            "The adaptation text has no overt pronoun to train on. "
            "Pass more text, tokenized with dp-prepare."
        )
    probe_corpus = corpus.slice_rows(0, _PROBE_LINE_COUNT)
    original_mark_count = len(
        original.predict(probe_corpus, lm).filter_by_threshold(original.threshold).rows
    )

    device = DeviceContext.select(original.device_config, original.tagger.training_workload)
    # On a GPU, `to` also restores the contiguous weight buffer that cuDNN needs for an RNN.
    tagger = copy.deepcopy(original.tagger).to(device.device)
    word_features = original.tagger.encode_words(input_corpus.words)
    training_config = replace(
        original.config,
        seed=config.seed,
        line_concatenation_rate=0,
        pronoun_deletion_rate=config.pronoun_deletion_rate,
        max_epochs=config.max_epochs,
        token_budget=min(config.token_budget, original.config.token_budget),
        learning_rate=config.lr_scale * original.config.learning_rate,
    )
    torch.manual_seed(config.seed)

    def compute_loss(batch: TrainingBatch) -> Tensor:
        inputs, _, deleted_ids = batch
        with torch.no_grad():
            logits = original.tagger.compute_logits(word_features, inputs, original.device)
            targets = logits.softmax(1)
        deleted_indices = np.flatnonzero(deleted_ids >= 0)
        tags = tagger.label_scheme.pronoun_tags[deleted_ids[deleted_indices]]
        targets[to_index_tensor(deleted_indices, device.device)] = nn.functional.one_hot(
            to_index_tensor(tags, device.device), targets.shape[1]
        ).float()
        logits = tagger.compute_logits(word_features, inputs, device)
        return nn.functional.cross_entropy(logits, targets)

    batches = sample_batches(input_corpus, training_config, np.random.default_rng(config.seed))
    plan = build_training_plan(input_corpus, training_config)
    # The targets come from the initial weights, in the precision of inference.
    target_source = {"bf16": original.device.bf16}
    checkpointer = build_checkpointer(
        output_directory, tagger, training_config, input_corpus, device, target_source
    )
    history = train_model(
        tagger, batches, compute_loss, plan, device, "adapting the detector", checkpointer
    )
    adapted = replace(original, tagger=tagger, history=history)
    if dev_corpus:
        calibrate_detector(adapted, dev_corpus, lm)
    elif original_mark_count:
        _match_mark_count(adapted, probe_corpus, lm, original_mark_count)
    return adapted


def _match_mark_count(
    detector: Detector, corpus: TokenizedCorpus, lm: LanguageModel | None, mark_count: int
) -> None:
    """Shift the calibration bias in place, so that `detector` marks `mark_count` gaps of `corpus`.

    Training on deleted pronouns inflates the probability at every gap, and without labels the true
    rate of zero pronouns is unknown.
    """
    top_probabilities = np.sort(detector.predict(corpus, lm).insertions.probabilities)[-mark_count:]
    cutoff, threshold = np.clip(
        [top_probabilities[0] if len(top_probabilities) else 0, detector.threshold], 1e-3, 1 - 1e-3
    )
    logit_offset = np.log(threshold / (1 - threshold)) - np.log(cutoff / (1 - cutoff))
    detector.calibration = detector.calibration.shift_bias(logit_offset)
    if detector.calibration_without_lm:
        detector.calibration_without_lm = detector.calibration_without_lm.shift_bias(logit_offset)
