"""The copy mechanism: one softmax over the vocabulary and the source positions (Gu et al. 2016)."""

import torch
from torch import Tensor, nn

from dptools.seq2seq.data.subwords import EOS_ID, PAD_ID, PLACEHOLDER_ID
from dptools.seq2seq.model.layers import MASK_VALUE, build_linear, compare_pairwise

# A logit bonus for the source position after the previous output token. With it, a model learns to
# copy contiguous spans from a small corpus in a few updates.
_CONTINUATION_BONUS = 4.0
_MIN_PROBABILITY = 1e-20


class CopyMechanism(nn.Module):
    """Scores source positions as candidates for the next output token."""

    def __init__(self, d_model: int) -> None:
        super().__init__()
        self.query, self.copy_bias = build_linear(d_model, d_model, 0.5), nn.Linear(d_model, 2)

    def compute_scores(
        self, states: Tensor, input_ids: Tensor, memory: Tensor, source_ids: Tensor, allowed: Tensor
    ) -> Tensor:
        """Return float32 copy logits (rows, queries, source length).

        `states` is (rows, queries, d_model), and `input_ids` (rows, queries) holds the decoder
        inputs that produced them. `allowed` is a bool mask that broadcasts to the result.
        """
        scores = self.query(states) @ memory.mT * states.shape[-1] ** -0.5
        global_bias, continuation_bias = self.copy_bias(states).chunk(2, dim=2)
        is_placeholder = source_ids == PLACEHOLDER_ID
        # The token before each position, skipping a placeholder. EOS precedes the first position.
        previous_ids = torch.where(
            is_placeholder.roll(1, 1), source_ids.roll(2, 1), source_ids.roll(1, 1)
        )
        is_continuation = compare_pairwise(
            input_ids, previous_ids.masked_fill(previous_ids == PAD_ID, EOS_ID)
        )
        scores = scores + global_bias + (_CONTINUATION_BONUS + continuation_bias) * is_continuation
        return scores.float().masked_fill(~allowed | is_placeholder.unsqueeze(1), MASK_VALUE)


def compute_copy_log_probs(logits: Tensor, copy_scores: Tensor, source_ids: Tensor) -> Tensor:
    """Return float32 log probabilities (..., vocabulary) of generating or copying each token.

    `logits` is (..., vocabulary). `copy_scores` and `source_ids` are (..., source length).
    """
    probabilities = torch.cat([logits.float(), copy_scores], dim=-1).softmax(dim=-1)
    generated, copied = probabilities.split([logits.shape[-1], copy_scores.shape[-1]], dim=-1)
    return generated.scatter_add(-1, source_ids, copied).clamp(min=_MIN_PROBABILITY).log()
