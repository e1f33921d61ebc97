"""The Transformer and LSTM encoder-decoders to which document context is added."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from dptools.nn.autocast import run_recurrent_layer
from dptools.seq2seq.config import BackboneType, Seq2SeqConfig
from dptools.seq2seq.data.packing import PAD_SEGMENT, Batch
from dptools.seq2seq.model.context import DocumentContext
from dptools.seq2seq.model.layers import (
    DecoderLayer,
    Encoder,
    ScaledEmbedding,
    build_attention_mask,
    build_linear,
    compare_pairwise,
    encode_positions,
    gather_vectors,
)


class DecoderCache(NamedTuple):
    """The state of incremental decoding, grouped by the meaning of each tensor's dimension 0."""

    per_sentence: list[Tensor]
    per_hypothesis: list[Tensor]


class Backbone(nn.Module):
    """The base class of encoder-decoders. A monolingual model ties its two embeddings."""

    def __init__(self, config: Seq2SeqConfig, vocabulary_sizes: tuple[int, int]) -> None:
        super().__init__()
        self.target_embedding = ScaledEmbedding(vocabulary_sizes[1], config.d_model)
        self.source_embedding = (
            None if config.monolingual else ScaledEmbedding(vocabulary_sizes[0], config.d_model)
        )
        self.context = DocumentContext(config) if config.parsed_variant.has_context else None
        self.dropout = nn.Dropout(config.dropout)

    def _embed_source(self, batch: Batch) -> Tensor:
        return (self.source_embedding or self.target_embedding)(batch.source.token_ids)

    def encode(self, batch: Batch) -> tuple[Tensor, Tensor | None]:
        """Return the memory (rows, source length, d_model) and the label log probabilities.

        The latter are (placeholders, labels), or None if the variant recovers no pronouns.
        """
        raise NotImplementedError

    def decode(self, memory: Tensor, batch: Batch) -> Tensor:
        """Return the decoder states (rows, target length, d_model) under teacher forcing."""
        raise NotImplementedError

    def init_cache(self, memory: Tensor, is_token: Tensor) -> DecoderCache:
        """Return the cache for one empty hypothesis per sentence.

        `memory` is (sentences, length, d_model), and `is_token` is bool (sentences, length).
        """
        raise NotImplementedError

    def decode_step(
        self, token_ids: Tensor, position: int, cache: DecoderCache
    ) -> tuple[Tensor, DecoderCache]:
        """Map `token_ids` (sentences, beam) to states (sentences, beam, d_model) and a cache."""
        raise NotImplementedError


def _encode_segments(encoder: Encoder, embeddings: Tensor, batch: Batch) -> Tensor:
    """Run `encoder` on the packed source, with attention restricted to each example."""
    source = batch.source
    mask = build_attention_mask(compare_pairwise(source.segment_ids, source.segment_ids))
    return encoder(embeddings, source.positions, mask)


class TransformerBackbone(Backbone):
    """A pre-norm Transformer on packed rows."""

    def __init__(self, config: Seq2SeqConfig, vocabulary_sizes: tuple[int, int]) -> None:
        super().__init__(config, vocabulary_sizes)
        self.encoder, self.norm = Encoder(config), nn.LayerNorm(config.d_model)
        self.layers = nn.ModuleList(DecoderLayer(config) for _ in range(config.decoder_layers))

    def encode(self, batch: Batch) -> tuple[Tensor, Tensor | None]:
        states = _encode_segments(self.encoder, self._embed_source(batch), batch)
        if not self.context:
            return states, None
        return self.context(states, states, batch.document, self.encoder)

    def _embed_target(self, token_ids: Tensor, positions: Tensor) -> Tensor:
        embeddings = self.target_embedding(token_ids)
        return self.dropout(embeddings + encode_positions(positions, embeddings.shape[-1]))

    def _project_memory(self, memory: Tensor) -> list[list[Tensor]]:
        """Return the cross-attention keys and values of each decoder layer."""
        attentions = (layer.source_attention for layer in self.layers)
        return [attention.project_key_value(memory) for attention in attentions]  # type: ignore[union-attr, operator]

    def decode(self, memory: Tensor, batch: Batch) -> Tensor:
        target, segment_ids = batch.target, batch.target.segment_ids
        causal_mask = build_attention_mask(compare_pairwise(segment_ids, segment_ids).tril())
        source_mask = build_attention_mask(compare_pairwise(segment_ids, batch.source.segment_ids))
        states = self._embed_target(target.token_ids, target.positions)
        for layer, source_key_value in zip(self.layers, self._project_memory(memory), strict=True):
            states, _ = layer(states, causal_mask, [], source_key_value, source_mask)
        return self.norm(states)

    def init_cache(self, memory: Tensor, is_token: Tensor) -> DecoderCache:
        key_values = [
            tensor.contiguous() for pair in self._project_memory(memory) for tensor in pair
        ]
        return DecoderCache([*key_values, build_attention_mask(is_token.unsqueeze(1))], [])

    def decode_step(
        self, token_ids: Tensor, position: int, cache: DecoderCache
    ) -> tuple[Tensor, DecoderCache]:
        *source_key_values, source_mask = cache.per_sentence
        states = self._embed_target(token_ids.reshape(-1, 1), token_ids.new_full((1,), position))
        self_key_values = []
        for layer_index, layer in enumerate(self.layers):
            pair = slice(2 * layer_index, 2 * layer_index + 2)
            states, key_value = layer(
                states, None, cache.per_hypothesis[pair], source_key_values[pair], source_mask
            )
            self_key_values += key_value
        cache = cache._replace(per_hypothesis=self_key_values)
        return self.norm(states).view(*token_ids.shape, -1), cache


