"""Prepared datasets: the complete input of training, as memory-mapped uint16 arrays."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from dptools.arrays.ragged import Ragged, compute_offsets
from dptools.arrays.types import BoolArray
from dptools.seq2seq.data.subwords import SubwordVocabularies
from dptools.storage.manifest import MANIFEST_FILENAME, ModelFormat, compute_fingerprint

FORMAT = ModelFormat("neural data", 1, "`dp-neural prepare` or `make neural`")
# Each split has one file per array. `document-starts` is 1 for the first example of a document.
ARRAY_NAMES = ("source", "source-lengths", "target", "target-lengths", "document-starts")
STORAGE_DTYPE = np.dtype("<u2")


class DatasetSplit(NamedTuple):
    """The token ids and document boundaries of one split, with one row per example."""

    source: Ragged
    target: Ragged
    is_document_start: BoolArray

    @classmethod
    def load(cls, directory: Path, split: str) -> "DatasetSplit":
        """Memory-map the arrays of `split`, which is `train` or `dev`."""
        source, source_lengths, target, target_lengths, document_starts = (
            np.asarray(np.memmap(directory / f"{split}.{name}", STORAGE_DTYPE, "r"))
            for name in ARRAY_NAMES
        )
        return cls(
            Ragged(source, compute_offsets(source_lengths.astype(np.int64))),
            Ragged(target, compute_offsets(target_lengths.astype(np.int64))),
            document_starts > 0,
        )


class PreparedDataset:
    """The output directory of `dp-neural prepare`, opened for reading."""

    def __init__(self, directory: Path) -> None:
        self.metadata = FORMAT.open(directory)
        self.checksum = compute_fingerprint(directory / MANIFEST_FILENAME)["crc32"]
        self.vocabularies = SubwordVocabularies.load(directory)
        self.train = DatasetSplit.load(directory, "train")
        self.dev = DatasetSplit.load(directory, "dev")
