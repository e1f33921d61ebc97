"""Pronoun restoration in a stream of lines, with a detector and its language model."""

import copy
import re
from collections.abc import Iterable, Sequence
from itertools import chain, islice, pairwise
from pathlib import Path

import numpy as np

from dptools.arrays.ragged import compute_offsets
from dptools.arrays.types import BoolArray
from dptools.detection.calibration import Predictions
from dptools.detection.model import Detector
from dptools.formats.escapes import ENTITY_PATTERN
from dptools.formats.tokens import TokenizedCorpus
from dptools.lm.store import load_lm
from dptools.nn.config import AUTO_DEVICE, DeviceConfig
from dptools.text.confusion_network import MIN_ALTERNATIVE_PROBABILITY, insert_alternatives
from dptools.text.insertions import (
    compute_placeholder_mask,
    convert_marks_to_words,
    insert_marks,
    select_top_pronouns,
)
from dptools.text.languages import SOURCE, load_language_config
from dptools.text.literals import find_enclosing_literal, find_literals
from dptools.text.marks import MarkedLine
from dptools.text.raw_lines import PROBABILITY_DIGITS, RawLines, compute_insertion_mask
from dptools.text.script import ScriptTracker

# The number of pronouns that JSONL output lists for each mark.
_MAX_JSONL_PRONOUNS = 3
_TERMINATORS = re.escape("".join(load_language_config(SOURCE)["sentence_ends"]))
_SENTENCE_PATTERN = re.compile(
    f"(?s)(?=.)(?:{ENTITY_PATTERN.pattern}|[^{_TERMINATORS}])*[{_TERMINATORS}\\s]*"
)


class Restorer:
    """Inserts dropped pronouns. The last lines of each call are context for the next call."""

    def __init__(
        self,
        detector_directory: Path,
        lm_path: Path | None,
        threshold: float | None = None,
        device_config: DeviceConfig = AUTO_DEVICE,
    ) -> None:
        self._detector = Detector.load(detector_directory, device_config)
        self._lm = load_lm(lm_path) if lm_path and self._detector.uses_lm else None
        self._threshold = threshold
        self._context_lines: list[str] = []
        self._script_tracker = ScriptTracker()

    def copy_without_context(self, threshold: float | None = None) -> "Restorer":
        """Return a restorer for a new stream, which shares the loaded models."""
        restorer = copy.copy(self)
        restorer._threshold = threshold
        restorer._context_lines = []
        restorer._script_tracker = ScriptTracker()
        return restorer

    def _predict_pronouns(self, tokens: TokenizedCorpus, for_decoder: bool = False) -> Predictions:
        """Return the predictions above the threshold, with positions that index `tokens`.

        Existing marks count as overt pronouns. Nothing is predicted where a <zp> already is.
        """
        context_line_count = len(self._context_lines)
        words = convert_marks_to_words(tokens, keep_placeholders=False)
        lines = self._context_lines + words.to_lines()
        config = self._detector.config
        max_context_lines = max(config.context_lines, config.person_prior_lines)
        self._context_lines = lines[max(len(lines) - max_context_lines, 0) :]
        predictions = self._detector.predict(
            TokenizedCorpus.from_lines(lines), self._lm, context_line_count, for_decoder=for_decoder
        )
        default_threshold = MIN_ALTERNATIVE_PROBABILITY if for_decoder else self._detector.threshold
        predictions = predictions.filter_by_threshold(
            default_threshold if self._threshold is None else self._threshold
        )

        # The detector's input had no placeholders, so map its positions to indices in `tokens`.
        rows, line_offsets = predictions.rows - context_line_count, tokens.lines.offsets
        is_placeholder = compute_placeholder_mask(tokens)
        word_offsets = compute_offsets(~is_placeholder)
        line_starts = line_offsets[rows]
        indices = np.maximum(
            word_offsets.searchsorted(word_offsets[line_starts] + predictions.positions),
            line_starts,
        )
        is_occupied = np.append(is_placeholder, False)[indices] & (indices < line_offsets[rows + 1])
        return _select_predictions(
            Predictions(rows, indices - line_starts, predictions.probabilities), ~is_occupied
        )

    def mark_tokens(
        self, tokens: TokenizedCorpus, as_confusion_network: bool = False
    ) -> TokenizedCorpus:
        """Insert marks into `tokens`, or weighted alternatives for the decoder to choose from."""
        predictions = self._predict_pronouns(tokens, for_decoder=as_confusion_network)
        is_allowed = compute_insertion_mask(tokens, predictions.rows, predictions.positions)
        predictions = _select_predictions(predictions, is_allowed)
        if as_confusion_network:
            return insert_alternatives(tokens, *predictions)
        return insert_marks(tokens, predictions.insertions)

    def restore_lines(
        self, lines: Sequence[str], include_alternatives: bool = False
    ) -> list[MarkedLine]:
        """Restore raw lines. With `include_alternatives`, each mark lists its top pronouns."""
        raw_lines = RawLines(lines, self._script_tracker)
        predictions = self._predict_pronouns(raw_lines.tokens)
        gaps = predictions.rows.tolist(), predictions.positions.tolist()
        is_allowed = np.array(list(map(raw_lines.allows_insertion, *gaps)), bool)
        predictions = _select_predictions(predictions, is_allowed)
        details = []
        if include_alternatives:
            rankings = select_top_pronouns(predictions.probabilities, _MAX_JSONL_PRONOUNS)
            details = [
                {
                    "pronouns": [
                        [
                            raw_lines.get_pronoun_text(row, pronoun_id),
                            round(probability, PROBABILITY_DIGITS),
                        ]
                        for pronoun_id, probability in ranking
                    ]
                }
                for row, ranking in zip(predictions.rows.tolist(), rankings, strict=True)
            ]
        return raw_lines.apply_insertions(predictions.insertions, details)

    def restore_texts(
        self, texts: Sequence[str], include_alternatives: bool = False
    ) -> list[MarkedLine]:
        """Restore each of `texts` as a separate document, split into sentences for the detector."""
        documents = [[*_split_sentences(text), ""] for text in texts]
        sentences = list(chain.from_iterable(documents))
        restored = iter(self.restore_lines(sentences, include_alternatives))
        return [_join_sentences(islice(restored, len(document))) for document in documents]


def _select_predictions(predictions: Predictions, mask: BoolArray) -> Predictions:
    return Predictions._make(column[mask] for column in predictions)


def _split_sentences(text: str) -> list[str]:
    """Split `text` after each terminator, except one inside a literal, such as a URL's "?"."""
    literals = find_literals(text)
    ends = (match.end() for match in _SENTENCE_PATTERN.finditer(text))
    boundaries = [0, *(end for end in ends if not find_enclosing_literal(literals, end))]
    return [text[start:end] for start, end in pairwise(boundaries)]


def _join_sentences(sentences: Iterable[MarkedLine]) -> MarkedLine:
    """Concatenate marked sentences, shifting the marks' character offsets."""
    text, marks = "", []
    for sentence in sentences:
        marks += [mark._replace(position=len(text) + mark.position) for mark in sentence.marks]
        text += sentence.text
    return MarkedLine(text, marks)
