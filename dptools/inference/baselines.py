"""Baselines for summarization and question answering that need no trained model."""

from collections.abc import Callable, Sequence
from enum import StrEnum
from pathlib import Path

lazy import numpy as np

lazy from dptools.arrays.ragged import Ragged, compute_offsets
lazy from dptools.arrays.types import Int64Array
lazy from dptools.datasets.qa_table import read_split
lazy from dptools.metrics.rouge import compute_rouge

_LEAD_LENGTHS = (4, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256)
_CODE_POINT_BITS = 21


class BaselineMethod(StrEnum):
    """A baseline: a prefix of the input, or the target of its nearest training source."""

    LEAD = "lead"
    NEAREST = "nearest"


def build_baseline(method: BaselineMethod, table_directory: Path) -> Callable[[str], str]:
    """Return the function that maps an input line to the output of `method`."""
    builders = {
        BaselineMethod.LEAD: build_lead_baseline,
        BaselineMethod.NEAREST: build_nearest_baseline,
    }
    return builders[method](table_directory)


def build_lead_baseline(table_directory: Path) -> Callable[[str], str]:
    """Return a function that truncates a line to the length with the best ROUGE-L on dev."""
    sources, targets = read_split(table_directory, "dev")

    def compute_rouge_l(length: int) -> float:
        return compute_rouge([source[:length] for source in sources], [targets])[-1].value

    best_length = max(_LEAD_LENGTHS, key=compute_rouge_l)
    return lambda line: line[:best_length]


def _extract_terms(line: str) -> Int64Array:
    """Return the distinct character unigrams and bigrams of `line`, as sorted integer keys."""
    code_points = np.frombuffer(line.encode("utf-32-le"), np.uint32).astype(np.int64)
    bigrams = code_points[:-1] << _CODE_POINT_BITS | code_points[1:]
    return np.unique(np.concatenate([code_points, bigrams]))


class TfidfIndex:
    """An inverted index that ranks lines by the cosine of their IDF-weighted term sets."""

    def __init__(self, lines: Sequence[str]) -> None:
        line_terms = [_extract_terms(line) for line in lines]
        terms = Ragged(
            np.concatenate(line_terms), compute_offsets([len(row) for row in line_terms])
        )
        self._terms, term_ids, document_frequencies = np.unique(
            terms.values, return_inverse=True, return_counts=True
        )
        self._squared_idf = np.log((1 + len(lines)) / document_frequencies) ** 2
        self._postings = Ragged(
            terms.row_ids[np.argsort(term_ids)], compute_offsets(document_frequencies)
        )
        self._norms = np.sqrt(np.bincount(terms.row_ids, self._squared_idf[term_ids], len(lines)))

    def find_nearest(self, line: str) -> int:
        """Return the index of the indexed line that is most similar to `line`."""
        terms = _extract_terms(line)
        term_ids = np.minimum(self._terms.searchsorted(terms), len(self._terms) - 1)
        term_ids = term_ids[self._terms[term_ids] == terms]
        postings = self._postings.take(term_ids)
        weights = np.repeat(self._squared_idf[term_ids], postings.lengths)
        return int((np.bincount(postings.values, weights, len(self._norms)) / self._norms).argmax())


def build_nearest_baseline(table_directory: Path) -> Callable[[str], str]:
    """Return a function that retrieves the target of the most similar training source."""
    sources, targets = read_split(table_directory, "train")
    index = TfidfIndex(sources)
    return lambda line: targets[index.find_nearest(line)] if line.strip() else ""
