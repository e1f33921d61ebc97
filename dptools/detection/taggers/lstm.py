"""The LSTM tagger, which the architecture name `context` selects."""

from torch import Tensor, nn

from dptools.detection.batch import DocumentBatch
from dptools.detection.config import DetectorConfig
from dptools.detection.taggers.context import ContextAwareTagger, WordFeatures
from dptools.formats.tokens import Vocabulary
from dptools.nn.recurrent import BidirectionalRnn, SequenceBatch


class LstmTagger(ContextAwareTagger):
    """Two bidirectional LSTM layers, with the document context added between them."""

    def __init__(self, vocabulary: Vocabulary, config: DetectorConfig) -> None:
        super().__init__(vocabulary, config)
        self.first_lstm = BidirectionalRnn(nn.LSTM, config.embedding_size, config.hidden_size)
        self.second_lstm = BidirectionalRnn(nn.LSTM, 2 * config.hidden_size, config.hidden_size)

    def forward(self, features: WordFeatures, batch: DocumentBatch) -> Tensor:
        sequences = SequenceBatch(batch.lines, self.device)
        states = self.first_lstm(sequences, self._embed_tokens(features, batch))
        states = states + self._encode_context(states, features, batch)
        states = states + self.second_lstm(sequences, states)
        return self.output(self._encode_gaps(sequences, states))
