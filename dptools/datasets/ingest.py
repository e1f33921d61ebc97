"""Validation of a corpus, and its ingestion into the work directory as UTF-8."""

import contextlib
import json
import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO

from dptools.datasets.checks import (
    ExclusionReason,
    PairChecker,
    count_nonempty_sides,
    format_reason_counts,
)
from dptools.datasets.overlap import PairIndex
from dptools.datasets.prefixes import GOLD_SUFFIX, list_prefix_files
from dptools.datasets.splits import Split, partition_corpus
from dptools.datasets.spool import ParallelBatch, SpooledCorpus, number_batches
from dptools.errors import UserError
from dptools.formats.lines import encode_lines, read_parallel
from dptools.storage.manifest import ModelFormat
from dptools.text.languages import SOURCE, TARGET
from dptools.text.marks import MARK_SYNTAX
from dptools.text.script import compute_comparison_key

logger = logging.getLogger(__name__)

FORMAT = ModelFormat("corpus", 1, "`make prepare`")
SOURCE_FILE, TARGET_FILE, GOLD_FILE = f"text.{SOURCE}", f"text.{TARGET}", GOLD_SUFFIX
EXCLUDED_FILE = "excluded.jsonl"
# The manifest settings with counts by ExclusionReason, for train and for dev or test. Both are
# absent if every pair passes.
EXCLUDED_KEY, FLAGGED_KEY = "excluded", "flagged"
# The source line of an excluded pair, whose target is empty. An empty source line would be a
# document boundary.
_PLACEHOLDER = "\N{EMPTY SET}"


def list_reference_files(directory: Path) -> list[Path]:
    """Return an ingested corpus's numbered reference files, or else its target file."""
    return sorted(directory.glob(f"ref*.{TARGET}")) or [directory / TARGET_FILE]


def find_corpus_files(prefix: Path) -> dict[str, Path]:
    """Return the files of `prefix`, keyed by ingested file name, with source and target first."""
    files: dict[str, Path] = {}
    for suffix, path in list_prefix_files(prefix):
        name = f"text.{suffix}" if suffix in (SOURCE, TARGET) else suffix
        # The uncompressed file takes precedence: after `xz -dk`, it is the one that users edit.
        if files.setdefault(name, path) != path:
            logger.warning("Reading %s and ignoring %s.", files[name], path)
    for name, language in ((SOURCE_FILE, SOURCE), (TARGET_FILE, TARGET)):
        if name not in files:
            raise UserError(f"{prefix}.{language} is missing (plain, .gz or .xz).")
    return {name: files[name] for name in (SOURCE_FILE, TARGET_FILE)} | files


def check_marked_text(
    path: Path, line_offset: int, marked_lines: Iterable[str], source_lines: Iterable[str]
) -> None:
    """Raise UserError if a marked line's letters or digits differ from its source line's.

    `line_offset` is the count of lines in `path` that precede `marked_lines`.
    """
    for line_number, (marked_line, source_line) in enumerate(
        zip(marked_lines, source_lines, strict=True), line_offset + 1
    ):
        marked_text, source_text = map(MARK_SYNTAX.strip, (marked_line, source_line))
        if compute_comparison_key(marked_text) != compute_comparison_key(source_text):
            raise UserError(
                f"{path}, line {line_number}: without its marks, the line differs from the source "
                "line. Only marks may be inserted."
            )


def _read_validated_batches(
    files: Mapping[str, Path], encoding: str | None
) -> Iterator[ParallelBatch]:
    """Yield the batches of `files`, and validate any gold labels and references."""
    names, line_offset = list(files), 0
    checkers = {
        index: PairChecker([files[SOURCE_FILE], files[name]])
        for index, name in enumerate(names)
        if name not in (SOURCE_FILE, TARGET_FILE, GOLD_FILE)
    }
    for batch in read_parallel(list(files.values()), encoding):
        if GOLD_FILE in files:
            check_marked_text(
                files[GOLD_FILE], line_offset, batch[names.index(GOLD_FILE)], batch[0]
            )
        for index, checker in checkers.items():
            for line_number, reference in enumerate(batch[index], line_offset + 1):
                checker.check_pair(line_number, "", reference)
        line_offset += len(batch[0])
        yield batch
    for checker in checkers.values():
        checker.validate_corpus()


