"""The complete model: training losses, and next-token log probabilities for beam search."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from dptools.seq2seq.config import Seq2SeqConfig
from dptools.seq2seq.data.packing import Batch
from dptools.seq2seq.data.subwords import PAD_ID, UNKNOWN_LABEL
from dptools.seq2seq.model.backbones import BACKBONES, DecoderCache
from dptools.seq2seq.model.copying import CopyMechanism, compute_copy_log_probs
from dptools.seq2seq.model.discriminator import Discriminator
from dptools.seq2seq.model.layers import compare_pairwise, gather_vectors
from dptools.seq2seq.variants import VariantAddition


class Losses(NamedTuple):
    """Scalar losses, each summed over the batch. The field names form TensorBoard tags."""

    words: Tensor  # cross-entropy of the target tokens: equation 8
    labels: Tensor  # cross-entropy of the placeholder labels
    generator: Tensor  # equation 11
    discriminator: Tensor  # equation 12


class Seq2SeqModel(nn.Module):
    """A backbone with a tied output layer. The discriminator is built only if `training`."""

    def __init__(
        self, config: Seq2SeqConfig, vocabulary_sizes: tuple[int, int], training: bool = False
    ) -> None:
        super().__init__()
        self.config = config
        self.backbone = BACKBONES[config.backbone](config, vocabulary_sizes)
        self.output_bias = nn.Parameter(torch.zeros(vocabulary_sizes[1]))
        self.copying = CopyMechanism(config.d_model) if config.copy else None
        is_adversarial = training and VariantAddition.ADVERSARIAL in config.parsed_variant.additions
        self.discriminator = Discriminator(config.d_model) if is_adversarial else None
        self._has_label_loss = VariantAddition.LABELS in config.parsed_variant.additions
        self.train(training)

    def forward(self, batch: Batch) -> Losses:
        """Compute the losses under teacher forcing. Those that the variant lacks are zero."""
        memory, label_log_probs = self.backbone.encode(batch)
        states = self.backbone.decode(memory, batch)
        source, target = batch.source, batch.target
        embeddings: Tensor = self.backbone.target_embedding.weight
        bias: Tensor = self.output_bias
        if sampled := batch.sampled_vocabulary:
            embeddings = embeddings.index_select(0, sampled.token_ids)
            bias = bias.index_select(0, sampled.token_ids) + sampled.log_weights
        logits = functional.linear(gather_vectors(states, target.flat_indices), embeddings, bias)
        if self.copying:
            allowed = compare_pairwise(target.segment_ids, source.segment_ids)
            copy_scores = self.copying.compute_scores(
                states, target.token_ids, memory, source.token_ids, allowed
            )
            source_ids = source.token_ids.index_select(0, target.flat_indices // states.shape[1])
            log_probs = compute_copy_log_probs(
                logits, gather_vectors(copy_scores, target.flat_indices), source_ids
            )
        else:
            log_probs = logits.float().log_softmax(dim=1)

        token_loss = functional.nll_loss(log_probs, batch.output_ids, reduction="sum")
        if smoothing := self.training * self.config.label_smoothing:
            token_loss = (1 - smoothing) * token_loss - smoothing * log_probs.mean(dim=1).sum()
        label_loss = generator_loss = discriminator_loss = token_loss.new_zeros(())
        if self._has_label_loss and batch.document and label_log_probs is not None:
            gold_labels = batch.document.placeholder_labels
            label_loss = functional.nll_loss(
                label_log_probs, gold_labels, ignore_index=UNKNOWN_LABEL, reduction="sum"
            )
        if self.discriminator and self.training:
            # The discriminator reads the expected embedding, since argmax is not differentiable.
            scaled_embeddings = embeddings.detach() * self.config.d_model**0.5
            segment_ids = target.segment_ids.flatten()[target.flat_indices]
            generator_loss, discriminator_loss = self.discriminator(
                log_probs.exp() @ scaled_embeddings,
                scaled_embeddings[batch.output_ids],
                segment_ids,
                batch.target_lengths,
            )
        return Losses(token_loss, label_loss, generator_loss, discriminator_loss)

    def init_cache(self, memory: Tensor, source_ids: Tensor) -> DecoderCache:
        """Return the initial cache for `memory` (sentences, length, d_model) and its token ids."""
        cache = self.backbone.init_cache(memory, source_ids != PAD_ID)
        return cache._replace(per_sentence=[*cache.per_sentence, memory, source_ids])

    def decode_step(
        self, token_ids: Tensor, position: int, cache: DecoderCache
    ) -> tuple[Tensor, DecoderCache]:
        """Return next-token log probabilities, float32 (sentences, beam, vocabulary), and a cache.

        `token_ids` (sentences, beam) holds the last token of each hypothesis.
        """
        *backbone_tensors, memory, source_ids = cache.per_sentence
        states, backbone_cache = self.backbone.decode_step(
            token_ids, position, cache._replace(per_sentence=backbone_tensors)
        )
        cache = cache._replace(per_hypothesis=backbone_cache.per_hypothesis)
        logits = functional.linear(states, self.backbone.target_embedding.weight, self.output_bias)
        if not self.copying:
            return logits.float().log_softmax(dim=2), cache
        copy_scores = self.copying.compute_scores(
            states, token_ids, memory, source_ids, (source_ids != PAD_ID).unsqueeze(1)
        )
        expanded_ids = source_ids.unsqueeze(1).expand_as(copy_scores)
        return compute_copy_log_probs(logits, copy_scores, expanded_ids), cache
