"""The dataset splits, and selection of the training documents to hold out as dev and test."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum

lazy import numpy as np

from dptools.errors import UserError
lazy from dptools.arrays.types import BoolArray, IntArray
lazy from dptools.datasets.checks import PairChecker
lazy from dptools.datasets.overlap import PairIndex
lazy from dptools.datasets.spool import NumberedBatch, SpooledCorpus

# A held-out split's target size is a fraction of the corpus, up to _MAX_TARGET_PAIRS. Whole
# documents may exceed the target, up to _MAX_SPLIT_PAIRS.
_HELD_OUT_FRACTION, _MAX_TARGET_PAIRS, _MAX_SPLIT_PAIRS = 0.1, 1000, 5000
_MAX_BLOCK_LINES = 50
# A unit is not held out if more of its pairs fail a check or duplicate another held-out split.
_MAX_UNUSABLE_FRACTION = 0.25
# Bounds the search in a large corpus that has no suitable unit.
_MAX_REJECTED_PAIRS = 100_000
# Independent of the training seed: runs with different seeds must be evaluated on the same text.
_SEED = 1


class Split(StrEnum):
    """A partition of a dataset."""

    TRAIN = "train"
    DEV = "dev"
    TEST = "test"


HELD_OUT_SPLITS = Split.DEV, Split.TEST


@dataclass(frozen=True)
class CorpusPartition:
    """The assignment of the lines of `corpus` to splits."""

    corpus: SpooledCorpus
    # The line ranges of each held-out split's units, which are documents or blocks of lines.
    units: dict[Split, list[range]]
    # Lines of a held-out split that duplicate an earlier held-out split, and belong to no split.
    dropped_lines: set[int]
    held_out_index: PairIndex
    keeps_documents: bool

    def _compute_mask(self, split: Split) -> BoolArray:
        """Return whether each line is in `split` and not empty, with shape (lines,)."""
        mask = np.full(len(self.corpus.side_counts), split == Split.TRAIN)
        for held_out_split, units in self.units.items():
            for unit in units:
                mask[unit.start : unit.stop] = held_out_split == split
        return mask & (self.corpus.side_counts > 0)

    def read_split(self, split: Split) -> Iterator[NumberedBatch]:
        """Yield the lines of `split`, with a document break between non-adjacent lines."""
        mask, previous_index = self._compute_mask(split), None
        for line_range in self.corpus.list_batch_ranges():
            start = line_range.start
            rows: list[int | None] = []
            for row in np.flatnonzero(mask[start : line_range.stop]).tolist():
                if previous_index not in (None, start + row - 1):
                    rows.append(None)
                if (previous_index := start + row) not in self.dropped_lines:
                    rows.append(row)
            if rows:
                batch = self.corpus.read_range(line_range)
                yield (
                    [0 if row is None else start + row + 1 for row in rows],
                    [["" if row is None else lines[row] for row in rows] for lines in batch],
                )


def _select_units(
    corpus: SpooledCorpus,
    unit_ids: IntArray,
    held_out_splits: Sequence[Split],
    target_size: int,
    keeps_documents: bool,
) -> CorpusPartition | None:
    """Assign random units to `held_out_splits`. `unit_ids` is sorted, with shape (lines,).

    Return None if a split does not reach half of `target_size` pairs.
    """
    unit_sizes = np.bincount(unit_ids[corpus.side_counts == 2])
    max_size = min(_MAX_SPLIT_PAIRS, 0.36 * unit_sizes.sum())
    candidates = np.random.default_rng(_SEED).permutation(
        np.flatnonzero((unit_sizes > 0) & (unit_sizes <= max_size))
    )
    partition = CorpusPartition(corpus, {}, set(), PairIndex(), keeps_documents)
    visited_units, rejected_pair_count = set(), 0
    for split in held_out_splits:
        size, batches, partition.units[split] = 0, [], []
        for unit in candidates:
            if unit in visited_units or size + unit_sizes[unit] > max_size:
                continue
            visited_units.add(unit)
            line_range = range(*np.searchsorted(unit_ids, [unit, unit + 1]).tolist())
            source, target = corpus.read_range(line_range)[:2]
            duplicate_rows = partition.held_out_index.find_duplicate_rows(source, target)
            checker = PairChecker(corpus.paths)
            reasons = map(checker.check_pair, line_range, source, target, strict=True)
            unusable_count = len(duplicate_rows) + sum(map(bool, reasons))
            if unusable_count > _MAX_UNUSABLE_FRACTION * unit_sizes[unit]:
                rejected_pair_count += int(unit_sizes[unit])
                if rejected_pair_count > _MAX_REJECTED_PAIRS:
                    return None
                continue
            partition.units[split].append(line_range)
            partition.dropped_lines.update(line_range[row] for row in duplicate_rows)
            batches.append((source, target))
            size += int(unit_sizes[unit]) - len(duplicate_rows)
            if size >= target_size:
                break
        if 2 * size < target_size:
            return None
        for batch in batches:
            partition.held_out_index.add_pairs(*batch)
    return partition


def partition_corpus(corpus: SpooledCorpus, held_out_splits: Sequence[Split]) -> CorpusPartition:
    """Select whole documents for `held_out_splits` or, if too few are suitable, blocks of lines."""
    side_counts = corpus.side_counts
    pair_count, document_ids = int((side_counts == 2).sum()), np.cumsum(side_counts == 0)
    target_size = int(np.clip(_HELD_OUT_FRACTION * pair_count, 1, _MAX_TARGET_PAIRS))
    block_ids = document_ids + np.arange(len(side_counts)) // min(_MAX_BLOCK_LINES, target_size)
    for unit_ids in (document_ids, block_ids):
        if partition := _select_units(
            corpus, unit_ids, held_out_splits, target_size, unit_ids is document_ids
        ):
            return partition
    # A corpus in another language has no suitable unit, and gets the more specific error.
    checker = PairChecker(corpus.paths)
    for line_range in corpus.list_batch_ranges():
        for index, *pair in zip(line_range, *corpus.read_range(line_range)[:2], strict=True):
            checker.check_pair(index + 1, *pair)
    checker.validate_corpus()
    raise UserError(
        f"{corpus.paths[0]} has too few pairs ({pair_count}) to hold out "
        f"{' and '.join(held_out_splits)}, which need valid pairs that differ from each other. "
        "Use a larger corpus, or set DEV and TEST."
    )
