"""A BiLSTM that predicts a pronoun's position and form, trained by deleting overt pronouns."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from dptools.annotation.candidates import Candidates
from dptools.annotation.config import AnnotationConfig
from dptools.annotation.features import (
    BOUNDS_COLUMN,
    FEATURE_SIZES,
    NEIGHBOR_OFFSETS,
    WITHIN_BOUNDS,
    AlignedCorpus,
    extract_features,
    gather_neighbors,
)
from dptools.annotation.matching import Mentions
from dptools.annotation.roles import ROLES, get_role_translation_mask
from dptools.arrays.ragged import Ragged, compute_offsets
from dptools.arrays.types import Int32Array, Int64Array, IntArray
from dptools.nn.device import DeviceContext
from dptools.nn.recurrent import BidirectionalRnn, SequenceBatch, build_embedding, to_index_tensor
from dptools.nn.training import TrainingPlan, iterate_shuffled_batches, train_model
from dptools.nn.vocabulary import PAD_ID
from dptools.text.inventory import INVENTORY

# The logit bonus for positions inside the alignment bounds, and the initial logit of dictionary
# translations. It dominates on small corpora.
_PRIOR_LOGIT = 2.0


@dataclass(frozen=True)
class PositionModelOutput:
    """The predictions for the position before each token of each mention's line."""

    lines: Ragged
    window_starts: Int64Array  # (mentions,)
    position_log_probs: Tensor  # float32 (tokens,): log p(position)
    pronoun_log_probs: Tensor  # float32 (tokens, source pronouns): log p(pronoun | position)


