"""The default tagger: a stack of bidirectional gated linear recurrences."""

import numpy as np
import torch
from torch import Tensor, nn

from dptools.arrays.ragged import Ragged, compute_offsets
from dptools.arrays.types import IntArray
from dptools.detection.batch import DocumentBatch
from dptools.detection.config import GATED_ACCELERATED_TOKEN_BUDGET, DetectorConfig
from dptools.detection.taggers.context import ContextAwareTagger, WordFeatures
from dptools.formats.tokens import Vocabulary
from dptools.nn.autocast import disable_autocast
from dptools.nn.device import CPU, DeviceContext, Workload
from dptools.nn.recurrent import SequenceBatch
from dptools.nn.scan import run_bidirectional_scan
from dptools.nn.vocabulary import EOS_ID

_LAYER_COUNT = 4
# Compensates for the small initialization of the embeddings, which benefits rare words.
_EMBEDDING_SCALE = 4
_LINE_COUNT_MULTIPLE, _TOKEN_COUNT_MULTIPLE = 32, 128


def _apply_layer_norm(states: Tensor) -> Tensor:
    return nn.functional.layer_norm(states, states.shape[1:])


def _pad_batch(batch: DocumentBatch) -> DocumentBatch:
    """Append padding lines to round the line and token counts up to fixed multiples.

    This limits the number of distinct shapes: on a CPU, torch compiles a bf16 matmul per shape.
    """
    lines, context_line_counts = batch
    lengths = np.ones(1 + (-1 - lines.row_count) % _LINE_COUNT_MULTIPLE, int)
    lengths[0] += -(len(lines.values) + len(lengths)) % _TOKEN_COUNT_MULTIPLE
    padding = Ragged(np.full(lengths.sum(), EOS_ID, lines.values.dtype), compute_offsets(lengths))
    return DocumentBatch(
        Ragged.concatenate([lines, padding]), np.pad(context_line_counts, (0, len(lengths)))
    )


class _GatedLayer(nn.Module):
    """A pre-norm residual block: a gated recurrence, then a feed-forward network."""

    def __init__(self, state_size: int) -> None:
        super().__init__()
        self.forget_gate, self.candidate, self.output_gate = (
            nn.Linear(state_size, state_size) for _ in range(3)
        )
        self.output_projection = nn.Linear(state_size, state_size, bias=False)
        self.ffn_input = nn.Linear(state_size, 3 * state_size // 2)
        self.ffn_output = nn.Linear(3 * state_size // 2, state_size, bias=False)
        with torch.no_grad():
            # In each direction, the units' initial time scales range from one token to a line.
            self.forget_gate.bias.copy_(torch.linspace(-3, 3, state_size // 2).repeat(2))
            self.output_gate.bias.fill_(0.5)
            self.output_projection.weight.zero_()
            self.ffn_output.weight.zero_()

    def forward(self, states: Tensor, line_offsets: IntArray) -> Tensor:
        """Transform `states` [tokens, state_size]. `line_offsets` is [lines + 1]."""
        inputs = _apply_layer_norm(states)
        recurrent_states = run_bidirectional_scan(
            self.forget_gate(inputs).sigmoid(), self.candidate(inputs), line_offsets
        )
        states = states + self.output_projection(
            recurrent_states * nn.functional.silu(self.output_gate(inputs))
        )
        return states + self.ffn_output(self.ffn_input(_apply_layer_norm(states)).relu())


class GatedTagger(ContextAwareTagger):
    """Gated recurrent layers, with the document context added at the middle of the stack.

    Zero pronouns and overt pronouns have different distributions, so synthetic deletions have a
    second set of tags.
    """

    training_workload = Workload.GATED_TAGGER_TRAINING

    def __init__(self, vocabulary: Vocabulary, config: DetectorConfig) -> None:
        super().__init__(vocabulary, config)
        state_size = 2 * config.hidden_size
        self.input = nn.Linear(config.embedding_size, state_size)
        self.layers = nn.ModuleList(_GatedLayer(state_size) for _ in range(_LAYER_COUNT))

    @classmethod
    def select_token_budget(cls, config: DetectorConfig, device: DeviceContext) -> int:
        is_accelerated = device.is_cuda or device.uses_native_bf16
        return GATED_ACCELERATED_TOKEN_BUDGET if is_accelerated else config.token_budget

    @property
    def logit_count(self) -> int:
        return 1 + 2 * self.label_scheme.tag_count

    @property
    def deleted_tags(self) -> IntArray:
        return self.label_scheme.pronoun_tags + self.label_scheme.tag_count

    def merge_logits(self, logits: Tensor, deleted_weight: float) -> Tensor:
        tag_count = self.label_scheme.tag_count
        null_logits, dropped_logits, deleted_logits = logits.split([1, tag_count, tag_count], dim=1)
        weighted_logits = deleted_logits + torch.tensor(deleted_weight).log()
        return torch.cat([null_logits, dropped_logits.logaddexp(weighted_logits)], 1)

    def forward(self, features: WordFeatures, batch: DocumentBatch) -> Tensor:
        token_count, device = len(batch.lines.values), self.device
        if device == CPU and torch.is_autocast_enabled(device.type):
            batch = _pad_batch(batch)
        states = self.input(_EMBEDDING_SCALE * self._embed_tokens(features, batch))
        for index, layer in enumerate(self.layers):
            if index == _LAYER_COUNT // 2:
                context = self._encode_context(_apply_layer_norm(states), features, batch)
                states = states + context
            states = layer(states, batch.lines.offsets)
        gap_states = self._encode_gaps(
            SequenceBatch(batch.lines, device), _apply_layer_norm(states)
        )
        with disable_autocast(device):
            return self.output(gap_states[:token_count].float())