class RecurrentBackbone(Backbone):
    """LSTMs with the attention of Luong et al. 2015. Each row holds one example."""

    def __init__(self, config: Seq2SeqConfig, vocabulary_sizes: tuple[int, int]) -> None:
        super().__init__(config, vocabulary_sizes)
        d_model = config.d_model
        # This encoder computes only the document context. The LSTMs encode the tokens.
        self.encoder = Encoder(config) if self.context else None
        self.forward_lstm, self.backward_lstm, self.decoder = (
            nn.LSTM(d_model, d_model, batch_first=True) for _ in range(3)
        )
        self.memory_norm, self.norm = nn.LayerNorm(d_model), nn.LayerNorm(d_model)
        self.initial_state = build_linear(d_model, d_model)
        self.query = build_linear(d_model, d_model)
        self.attention_output = build_linear(2 * d_model, d_model)

    def encode(self, batch: Batch) -> tuple[Tensor, Tensor | None]:
        inputs, label_log_probs = self._embed_source(batch), None
        if self.context and self.encoder:
            states = _encode_segments(self.encoder, inputs, batch)
            inputs, label_log_probs = self.context(inputs, states, batch.document, self.encoder)
        inputs, is_token = self.dropout(inputs), batch.source.segment_ids != PAD_SEGMENT
        # Reverse the tokens of each row, and leave its padding at the end.
        flat_indices = torch.arange(is_token.numel(), device=inputs.device).view_as(is_token)
        last_positions = is_token.sum(dim=1, keepdim=True) - 1
        reversed_indices = flat_indices + is_token * (last_positions - 2 * batch.source.positions)
        reversed_inputs = gather_vectors(inputs, reversed_indices)
        reversed_states, _ = run_recurrent_layer(self.backward_lstm, reversed_inputs)
        backward_states = gather_vectors(reversed_states, reversed_indices)
        forward_states, _ = run_recurrent_layer(self.forward_lstm, inputs)
        return self.memory_norm(forward_states + backward_states), label_log_probs

    def init_cache(self, memory: Tensor, is_token: Tensor) -> DecoderCache:
        mean = (memory * is_token.unsqueeze(2)).sum(dim=1) / is_token.sum(dim=1, keepdim=True)
        cell = self.initial_state(mean).float()
        source_mask = build_attention_mask(is_token.unsqueeze(1)).squeeze(1)
        return DecoderCache([memory, source_mask], [cell.tanh(), cell])

    def _run_decoder(self, token_ids: Tensor, cache: DecoderCache) -> tuple[Tensor, DecoderCache]:
        """Advance the LSTM over `token_ids` (hypotheses, length), and attend to the memory."""
        (memory, source_mask), (hidden, cell) = cache
        embeddings = self.dropout(self.target_embedding(token_ids))
        states, (hidden, cell) = run_recurrent_layer(
            self.decoder, embeddings, (hidden.unsqueeze(0), cell.unsqueeze(0))
        )
        states = states.reshape(len(memory), -1, states.shape[-1])
        scores = self.query(states) @ memory.mT * states.shape[-1] ** -0.5 + source_mask
        outputs = self.attention_output(
            torch.cat([states, scores.softmax(dim=2) @ memory], dim=2)
        ).tanh()
        return self.dropout(self.norm(outputs)), cache._replace(per_hypothesis=[hidden[0], cell[0]])

    def decode(self, memory: Tensor, batch: Batch) -> Tensor:
        cache = self.init_cache(memory, batch.source.segment_ids != PAD_SEGMENT)
        return self._run_decoder(batch.target.token_ids, cache)[0]

    def decode_step(
        self, token_ids: Tensor, position: int, cache: DecoderCache
    ) -> tuple[Tensor, DecoderCache]:
        return self._run_decoder(token_ids.reshape(-1, 1), cache)


BACKBONES: dict[BackboneType, type[Backbone]] = {
    BackboneType.TRANSFORMER: TransformerBackbone,
    BackboneType.RECURRENT: RecurrentBackbone,
}
