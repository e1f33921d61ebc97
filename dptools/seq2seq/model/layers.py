"""Pre-norm Transformer layers (Vaswani et al. 2017), and tensor operations for packed rows."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from dptools.seq2seq.config import Seq2SeqConfig

# Finite, so that the softmax of a fully masked padding row is not NaN.
MASK_VALUE = -1e9


def build_attention_mask(allowed: Tensor) -> Tensor:
    """Convert bool (batch, queries, keys) to an additive float mask (batch, 1, queries, keys)."""
    return torch.where(allowed, 0.0, MASK_VALUE).unsqueeze(1)


def compare_pairwise(query_ids: Tensor, key_ids: Tensor) -> Tensor:
    """Return the equality of (batch, queries) and (batch, keys) as bool (batch, queries, keys)."""
    return query_ids.unsqueeze(2) == key_ids.unsqueeze(1)


def gather_vectors(vectors: Tensor, flat_indices: Tensor) -> Tensor:
    """Select from `vectors` (..., size) by row-major index, giving (*flat_indices.shape, size)."""
    selected = vectors.flatten(0, -2).index_select(0, flat_indices.flatten())
    return selected.view(*flat_indices.shape, vectors.shape[-1])


def encode_positions(positions: Tensor, d_model: int) -> Tensor:
    """Return sinusoidal position encodings, float32 (*positions.shape, d_model)."""
    frequencies = 1e-4 ** torch.linspace(0, 1, d_model // 2, device=positions.device)
    angles = positions.unsqueeze(-1) * frequencies
    return torch.cat([angles.sin(), angles.cos()], dim=-1)


def build_linear(in_features: int, out_features: int, gain: float = 1.0) -> nn.Linear:
    """Return a linear layer without bias, initialized with std `gain / sqrt(in_features)`."""
    layer = nn.Linear(in_features, out_features, bias=False)
    nn.init.normal_(layer.weight, std=gain * in_features**-0.5)
    return layer


class ScaledEmbedding(nn.Embedding):
    """An embedding scaled by sqrt(d_model), so its weights can be tied to the output layer."""

    def reset_parameters(self) -> None:
        nn.init.normal_(self.weight, std=self.embedding_dim**-0.5)

    def forward(self, token_ids: Tensor) -> Tensor:
        return super().forward(token_ids) * self.embedding_dim**0.5


def _compute_attention(
    queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None
) -> Tensor:
    """Compute scaled dot-product attention on (batch, heads, length, head size) tensors.

    In bf16 on a CPU, torch's fused kernel is five times slower than the unfused operations.
    """
    if queries.is_cpu and torch.is_autocast_enabled("cpu") and not queries.requires_grad:
        with torch.autocast("cpu", enabled=False):
            return _compute_attention(queries.float(), keys.float(), values.float(), mask)
    mask = None if mask is None else mask.to(queries.dtype)
    if queries.is_cpu and queries.dtype == torch.bfloat16 and mask is not None:
        scores = torch.add(mask, queries @ keys.mT, alpha=queries.shape[-1] ** -0.5)
        return scores.softmax(dim=-1) @ values
    return functional.scaled_dot_product_attention(queries, keys, values, mask)


class MultiHeadAttention(nn.Module):
    """Multi-head attention whose keys and values are projected separately, for caching."""

    def __init__(self, config: Seq2SeqConfig) -> None:
        super().__init__()
        d_model, self._head_count = config.d_model, config.heads
        self.query = build_linear(d_model, d_model)
        self.key_value = build_linear(d_model, 2 * d_model)
        self.output = build_linear(d_model, d_model, 0.5)

    def _split_heads(self, states: Tensor) -> Tensor:
        return states.unflatten(-1, (self._head_count, -1)).transpose(1, 2)

    def split_key_value(self, projected: Tensor) -> list[Tensor]:
        """Split (batch, length, 2 * d_model) into two (batch, heads, length, head size) tensors."""
        return [self._split_heads(half) for half in projected.chunk(2, dim=-1)]

    def project_key_value(self, states: Tensor) -> list[Tensor]:
        """Project `states` (batch, length, d_model) to the keys and values that `forward` takes."""
        return self.split_key_value(self.key_value(states))

    def forward(self, states: Tensor, key_value: list[Tensor], mask: Tensor | None) -> Tensor:
        """Attend from `states` (batch, queries, d_model), and return the same shape."""
        queries = self._split_heads(self.query(states))
        attended = _compute_attention(queries, key_value[0], key_value[1], mask)
        return self.output(attended.transpose(1, 2).flatten(2))


class FeedForward(nn.Sequential):
    """The position-wise feed-forward block, with its layer norm and dropout."""

    def __init__(self, config: Seq2SeqConfig) -> None:
        super().__init__(
            nn.LayerNorm(config.d_model),
            build_linear(config.d_model, config.ffn_size),
            nn.ReLU(inplace=True),
            build_linear(config.ffn_size, config.d_model, 0.5),
            nn.Dropout(config.dropout),
        )


class EncoderLayer(nn.Module):
    """Self-attention and a feed-forward block, on (batch, length, d_model) states."""

    def __init__(self, config: Seq2SeqConfig) -> None:
        super().__init__()
        self.norm, self.attention = nn.LayerNorm(config.d_model), MultiHeadAttention(config)
        self.feed_forward, self.dropout = FeedForward(config), nn.Dropout(config.dropout)

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        normalized = self.norm(states)
        states = states + self.dropout(
            self.attention(normalized, self.attention.project_key_value(normalized), mask)
        )
        return states + self.feed_forward(states)


class Encoder(nn.Module):
    """One encoder for a sentence's tokens (equation 1) and a window's sentences (equation 3)."""

    def __init__(self, config: Seq2SeqConfig) -> None:
        super().__init__()
        self.layers = nn.ModuleList(EncoderLayer(config) for _ in range(config.encoder_layers))
        self.norm, self.dropout = nn.LayerNorm(config.d_model), nn.Dropout(config.dropout)

    def forward(self, inputs: Tensor, positions: Tensor, mask: Tensor) -> Tensor:
        """Encode `inputs` (batch, length, d_model). `positions` broadcasts to (batch, length)."""
        states = self.dropout(inputs + encode_positions(positions, inputs.shape[-1]))
        for layer in self.layers:
            states = layer(states, mask)
        return self.norm(states)


class DecoderLayer(nn.Module):
    """Self-attention, cross-attention and a feed-forward block."""

    def __init__(self, config: Seq2SeqConfig) -> None:
        super().__init__()
        self.self_norm = nn.LayerNorm(config.d_model)
        self.self_attention = MultiHeadAttention(config)
        self.source_norm = nn.LayerNorm(config.d_model)
        self.source_attention = MultiHeadAttention(config)
        self.feed_forward, self.dropout = FeedForward(config), nn.Dropout(config.dropout)

    def forward(
        self,
        states: Tensor,
        causal_mask: Tensor | None,
        past_key_value: list[Tensor],
        source_key_value: list[Tensor],
        source_mask: Tensor,
    ) -> tuple[Tensor, list[Tensor]]:
        """Return new `states` (batch, length, d_model), and `past_key_value` extended by them."""
        normalized = self.self_norm(states)
        key_value = self.self_attention.project_key_value(normalized)
        if past_key_value:
            key_value = [
                torch.cat(pair, dim=2) for pair in zip(past_key_value, key_value, strict=True)
            ]
        states = states + self.dropout(self.self_attention(normalized, key_value, causal_mask))
        # In beam search, a sentence's hypotheses are queries to a single copy of its source.
        queries = self.source_norm(states).view(len(source_mask), -1, states.shape[-1])
        attended = self.source_attention(queries, source_key_value, source_mask).view_as(states)
        states = states + self.dropout(attended)
        return states + self.feed_forward(states), key_value
