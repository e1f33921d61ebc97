"""The base classes of the taggers."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, ClassVar, Self

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from dptools.arrays.types import IntArray
from dptools.detection.batch import DocumentBatch
from dptools.detection.config import DetectorConfig
from dptools.detection.labels import LabelScheme
from dptools.formats.tokens import TokenizedCorpus, Vocabulary
from dptools.nn.device import DeviceContext, Workload
from dptools.nn.recurrent import build_embedding
from dptools.nn.vocabulary import build_vocabulary, look_up_word_ids
from dptools.storage.stored_names import TAGGER_WEIGHTS

WEIGHTS_FILE = "weights.safetensors"
_VOCABULARY_FILE = "vocabulary"
# The initial output bias of the null tag. Most gaps have no pronoun.
NULL_TAG_BIAS = 6


class Tagger(nn.Module, ABC):
    """A sequence tagger that classifies the gap before each token. Tag 0 means no pronoun.

    A subclass declares its `label_scheme`. Its `forward` takes the result of `encode_words` and a
    DocumentBatch, and returns logits [tokens, logit_count] on `self.device`. Callers go through
    `compute_logits`, which applies the precision.
    """

    label_scheme: ClassVar[LabelScheme]
    # These determine what `--device auto` and `--precision auto` select. Both use the same device.
    training_workload: ClassVar[Workload] = Workload.SMALL_RECURRENT
    inference_workload: ClassVar[Workload] = Workload.SMALL_RECURRENT

    @classmethod
    @abstractmethod
    def from_corpus(cls, corpus: TokenizedCorpus, config: DetectorConfig) -> Self:
        """Return a newly initialized tagger, to be trained on `corpus`."""

    @classmethod
    def select_token_budget(cls, config: DetectorConfig, device: DeviceContext) -> int:
        """Return the default token budget for training on `device`, given the preset `config`."""
        return config.token_budget

    @property
    def device(self) -> torch.device:
        """The device that holds the weights."""
        return next(self.parameters()).device

    @property
    def logit_count(self) -> int:
        """The size of the output layer."""
        return 1 + self.label_scheme.tag_count

    @property
    def deleted_tags(self) -> IntArray:
        """The target tag for a synthetic deletion of each pronoun: [pronouns]."""
        return self.label_scheme.pronoun_tags

    def get_external_config(self) -> dict[str, Any]:
        """Return the hyperparameters that are not in DetectorConfig, as JSON values."""
        return {}

    def compute_logits(
        self, word_features: Any, batch: DocumentBatch, device: DeviceContext
    ) -> Tensor:
        """Run `forward` in the precision of `device`: float32 [tokens, logit_count]."""
        with device.autocast():
            return self(word_features, batch).float()

    def merge_logits(self, logits: Tensor, deleted_weight: float) -> Tensor:
        """Add the odds of separate `deleted_tags`, times `deleted_weight`, to the regular tags."""
        return logits

    @abstractmethod
    def encode_words(self, words: list[str]) -> Any:
        """Return the features of `words`, the vocabulary that a batch's token ids refer to."""

    @abstractmethod
    def save(self, directory: Path) -> None:
        """Write the weights and the vocabulary to `directory`."""

    @classmethod
    @abstractmethod
    def load(cls, directory: Path, config: DetectorConfig) -> Self:
        """Read the tagger that `save` wrote to `directory`, onto the CPU."""


class WordTagger(Tagger):
    """A tagger with a word vocabulary and embeddings that are trained from scratch."""

    def __init__(self, vocabulary: Vocabulary, config: DetectorConfig) -> None:
        super().__init__()
        self.vocabulary, self.config = vocabulary, config
        self.embedding = build_embedding(len(vocabulary), config.embedding_size)

    @classmethod
    def from_corpus(cls, corpus: TokenizedCorpus, config: DetectorConfig) -> Self:
        return cls(build_vocabulary(corpus, config.max_vocabulary), config)

    def encode_words(self, words: list[str]) -> Any:
        """Return the id of each word in the tagger's vocabulary: [words]."""
        return look_up_word_ids(self.vocabulary, words)

    def save(self, directory: Path) -> None:
        self.vocabulary.save(directory / _VOCABULARY_FILE)
        weights = {name: tensor.cpu() for name, tensor in self.state_dict().items()}
        save_file(TAGGER_WEIGHTS.encode_keys(weights), directory / WEIGHTS_FILE)

    @classmethod
    def load(cls, directory: Path, config: DetectorConfig) -> Self:
        tagger = cls(Vocabulary.load(directory / _VOCABULARY_FILE), config)
        tagger.load_state_dict(TAGGER_WEIGHTS.decode_keys(load_file(directory / WEIGHTS_FILE)))
        return tagger
