"""Sampling and augmentation of a tagger's training batches."""

import logging
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dptools.arrays.ragged import Ragged, compute_offsets, concatenate_ranges
from dptools.arrays.types import IntArray
from dptools.detection.batch import DocumentBatch
from dptools.detection.config import DetectorConfig
from dptools.errors import UserError
from dptools.formats.tokens import TokenizedCorpus
from dptools.nn.training import TrainingPlan, iterate_shuffled_batches
from dptools.nn.vocabulary import EOS_ID, UNK_ID
from dptools.text.inventory import INVENTORY

logger = logging.getLogger(__name__)


class TrainingBatch(NamedTuple):
    """An augmented batch, with the information that its targets are derived from."""

    inputs: DocumentBatch
    token_indices: IntArray  # [tokens]: each token's flat index in the corpus
    deleted_pronoun_ids: IntArray  # [tokens]: the overt pronoun deleted before the token, or -1


def _compute_schedule(corpus: TokenizedCorpus, config: DetectorConfig) -> tuple[int, int]:
    """Return the number of updates and the number of spans per batch."""
    epoch_count = min(config.token_budget / len(corpus.lines.values), config.max_epochs)
    spans_per_shard = epoch_count * len(corpus) / (config.shards * config.span_lines)
    min_spans_per_batch = int(spans_per_shard / config.max_updates) if config.max_updates else 0
    spans_per_batch = max(config.spans_per_batch, min_spans_per_batch)
    return max(int(spans_per_shard / spans_per_batch), config.min_updates), spans_per_batch


def build_training_plan(corpus: TokenizedCorpus, config: DetectorConfig) -> TrainingPlan:
    """Return the plan that consumes `config`'s training budget in batches from `sample_batches`."""
    update_count, _ = _compute_schedule(corpus, config)
    return TrainingPlan(update_count, config.learning_rate, config.shards, config.use_muon)


def sample_batches(
    corpus: TokenizedCorpus, config: DetectorConfig, rng: np.random.Generator
) -> Iterator[TrainingBatch]:
    """Yield batches of random spans of consecutive lines, indefinitely.

    `corpus` comes from `build_input_corpus`. The augmentations are line concatenation, deletion of
    overt pronouns, and word dropout.
    """
    lines = corpus.lines
    is_too_long = lines.lengths > config.max_training_tokens
    valid_rows = np.flatnonzero(~is_too_long)
    if is_too_long.any():
        logger.warning(
            f"Skipped in training: {is_too_long.sum():,} lines of over "
            f"{config.max_training_tokens} tokens."
        )
    if (lines.lengths[valid_rows] == 1).all():
        raise UserError(
            "There is no line to train on: all lines are empty or have over "
            f"{config.max_training_tokens} tokens. Pass text with one sentence per line."
        )
    is_punctuation = np.array([not word[-1].isalnum() for word in corpus.words])
    pronoun_id_by_word = INVENTORY.look_up_pronoun_ids(corpus.words)
    all_span_starts = np.arange(0, len(valid_rows), config.span_lines)
    _, spans_per_batch = _compute_schedule(corpus, config)
    for span_starts in iterate_shuffled_batches(all_span_starts, spans_per_batch, rng):
        span_lengths = np.minimum(config.span_lines, len(valid_rows) - span_starts)
        rows = valid_rows[concatenate_ranges(span_starts, span_lengths)]
        line_lengths = lines.offsets[rows + 1] - lines.offsets[rows]
        token_indices = concatenate_ranges(lines.offsets[rows], line_lengths)
        batch = DocumentBatch.from_lines(
            Ragged(lines.values[token_indices], compute_offsets(line_lengths)),
            compute_offsets(span_lengths)[:-1],
        )

        is_span_selected = rng.random(len(span_starts)) < config.line_concatenation_rate
        joined_lines, context_line_counts = batch.concatenate_lines(
            np.repeat(is_span_selected, span_lengths), corpus.vocabulary, is_punctuation, rng
        )

        pronoun_ids = pronoun_id_by_word[joined_lines.values]
        is_kept = (pronoun_ids < 0) | (rng.random(len(pronoun_ids)) >= config.pronoun_deletion_rate)
        # Deleting the only word of a line would turn the line into a document boundary.
        is_kept |= np.repeat(joined_lines.lengths <= 2, joined_lines.lengths)
        deleted_pronoun_ids = np.roll(np.where(is_kept, -1, pronoun_ids), 1)[is_kept]
        input_lines = joined_lines.remove_values(~is_kept)

        if config.word_dropout:
            dropout_mask = rng.random(len(input_lines.values)) < config.word_dropout
            input_lines.values[dropout_mask & (input_lines.values != EOS_ID)] = UNK_ID
        inputs = DocumentBatch(input_lines, context_line_counts)
        yield TrainingBatch(inputs, token_indices[is_kept], deleted_pronoun_ids)
