"""Document context and pronoun recovery: equations 2 to 7 of Tan et al. 2021."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from dptools.seq2seq.config import Seq2SeqConfig
from dptools.seq2seq.data.packing import PAD_INDEX, DocumentLayout
from dptools.seq2seq.data.subwords import NO_PRONOUN_LABEL
from dptools.seq2seq.model.layers import (
    Encoder,
    MultiHeadAttention,
    ScaledEmbedding,
    build_attention_mask,
    build_linear,
    compare_pairwise,
    encode_positions,
    gather_vectors,
)
from dptools.seq2seq.variants import VariantAddition

# Attention scores are clamped to this magnitude, so that `exp` stays finite and positive.
_MAX_ATTENTION_SCORE = 50.0
_LABEL_COUNT = NO_PRONOUN_LABEL + 1


def _sum_by_sentence(values: Tensor, sentence_ids: Tensor, sentence_count: int) -> Tensor:
    """Sum (rows, length, size) into float32 (sentence_count + 1, size). Padding is the last row."""
    values = values.flatten(0, 1).float()
    sums = values.new_zeros(sentence_count + 1, values.shape[1])
    return sums.index_add(0, sentence_ids.flatten(), values)


class AdditiveAttention(nn.Module):
    """The scoring function of Bahdanau et al. 2015. Callers apply `query` and `key` first."""

    def __init__(self, d_model: int) -> None:
        super().__init__()
        hidden_size = d_model // 2
        self.query = build_linear(d_model, hidden_size)
        self.key = build_linear(d_model, hidden_size)
        self.score = build_linear(hidden_size, 1)

    def forward(self, queries: Tensor, keys: Tensor) -> Tensor:
        """Map projected, broadcastable (..., d_model // 2) inputs to float32 scores (..., 1)."""
        return self.score(torch.tanh(queries + keys)).float()


class HistoryAttention(nn.Module):
    """Attention from each sentence vector to the preceding tokens: `+recall`, not in the paper."""

    def __init__(self, config: Seq2SeqConfig) -> None:
        super().__init__()
        self.attention = MultiHeadAttention(config)
        self.distance = build_linear(config.d_model, config.d_model)

    def forward(self, sentence_vectors: Tensor, states: Tensor, history_indices: Tensor) -> Tensor:
        """Update `sentence_vectors` (sentences, d_model) from `states` (rows, length, d_model)."""
        attention, is_token = self.attention, history_indices != PAD_INDEX
        distances = encode_positions(
            torch.arange(history_indices.shape[1], device=states.device), states.shape[-1]
        )
        # Projecting before gathering projects each token once, not once per sentence.
        history = gather_vectors(attention.key_value(states), history_indices.clamp(min=0))
        key_value = attention.split_key_value(
            history + attention.key_value(self.distance(distances))
        )
        attended = attention(
            sentence_vectors.unsqueeze(1), key_value, build_attention_mask(is_token.unsqueeze(1))
        )
        return sentence_vectors + attended.squeeze(1) * is_token[:, :1]


class PronounRecovery(nn.Module):
    """Selects the embedding of a pronoun, or of epsilon, for each placeholder."""

    def __init__(self, d_model: int) -> None:
        super().__init__()
        self.pronouns = ScaledEmbedding(_LABEL_COUNT, d_model)
        self.attention = AdditiveAttention(d_model)

    def forward(self, contexts: Tensor) -> tuple[Tensor, Tensor]:
        """Return vectors (placeholders, d_model) and log probabilities (placeholders, labels)."""
        embeddings = self.pronouns(torch.arange(_LABEL_COUNT, device=contexts.device))
        queries, keys = self.attention.query(contexts).unsqueeze(1), self.attention.key(embeddings)
        # Equation 6.
        log_probs = self.attention(queries, keys).squeeze(2).log_softmax(dim=1)
        # Equation 7.
        max_log_probs, labels = log_probs.max(dim=1)
        return max_log_probs.exp().unsqueeze(1) * embeddings.index_select(0, labels), log_probs


class DocumentContext(nn.Module):
    """Encodes the sentences of each window, and adds the result to tokens and placeholders."""

    def __init__(self, config: Seq2SeqConfig) -> None:
        super().__init__()
        variant, d_model = config.parsed_variant, config.d_model
        self._variant = variant
        self.pooling, self.norm = MultiHeadAttention(config), nn.LayerNorm(d_model)
        self.history_attention = (
            HistoryAttention(config)
            if VariantAddition.HISTORY_ATTENTION in variant.additions
            else None
        )
        self.word_attention = AdditiveAttention(d_model)
        # Zero-initialized, so that fine-tuning starts from the sentence-level model's outputs.
        self.word_projection = (
            build_linear(d_model, d_model, 0.0) if variant.adds_word_context else None
        )
        self.recovery = PronounRecovery(d_model) if variant.recovers_pronouns else None

    def _encode_sentences(
        self, states: Tensor, document: DocumentLayout, encoder: Encoder
    ) -> Tensor:
        """Return context vectors (sentences + 1, d_model). The last is zero, for padding."""
        sentence_count, sentence_ids = len(document.sentence_indices), document.sentence_ids
        windows = document.window_sentence_ids
        # Equation 2.
        mask = build_attention_mask(compare_pairwise(sentence_ids, sentence_ids))
        attended = self.pooling(states, self.pooling.project_key_value(states), mask)
        vectors = self.norm(
            _sum_by_sentence(attended, sentence_ids, sentence_count)[:sentence_count]
        )
        if self.history_attention:
            vectors = self.history_attention(vectors, states, document.history_indices)
        # Equation 3.
        window_vectors = gather_vectors(functional.pad(vectors, (0, 0, 0, 1)), windows)
        positions = torch.arange(windows.shape[1], device=windows.device)
        window_mask = build_attention_mask((windows < sentence_count).unsqueeze(1))
        encoded = encoder(window_vectors, positions, window_mask)
        return functional.pad(gather_vectors(encoded, document.sentence_indices), (0, 0, 0, 1))

    def forward(
        self, inputs: Tensor, states: Tensor, document: DocumentLayout, encoder: Encoder
    ) -> tuple[Tensor, Tensor | None]:
        """Add to `inputs` the context computed from the sentence encoder's `states` (section 3.3).

        Both are (rows, length, d_model). Also return the label log probabilities
        (placeholders, labels), or None if the variant recovers no pronouns.
        """
        sentence_ids, placeholder_indices = document.sentence_ids, document.placeholder_indices
        contexts = self._encode_sentences(states, document, encoder)
        # Equation 4: a softmax over the tokens of each sentence.
        queries = gather_vectors(self.word_attention.query(contexts), sentence_ids)
        exp_scores = (
            self.word_attention(queries, self.word_attention.key(states))
            .clamp(-_MAX_ATTENTION_SCORE, _MAX_ATTENTION_SCORE)
            .exp()
        )
        denominators = _sum_by_sentence(exp_scores, sentence_ids, len(document.sentence_indices))
        weights = exp_scores / gather_vectors(denominators, sentence_ids)
        # Equation 5. The projection is linear, so it is applied per sentence and not per token.
        outputs = inputs
        if self.word_projection:
            outputs = inputs + weights * gather_vectors(
                self.word_projection(contexts), sentence_ids
            )
        if not self.recovery:
            return outputs, None
        placeholder_contexts = gather_vectors(weights, placeholder_indices) * gather_vectors(
            contexts, sentence_ids.flatten()[placeholder_indices]
        )
        if VariantAddition.LABELS in self._variant.additions:
            # Under equation 5 alone, a sentence's placeholders differ only by a scalar factor.
            placeholder_contexts = placeholder_contexts + gather_vectors(
                states, placeholder_indices
            )
        recovered, log_probs = self.recovery(placeholder_contexts)
        if self.word_projection:
            recovered = recovered + gather_vectors(inputs, placeholder_indices)
        flat_outputs = outputs.flatten(0, 1).index_copy(
            0, placeholder_indices, recovered.to(outputs.dtype)
        )
        return flat_outputs.view_as(inputs), log_probs