class _SplitWriter:
    """A writer of one split's files in `directory`, which applies the corpus checks."""

    def __init__(
        self,
        files: Mapping[str, Path],
        directory: Path,
        stack: contextlib.ExitStack,
        split: Split,
        held_out_index: PairIndex | None,
    ) -> None:
        self._directory, self._stack = directory, stack
        self._split, self._held_out_index = split, held_out_index
        self._streams = [stack.enter_context((directory / name).open("wb")) for name in files]
        self._placeholders = [_PLACEHOLDER * (name in (SOURCE_FILE, GOLD_FILE)) for name in files]
        self.checker = PairChecker(list(files.values()))
        self.counts = {"lines": 0, "pairs": 0, "one_side_empty": 0}
        # By ExclusionReason.
        self.reason_counts: Counter[str] = Counter()

    @cached_property
    def _excluded_stream(self) -> BinaryIO:
        return self._stack.enter_context((self._directory / EXCLUDED_FILE).open("wb"))

    def _exclude_pair(self, batch: ParallelBatch, row: int, reason: ExclusionReason) -> None:
        """Record a row of `batch` in EXCLUDED_FILE, and replace it with placeholders."""
        record = {"line": self.counts["lines"] + row + 1, "reason": reason}
        record |= {SOURCE: batch[0][row], TARGET: batch[1][row]}
        self._excluded_stream.write(encode_lines([json.dumps(record, ensure_ascii=False)]))
        for lines, placeholder in zip(batch, self._placeholders, strict=True):
            lines[row] = placeholder

    def write_batch(self, line_numbers: Sequence[int], batch: ParallelBatch) -> None:
        """Append `batch`, whose rows have `line_numbers` in the input files."""
        reasons = list(map(self.checker.check_pair, line_numbers, *batch[:2], strict=True))
        if self._held_out_index:
            for row in self._held_out_index.find_duplicate_rows(*batch[:2]):
                reasons[row] = reasons[row] or ExclusionReason.DUPLICATE
        side_counts = count_nonempty_sides(*batch[:2])
        for row, reason in enumerate(reasons):
            if reason:
                self.reason_counts[reason] += 1
                if self._split == Split.TRAIN:
                    self._exclude_pair(batch, row, reason)
                    side_counts[row] = 0
        for stream, lines in zip(self._streams, batch, strict=True):
            stream.write(encode_lines(lines))
        self.counts["lines"] += len(side_counts)
        self.counts["pairs"] += side_counts.count(2)
        self.counts["one_side_empty"] += side_counts.count(1)


def _log_summary(names: str, settings: Mapping[str, Any], directory: Path, detail: str) -> None:
    logger.info("%s: %s pairs%s.", names, f"{settings['pairs']:,}", detail)
    if skipped_count := settings["one_side_empty"]:
        logger.warning(
            "%s: training skips %s lines with one side empty.", names, f"{skipped_count:,}"
        )
    if excluded := settings.get(EXCLUDED_KEY):
        logger.warning(
            "%s: excluded from training: %s. %s lists these pairs.",
            names,
            format_reason_counts(excluded),
            directory / EXCLUDED_FILE,
        )
    if flagged := settings.get(FLAGGED_KEY):
        logger.warning("%s: kept and scored unchanged: %s.", names, format_reason_counts(flagged))


def copy_corpus(
    files: Mapping[str, Path],
    output_directory: Path,
    encoding: str | None,
    held_out_splits: Sequence[Split] = (),
    split: Split = Split.TRAIN,
) -> None:
    """Validate `files`, as returned by find_corpus_files, and copy them to `output_directory`.

    With `held_out_splits`, copy only `split`: one of those, or the remainder for train. Pairs that
    fail a check are counted and, only if `split` is train, replaced with placeholders.
    """
    paths, detail = list(files.values()), ""
    settings: dict[str, Any] = {}
    with FORMAT.create(output_directory, settings) as staging, contextlib.ExitStack() as stack:
        batches, held_out_index = _read_validated_batches(files, encoding), None
        if held_out_splits:
            corpus = SpooledCorpus(paths, batches, stack)
            partition = partition_corpus(corpus, held_out_splits)
            numbered_batches, detail = partition.read_split(split), f" for {split}"
            if split == Split.TRAIN:
                held_out_index = partition.held_out_index
            elif not partition.keeps_documents:
                detail += ", in blocks of lines because too few documents are suitable"
        else:
            numbered_batches = number_batches(batches)
        writer = _SplitWriter(files, staging, stack, split, held_out_index)
        for line_numbers, batch in numbered_batches:
            writer.write_batch(line_numbers, batch)
        # A held-out split is too small to represent the files. Copying train validates them.
        if split == Split.TRAIN or not held_out_splits:
            writer.checker.validate_corpus()
        if not writer.counts["pairs"]:
            raise UserError(f"{paths[0]} and {paths[1]} contain no pair of non-empty lines.")
        settings |= writer.counts
        if writer.reason_counts:
            settings[EXCLUDED_KEY if split == Split.TRAIN else FLAGGED_KEY] = writer.reason_counts
    _log_summary(f"{paths[0].name}, {paths[1].name}", settings, output_directory, detail)
