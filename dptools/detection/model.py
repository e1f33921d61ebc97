"""A trained detector: inference, saving and loading, for any tagger architecture."""

from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np
import torch

from dptools.arrays.ragged import partition_by_cost
from dptools.arrays.types import Float32Array
from dptools.detection.batch import DocumentBatch, build_input_corpus
from dptools.detection.calibration import (
    Calibration,
    CandidateScores,
    Predictions,
    compute_lm_gains,
)
from dptools.detection.config import Architecture, DetectorConfig
from dptools.detection.person_prior import compute_person_weights
from dptools.detection.taggers.base import Tagger
from dptools.detection.taggers.registry import TAGGER_CLASSES
from dptools.errors import UserError
from dptools.formats.tokens import TokenizedCorpus
from dptools.lm.query import LanguageModel
from dptools.nn.config import AUTO_DEVICE, DeviceConfig
from dptools.nn.device import DeviceContext
from dptools.nn.resume import remove_checkpoints
from dptools.runtime.threads import get_thread_count
from dptools.storage.manifest import ModelFormat

FORMAT = ModelFormat("detector", 1, "`dp-detect train` or `make detect`")
_BATCH_TOKENS = 6000
# A gap is pruned if the tagger's probability of any pronoun is below this value.
_MIN_CANDIDATE_PROBABILITY = 0.02


@dataclass
class Detector:
    """A tagger with its calibration, person prior and decision threshold."""

    config: DetectorConfig
    tagger: Tagger
    uses_lm: bool
    # The distribution of grammatical persons over the overt pronouns of the training text.
    person_prior: list[float]
    calibration: Calibration = field(default_factory=Calibration)
    # For a phrase-based decoder, which has n-gram scores of its own: counting them twice hurts.
    calibration_without_lm: Calibration | None = None
    threshold: float = 0.3
    history: list[dict[str, float]] = field(default_factory=list)
    device_config: DeviceConfig = AUTO_DEVICE

    def __post_init__(self) -> None:
        """Select the device and precision for inference, and move the tagger there."""
        self.device = DeviceContext.select(self.device_config, self.tagger.inference_workload)
        self.tagger.to(self.device.device)

    def score_candidates(
        self,
        corpus: TokenizedCorpus,
        lm: LanguageModel | None,
        start_row: int = 0,
        without_lm: bool = False,
    ) -> CandidateScores:
        """Return the uncalibrated scores of the gaps that survive pruning.

        Lines before `start_row` are context only. `without_lm` omits the LM gains, and also the
        odds of the separate tags for synthetic deletions.
        """
        if self.uses_lm and lm is None and not without_lm:
            raise UserError("This detector was trained with a language model. Pass it with --lm.")
        input_corpus = build_input_corpus(corpus)
        lines, word_features = input_corpus.lines, self.tagger.encode_words(input_corpus.words)
        deleted_weight = 0 if without_lm else self.config.deleted_weight

        @torch.inference_mode()
        def tag_span(span: tuple[int, int]) -> Float32Array:
            start, end = span[0] + start_row, span[1] + start_row
            context_start = max(start - self.config.context_lines, 0)
            batch = DocumentBatch.from_lines(lines.slice_rows(context_start, end))
            logits = self.tagger.compute_logits(word_features, batch, self.device)
            logits = logits[lines.offsets[start] - lines.offsets[context_start] :]
            return self.tagger.merge_logits(logits, deleted_weight).log_softmax(1).cpu().numpy()

        spans = partition_by_cost(lines.lengths[start_row:], _BATCH_TOKENS)
        span_log_probs = list(self.device.map_batches(tag_span, spans, get_thread_count()))
        label_scheme = self.tagger.label_scheme
        empty_log_probs = np.empty((0, 1 + label_scheme.tag_count), np.float32)
        log_probs = np.concatenate([empty_log_probs, *span_log_probs])
        candidates = np.flatnonzero(log_probs[:, 0] <= np.log1p(-_MIN_CANDIDATE_PROBABILITY))
        rows = lines.row_ids[candidates + lines.offsets[start_row]].astype(np.int64)
        has_text = corpus.lines.lengths[rows] > 0
        candidates, rows = candidates[has_text], rows[has_text]
        positions = candidates + lines.offsets[start_row] - lines.offsets[rows]
        log_odds = log_probs[candidates, 1:] - log_probs[candidates, :1]
        lm = lm if self.uses_lm and not without_lm else None
        lm_gains = compute_lm_gains(corpus, rows, positions, log_odds, label_scheme, lm)
        return CandidateScores(rows, positions, log_odds, lm_gains)

    def predict(
        self,
        corpus: TokenizedCorpus,
        lm: LanguageModel | None,
        start_row: int = 0,
        for_decoder: bool = False,
    ) -> Predictions:
        """Return calibrated pronoun probabilities from `start_row` on, without thresholding.

        `for_decoder` selects `calibration_without_lm`, if the detector has one.
        """
        decoder_calibration = self.calibration_without_lm if for_decoder else None
        scores = self.score_candidates(corpus, lm, start_row, decoder_calibration is not None)
        calibration = decoder_calibration or self.calibration
        predictions = calibration.compute_predictions(scores, self.tagger.label_scheme)
        if not self.config.person_prior_lines:
            return predictions
        weights = compute_person_weights(
            corpus, predictions.rows, predictions.positions, self.person_prior, self.config
        )
        return predictions.reweight_pronouns(weights)

    def save(self, directory: Path) -> None:
        """Write the detector to `directory` atomically, and delete that directory's checkpoints."""
        manifest_settings = asdict(self.config) | {
            "uses_lm": self.uses_lm,
            "person_prior": self.person_prior,
            "calibration": asdict(self.calibration),
            "calibration_without_lm": self.calibration_without_lm
            and asdict(self.calibration_without_lm),
            "threshold": self.threshold,
            "history": self.history,
        }
        with FORMAT.create(directory, manifest_settings, self.config.seed) as staging_directory:
            self.tagger.save(staging_directory)
        remove_checkpoints(directory)

    @classmethod
    def load(cls, directory: Path, device_config: DeviceConfig = AUTO_DEVICE) -> "Detector":
        """Read the detector in `directory`, with its tagger in evaluation mode."""
        manifest_settings = FORMAT.open(directory)
        fitted_fields = {
            name: manifest_settings.pop(name)
            for name in ("uses_lm", "person_prior", "threshold", "history")
        }
        for name in ("calibration", "calibration_without_lm"):
            if parameters := manifest_settings.pop(name, None):
                fitted_fields[name] = Calibration(**parameters)
        config = DetectorConfig(**manifest_settings)
        if config.architecture not in TAGGER_CLASSES:
            raise UserError(
                f"The detector in {directory} has the architecture {config.architecture!r}, which "
                f"is not one of {', '.join(Architecture)}. Upgrade dptools, or train it again."
            )
        tagger = TAGGER_CLASSES[config.architecture].load(directory, config)
        return cls(config, tagger.eval(), device_config=device_config, **fitted_fields)
