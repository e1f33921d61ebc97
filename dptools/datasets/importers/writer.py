"""Output of imported tables as PREFIX.zh and PREFIX.en, with any gold labels and references."""

import contextlib
import filecmp
import logging
import re
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import batched
from pathlib import Path
from typing import BinaryIO

from dptools.datasets.checks import ExclusionReason, PairChecker, format_reason_counts
from dptools.datasets.importers.segment_table import SegmentTable
from dptools.datasets.prefixes import GOLD_SUFFIX, list_prefix_files
from dptools.errors import UserError
from dptools.formats.lines import MAX_RAW_CHARACTERS, encode_lines
from dptools.runtime.progress import track_progress
from dptools.storage.atomic import create_staging_directory, lock_directory, open_atomic_file
from dptools.text.labels import parse_labels
from dptools.text.languages import SOURCE, TARGET
from dptools.text.marks import render_line

logger = logging.getLogger(__name__)

_LINE_BREAK_PATTERN = re.compile(r"\s*\n\s*")
_INVALID_CHARACTER_PATTERN = re.compile("[\0\ud800-\udfff]")
_BATCH_ROWS = 500


def _read_validated_rows(table: SegmentTable) -> Iterator[tuple[int, list[str]]]:
    """Yield each row's line number and stripped cells, with line breaks replaced by spaces."""
    for line_number, cells in track_progress(table.rows, f"reading {table.name}"):
        row_text = "".join(cells)
        if len(row_text) > MAX_RAW_CHARACTERS and max(map(len, cells)) > MAX_RAW_CHARACTERS:
            cause = f"a segment is longer than the limit of {MAX_RAW_CHARACTERS:,} characters"
        elif _INVALID_CHARACTER_PATTERN.search(row_text):
            cause = "a segment contains a NUL or an unpaired surrogate"
        else:
            if "\n" in row_text:
                cells = [_LINE_BREAK_PATTERN.sub(" ", cell) for cell in cells]
            yield line_number, list(map(str.strip, cells))
            continue
        raise UserError(f"{table.name}, line {line_number}: {cause}.")


class _CorpusWriter:
    """A writer of line-parallel files in `directory`, each named by its corpus suffix."""

    def __init__(self, directory: Path, stack: contextlib.ExitStack, separate: bool) -> None:
        self._directory, self._stack, self._separate = directory, stack, separate
        self._streams: dict[str, BinaryIO] = {}
        self.totals: Counter[str] = Counter()

    def _read_rows(
        self, table: SegmentTable, checker: PairChecker, counts: Counter[str]
    ) -> Iterator[list[str]]:
        """Yield the checked rows of `table`, with one empty row between documents."""
        is_parallel, starts_document = len(table.languages) > 1, True
        for line_number, cells in _read_validated_rows(table):
            if not any(cells):
                starts_document = True
                continue
            if starts_document:
                if self.totals["documents"] or counts["documents"]:
                    yield [""] * len(cells)
                counts["documents"] += 1
            starts_document = self._separate
            if not is_parallel:
                pair = (cells[0], "") if table.languages[0] == SOURCE else ("", cells[0])
                checker.check_pair(line_number, *pair)
            elif checker.check_pair(line_number, cells[0], cells[1]) is ExclusionReason.SWAPPED:
                cells[:2] = cells[1], cells[0]
            yield cells

    def _write_lines(self, suffix: str, lines: Sequence[str]) -> None:
        if suffix not in self._streams:
            self._streams[suffix] = self._stack.enter_context((self._directory / suffix).open("wb"))
        self._streams[suffix].write(encode_lines(lines))

    def _write_batch(
        self, table: SegmentTable, rows: Sequence[list[str]], counts: Counter[str]
    ) -> None:
        columns = list(map(list, zip(*rows, strict=True)))
        line_count = sum(map(any, rows))
        counts["lines"] += line_count
        counts["one_side_empty"] += line_count - sum(map(all, zip(*columns[:2], strict=True)))
        texts = dict(zip(table.languages[:2], columns, strict=False))
        if len(columns) > 2:
            texts |= {f"ref{index}.{TARGET}": lines for index, lines in enumerate(columns[1:])}
        if source := texts.get(SOURCE):
            gold = texts[GOLD_SUFFIX] = source.copy()
            for row, line in enumerate(source):
                if "<" in line:
                    text, labels = parse_labels([line], table.name, exact_roles=False)[0]
                    source[row], gold[row] = text, render_line(text, labels)
                    counts["labels"] += len(labels)
        for suffix, lines in texts.items():
            self._write_lines(suffix, lines)

    def write_table(self, table: SegmentTable) -> None:
        """Append `table`, starting a new document, and log its statistics."""
        counts: Counter[str] = Counter()
        checker = PairChecker([f"the {side} side of {table.name}" for side in ("source", "target")])
        for rows in batched(self._read_rows(table, checker, counts), _BATCH_ROWS, strict=False):
            self._write_batch(table, rows, counts)
        checker.validate_corpus()
        has_warnings = counts["one_side_empty"] or table.skipped_counts or checker.counts
        summary = _format_summary(table, counts, checker.counts.copy())
        logger.log(logging.WARNING if has_warnings else logging.INFO, summary)
        self.totals += counts