class PositionModel(nn.Module):
    """Scores the source positions and source forms of an English pronoun."""

    def __init__(
        self,
        source_vocabulary_size: int,
        target_vocabulary_size: int,
        config: AnnotationConfig,
        device: DeviceContext,
    ) -> None:
        super().__init__()
        self.device = device
        embedding_size, hidden_size = config.embedding_size, config.hidden_size
        pronoun_count = INVENTORY.translation_mask.shape[1]
        self.target_vocabulary_size, self.link_dropout = target_vocabulary_size, config.link_dropout
        self.max_tokens = config.max_training_tokens
        self.word_embedding = build_embedding(source_vocabulary_size, embedding_size)
        self.feature_embedding = build_embedding(sum(FEATURE_SIZES), embedding_size)
        self.neighbor_embedding = build_embedding(
            len(NEIGHBOR_OFFSETS) * target_vocabulary_size, embedding_size
        )
        self.role_embedding = build_embedding(len(ROLES), embedding_size)
        self.lstm = BidirectionalRnn(nn.LSTM, embedding_size, hidden_size)
        self.gap_projection = nn.Linear(4 * hidden_size, hidden_size)
        self.output = nn.Linear(hidden_size, 1 + pronoun_count)
        # The English pronoun conditions only the form, not the position. "It" is rarely overt and
        # has too few examples, so it shares position parameters with other pronouns of its role.
        self.form_logits = nn.Parameter(
            _PRIOR_LOGIT * torch.from_numpy(INVENTORY.translation_mask).float()
        )
        mismatch = torch.from_numpy(
            INVENTORY.english_person_ids[:, None] != np.array(INVENTORY.person_ids)
        )
        self.register_buffer("person_mismatch", mismatch, persistent=False)
        self.to(device.device)

    def forward(
        self,
        corpus: AlignedCorpus,
        mentions: Mentions,
        roles: Int64Array,
        dropout_seed: int | None = None,
    ) -> PositionModelOutput:
        """Score `mentions`, whose `roles` are (mentions,). `dropout_seed` enables link dropout."""
        lines, features, window_starts = extract_features(corpus, mentions, self.max_tokens)
        if dropout_seed is not None:
            mask = np.random.default_rng(dropout_seed).random(len(features)) < self.link_dropout
            features[mask, :BOUNDS_COLUMN] = 0
        device = self.device.device
        batch, mention_ids = SequenceBatch(lines, device), to_index_tensor(lines.row_ids, device)
        neighbor_ids = gather_neighbors(corpus.target, mentions, PAD_ID)
        neighbor_ids = neighbor_ids + self.target_vocabulary_size * np.arange(len(NEIGHBOR_OFFSETS))
        neighbor_vectors = self.neighbor_embedding(to_index_tensor(neighbor_ids, device)).sum(1)
        mention_vectors = neighbor_vectors + self.role_embedding(to_index_tensor(roles, device))
        # There are few feature values, so one multi-hot matrix product is faster than four lookups.
        multi_hot = torch.zeros(len(features), sum(FEATURE_SIZES), device=device)
        feature_ids = to_index_tensor(features + compute_offsets(FEATURE_SIZES)[:-1], device)
        multi_hot.scatter_(1, feature_ids, 1.0)
        with self.device.autocast():
            inputs = (
                self.word_embedding(batch.token_ids)
                + multi_hot @ self.feature_embedding.weight
                + mention_vectors.index_select(0, mention_ids)
            )
            states = self.lstm(batch, inputs)
            gap_states = self.gap_projection(torch.cat([batch.shift_states(states), states], 1))
            logits = self.output(gap_states.relu()).float()

        in_bounds = torch.from_numpy(features[:, BOUNDS_COLUMN] == WITHIN_BOUNDS).to(device)
        position_logits = (logits[:, 0] + _PRIOR_LOGIT * in_bounds).clamp(-30, 30)
        totals = logits.new_zeros(lines.row_count).index_add(0, mention_ids, position_logits.exp())
        english_ids = to_index_tensor(mentions.english_ids, device)[mention_ids]
        pronoun_logits = logits[:, 1:] + self.form_logits.index_select(0, english_ids)
        pronoun_logits = pronoun_logits.masked_fill(
            self.get_buffer("person_mismatch")[english_ids], -1e4
        )
        return PositionModelOutput(
            lines,
            window_starts,
            position_logits - totals.log()[mention_ids],
            pronoun_logits.log_softmax(1),
        )

    @torch.inference_mode()
    def score_candidates(
        self, corpus: AlignedCorpus, dropped: Mentions, roles: Int64Array
    ) -> Candidates:
        """Return one candidate per position, with the most probable valid pronoun for it."""
        output = self(corpus, dropped, roles)
        mention_ids = output.lines.row_ids
        is_valid = get_role_translation_mask()[dropped.english_ids, roles][mention_ids]
        pronoun_log_probs = output.pronoun_log_probs.cpu().numpy()
        pronoun_ids = np.where(is_valid, pronoun_log_probs, -np.inf).argmax(axis=1)
        positions = (
            np.arange(len(mention_ids))
            - output.lines.offsets[mention_ids]
            + output.window_starts[mention_ids]
        )
        return Candidates(
            mention_ids,
            positions,
            pronoun_ids,
            output.position_log_probs.cpu().numpy().astype(float),
        )


def train_position_model(
    model: PositionModel,
    corpus: AlignedCorpus,
    overt: Mentions,
    roles: Int64Array,
    pronoun_ids: Int32Array,
    config: AnnotationConfig,
) -> list[dict[str, float]]:
    """Train `model` to restore the linked pronouns of `overt`, and return the training history.

    `roles` and `pronoun_ids`, the ids of the linked source pronouns, are (mentions,).
    """
    example_count = min(config.max_examples, config.max_epochs * len(pronoun_ids))
    update_count = max(
        example_count // (config.shard_count * config.batch_size), config.min_updates
    )
    rng, device = np.random.default_rng(config.seed), model.device.device
    batches = iterate_shuffled_batches(np.arange(len(pronoun_ids)), config.batch_size, rng)

    def compute_loss(batch: tuple[int, IntArray]) -> Tensor:
        batch_index, indices = batch
        output = model(corpus, overt.take(indices), roles[indices], dropout_seed=batch_index)
        targets = to_index_tensor(
            output.lines.offsets[:-1] + overt.source_positions[indices], device
        )
        return -(
            output.position_log_probs[targets]
            + output.pronoun_log_probs[targets, to_index_tensor(pronoun_ids[indices], device)]
        ).mean()

    plan = TrainingPlan(update_count, config.learning_rate, config.shard_count)
    return train_model(
        model, enumerate(batches), compute_loss, plan, model.device, "training the position model"
    )
