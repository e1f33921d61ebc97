"""The input, context and output layers of the taggers that condition on preceding lines."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from dptools.arrays.types import IntArray
from dptools.detection.batch import DocumentBatch
from dptools.detection.config import DetectorConfig
from dptools.detection.labels import LabelScheme
from dptools.detection.taggers.base import NULL_TAG_BIAS, WordTagger
from dptools.formats.tokens import Vocabulary
from dptools.nn.recurrent import SequenceBatch, build_embedding, to_index_tensor
from dptools.text.inventory import INVENTORY

# The number of hash buckets for a word's first character, and again for its last character.
_CHARACTER_BUCKET_COUNT = 5003
_SUMMARY_SIZE = 48
# The number of log2 buckets for the distance in tokens to a person's most recent mention.
_RECENCY_BUCKET_COUNT = 8
_PERSON_COUNT = INVENTORY.person_count


class WordFeatures(NamedTuple):
    """The input features of each word of a vocabulary."""

    word_ids: IntArray  # [words]
    character_ids: IntArray  # [words, 2]: the hashed first and last characters
    person_ids: IntArray  # [words]: -1 if the word is not a pronoun


def _compute_recency_buckets(
    person_ids: IntArray, batch: DocumentBatch, max_context_lines: int
) -> IntArray:
    """Return the bucketed distance from each token to each person's previous mention.

    `person_ids` is [tokens] and the result is [tokens, persons]. Bucket 0 means that the context
    has no mention.
    """
    lines, indices = batch.lines, np.arange(len(person_ids))
    context_line_counts = np.minimum(batch.context_line_counts, max_context_lines)
    context_starts = lines.offsets[np.arange(lines.row_count) - context_line_counts]
    mentions = np.where(person_ids[:, None] == np.arange(_PERSON_COUNT), indices[:, None], -1)
    previous_mentions = np.maximum.accumulate(
        np.vstack([np.full(mentions.shape[1], -1), mentions[:-1]]), axis=0
    )
    distances = indices[:, None] - previous_mentions
    buckets = np.minimum(np.log2(distances).astype(int) + 1, _RECENCY_BUCKET_COUNT - 1)
    return np.where(previous_mentions >= context_starts[lines.row_ids, None], buckets, 0)


class ContextAwareTagger(WordTagger):
    """The base class of the document-level taggers.

    Subclasses supply a bidirectional encoder, whose states are [tokens, 2 * hidden_size].
    """

    label_scheme = LabelScheme.PRONOUN

    def __init__(self, vocabulary: Vocabulary, config: DetectorConfig) -> None:
        super().__init__(vocabulary, config)
        embedding_size, state_size = config.embedding_size, 2 * config.hidden_size
        recency_size = _PERSON_COUNT * _RECENCY_BUCKET_COUNT
        self.character_embedding = build_embedding(2 * _CHARACTER_BUCKET_COUNT, embedding_size)
        self.line_summary = nn.Linear(state_size, _SUMMARY_SIZE)
        self.context_summary = nn.Linear((1 + config.context_lines) * _SUMMARY_SIZE, state_size)
        self.context_projection = nn.Linear(state_size, state_size)
        self.recency_projection = nn.Linear(recency_size, state_size, bias=False)
        self.gap_projection = nn.Linear(2 * state_size, embedding_size)
        self.output = nn.Linear(embedding_size, self.logit_count)
        with torch.no_grad():
            self.output.bias[0] = NULL_TAG_BIAS

    def encode_words(self, words: list[str]) -> WordFeatures:
        """Return the word, character and person ids of `words`."""
        code_points = np.array([(ord(word[0]), ord(word[-1])) for word in words])
        bucket_offsets = np.array([0, _CHARACTER_BUCKET_COUNT])
        character_ids = code_points % _CHARACTER_BUCKET_COUNT + bucket_offsets
        return WordFeatures(
            super().encode_words(words), character_ids, INVENTORY.look_up_person_ids(words)
        )

    def _embed_tokens(self, features: WordFeatures, batch: DocumentBatch) -> Tensor:
        """Return the sum of the word and character embeddings: [tokens, embedding_size]."""
        device = self.device
        # Each distinct word is looked up once, which keeps the sparse gradients small.
        unique_ids, inverse_indices = np.unique(batch.lines.values, return_inverse=True)
        embeddings = self.embedding(to_index_tensor(features.word_ids[unique_ids], device))
        character_ids = to_index_tensor(features.character_ids[unique_ids], device)
        embeddings = embeddings + self.character_embedding(character_ids).sum(1)
        return embeddings.index_select(0, to_index_tensor(inverse_indices, device))

    def _summarize_context(
        self, states: Tensor, row_ids: Tensor, context_line_counts: IntArray
    ) -> Tensor:
        """Max-pool each line and combine it with the preceding lines: [lines, 2 * hidden_size]."""
        line_count = len(context_line_counts)
        activations = self.line_summary(states).relu().float()
        summaries = activations.new_zeros(line_count, _SUMMARY_SIZE).scatter_reduce(
            0, row_ids[:, None].expand_as(activations), activations, "amax"
        )
        lags = np.arange(1 + self.config.context_lines)
        context_rows = to_index_tensor(
            (np.arange(line_count)[:, None] - lags).clip(0).ravel(), states.device
        )
        in_document = torch.from_numpy(lags <= context_line_counts[:, None]).reshape(-1, 1)
        in_document = in_document.to(states.device)
        context = (summaries.index_select(0, context_rows) * in_document).view(line_count, -1)
        return self.context_projection(self.context_summary(context).relu()).float()

    def _encode_context(
        self, states: Tensor, features: WordFeatures, batch: DocumentBatch
    ) -> Tensor:
        """Return the context summary plus the recency features: [tokens, 2 * hidden_size]."""
        row_ids = to_index_tensor(batch.lines.row_ids, states.device)
        line_contexts = self._summarize_context(states, row_ids, batch.context_line_counts)
        token_contexts = line_contexts.index_select(0, row_ids)
        recency_buckets = _compute_recency_buckets(
            features.person_ids[batch.lines.values], batch, self.config.context_lines
        )
        recency_one_hot = states.new_zeros(len(states), _PERSON_COUNT, _RECENCY_BUCKET_COUNT)
        recency_one_hot.scatter_(2, to_index_tensor(recency_buckets[:, :, None], states.device), 1)
        return token_contexts.to(states.dtype) + self.recency_projection(recency_one_hot.flatten(1))

    def _encode_gaps(self, sequences: SequenceBatch, states: Tensor) -> Tensor:
        """Combine the states on both sides of each gap: [tokens, embedding_size]."""
        return self.gap_projection(torch.cat([sequences.shift_states(states), states], 1)).relu()