def _format_summary(table: SegmentTable, counts: Counter[str], reason_counts: Counter[str]) -> str:
    unit = "pairs" if len(table.languages) > 1 else f"monolingual {table.languages[0]} lines"
    summary = f"{table.name}: {table.description}. {counts['lines']:,} {unit}"
    summary += f" in {counts['documents']:,} document{'s' * (counts['documents'] != 1)}."
    if counts["labels"]:
        summary += f" {counts['labels']:,} pronoun labels, kept without roles."
    if counts["one_side_empty"]:
        summary += f" {counts['one_side_empty']:,} have one side empty, which training skips."
    if swapped_count := reason_counts.pop(ExclusionReason.SWAPPED, 0):
        summary += f" {swapped_count:,} had swapped sides, and were swapped back."
    if reason_counts:
        outcome = (
            "Written, but excluded from training"
            if len(table.languages) > 1
            else "Written, but in another language"
        )
        summary += f" {outcome}: {format_reason_counts(reason_counts)}."
    skipped = ", ".join(f"{reason} ({count:,})" for reason, count in table.skipped_counts.items())
    return f"{summary} Skipped: {skipped or 'nothing'}."


def write_corpus(
    tables: Iterable[SegmentTable], prefix: Path, separate: bool, overwrite: bool
) -> None:
    """Write `tables` to the files of `prefix`. With `separate`, each row is its own document.

    Changing or deleting an existing file of `prefix` requires `overwrite`.
    """
    with create_staging_directory(prefix) as staging, contextlib.ExitStack() as locks:
        with contextlib.ExitStack() as stack:
            writer = _CorpusWriter(Path(staging), stack, separate)
            for table in tables:
                writer.write_table(table)
        if not writer.totals["lines"]:
            raise UserError("The input contains no text to import.")
        if not writer.totals["labels"]:
            Path(staging, GOLD_SUFFIX).unlink(missing_ok=True)
        staged = {Path(f"{prefix}.{path.name}"): path for path in sorted(Path(staging).iterdir())}
        locks.enter_context(lock_directory(prefix.parent))
        # Stale labels or references of a previous corpus would be read as part of this one.
        conflicts = [
            path
            for _, path in list_prefix_files(prefix)
            if path not in staged or not filecmp.cmp(path, staged[path], shallow=False)
        ]
        if conflicts and not overwrite:
            raise UserError(
                f"{conflicts[0]} exists. Use another prefix, or --overwrite to replace that corpus."
            )
        with contextlib.ExitStack() as stack:
            for path, staged_path in staged.items():
                output_stream = stack.enter_context(open_atomic_file(path))
                with staged_path.open("rb") as stream:
                    shutil.copyfileobj(stream, output_stream)
                # A write error must precede the first rename, or the corpus would be half replaced.
                output_stream.flush()
        for path in set(conflicts) - staged.keys():
            path.unlink()
    logger.info("Wrote %s.", ", ".join(map(str, staged)))
