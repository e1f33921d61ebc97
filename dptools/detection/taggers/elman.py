"""The Elman RNN tagger of Wang et al. 2016, section 3.2."""

from torch import Tensor, nn

from dptools.arrays.types import IntArray
from dptools.detection.batch import DocumentBatch
from dptools.detection.config import DetectorConfig
from dptools.detection.labels import LabelScheme
from dptools.detection.taggers.base import WordTagger
from dptools.formats.tokens import Vocabulary
from dptools.nn.recurrent import BidirectionalRnn, SequenceBatch


class ElmanTagger(WordTagger):
    """A bidirectional Elman RNN over word windows that predicts NULL, PE, PO or RE."""

    label_scheme = LabelScheme.CATEGORY

    def __init__(self, vocabulary: Vocabulary, config: DetectorConfig) -> None:
        super().__init__(vocabulary, config)
        # Equation 1 uses a sigmoid. tanh is a shifted and scaled sigmoid, so the model family is
        # the same, and torch has a fused layer for it.
        self.rnn = BidirectionalRnn(
            nn.RNN, config.window_size * config.embedding_size, config.hidden_size
        )
        self.output = nn.Linear(2 * config.hidden_size, self.logit_count)

    def forward(self, word_ids: IntArray, batch: DocumentBatch) -> Tensor:
        sequences = SequenceBatch(batch.lines.map_values(word_ids), self.device)
        inputs = self.embedding(sequences.extract_windows(self.config.window_size)).flatten(1)
        return self.output(self.rnn(sequences, inputs))
