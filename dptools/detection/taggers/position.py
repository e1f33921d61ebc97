"""The zero pronoun position detector of Tan et al. 2021, section 3.1."""

import numpy as np
import torch
from torch import Tensor, nn

from dptools.arrays.ragged import Ragged
from dptools.arrays.types import IntArray
from dptools.detection.batch import DocumentBatch
from dptools.detection.config import DetectorConfig
from dptools.detection.labels import LabelScheme
from dptools.detection.taggers.base import WordTagger
from dptools.formats.tokens import Vocabulary
from dptools.nn.recurrent import BidirectionalRnn, SequenceBatch, to_index_tensor


class PositionTagger(WordTagger):
    """A bidirectional GRU encoder, and a GRU decoder that classifies a placeholder in every gap."""

    label_scheme = LabelScheme.POSITION

    def __init__(self, vocabulary: Vocabulary, config: DetectorConfig) -> None:
        super().__init__(vocabulary, config)
        hidden_size = config.hidden_size
        self.encoder = nn.ModuleList(
            BidirectionalRnn(nn.GRU, input_size, hidden_size)
            for input_size in (config.embedding_size, 2 * hidden_size)
        )
        self.placeholder = nn.Parameter(0.1 * torch.randn(2 * hidden_size))
        self.decoder = nn.GRU(2 * hidden_size, hidden_size)
        self.output = nn.Linear(hidden_size, self.logit_count)

    def forward(self, word_ids: IntArray, batch: DocumentBatch) -> Tensor:
        # In the paper, a line's first placeholder precedes all words, so the decoder's output there
        # is the same for every line. Here EOS is rotated to the front, where the backward GRU has
        # encoded the whole line, and the decoder reads that state first.
        lines, device = batch.lines, self.device
        rotated_indices = np.arange(len(lines.values)) - 1
        rotated_indices[lines.offsets[:-1]] = lines.offsets[1:] - 1
        sequences = SequenceBatch(
            Ragged(word_ids[lines.values[rotated_indices]], lines.offsets), device
        )
        states = self.embedding(sequences.token_ids)
        for layer in self.encoder:
            states = layer(sequences, states)
        inputs = torch.stack([states, self.placeholder.expand_as(states)], dim=1).flatten(0, 1)
        interleaved = SequenceBatch(
            Ragged(np.zeros(len(inputs), np.int32), 2 * lines.offsets), device
        )
        decoder_states = interleaved.run_rnn(self.decoder, inputs, reverse=False)
        placeholder_indices = to_index_tensor(2 * np.arange(len(states)) + 1, device)
        return self.output(decoder_states.index_select(0, placeholder_indices))
