"""Pairing of monolingual inputs into parallel tables."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest

from dptools.datasets.importers.cue_pairing import (
    SubtitleTrack,
    convert_monolingual_track,
    pair_tracks,
)
from dptools.datasets.importers.language_detection import ENCODING_HINT
from dptools.datasets.importers.readers import ParsedInput
from dptools.datasets.importers.segment_sets import SegmentSet, join_segment_sets
from dptools.datasets.importers.segment_table import SegmentTable
from dptools.errors import UserError
from dptools.formats.csv_tables import Row
from dptools.formats.lines import require_equal_lengths
from dptools.text.languages import SOURCE, TARGET


def _get_languages(parsed: ParsedInput) -> list[str]:
    return [parsed.language] if isinstance(parsed, SegmentSet) else parsed.languages


def _join_names(inputs: Sequence[ParsedInput]) -> str:
    return " and ".join(dict.fromkeys(parsed.name for parsed in inputs))


def _zip_tables(tables: Sequence[SegmentTable]) -> SegmentTable:
    """Join one-column tables line by line. Unequal lengths raise UserError after the last row."""
    skipped_counts: Counter[str] = Counter()

    def generate_rows() -> Iterator[Row]:
        complete_count, extra_counts = 0, [0] * len(tables)
        for rows in zip_longest(*(table.rows for table in tables)):
            if all(rows):
                complete_count += 1
                yield Row(rows[0].line_number, [row.cells[0] for row in rows])
            else:
                extra_counts = [n + bool(row) for n, row in zip(extra_counts, rows, strict=True)]
        row_counts = [complete_count + count for count in extra_counts]
        require_equal_lengths(
            [(table.name, count) for table, count in zip(tables, row_counts, strict=True)]
        )
        for table in tables:
            skipped_counts.update(table.skipped_counts)

    languages = [table.languages[0] for table in tables]
    return SegmentTable(_join_names(tables), "lines", languages, generate_rows(), skipped_counts)


def _join_inputs(inputs: Sequence[ParsedInput]) -> SegmentTable:
    """Join inputs of the same type into one table."""
    tracks = [parsed for parsed in inputs if isinstance(parsed, SubtitleTrack)]
    tables = [parsed for parsed in inputs if isinstance(parsed, SegmentTable)]
    segment_sets = [parsed for parsed in inputs if isinstance(parsed, SegmentSet)]
    if len(segment_sets) == len(inputs):
        return join_segment_sets(segment_sets)
    if len(tables) == len(inputs):
        return _zip_tables(tables) if len(tables) > 1 else tables[0]
    if len(tracks) != len(inputs) or len(tracks) > 2:
        raise UserError(
            f"{_join_names(inputs)} cannot be paired: expected two files of the same format."
        )
    is_parallel = sum(len(track.languages) for track in tracks) == 2
    return pair_tracks(tracks) if is_parallel else convert_monolingual_track(tracks[0])


def _pad_references(table: SegmentTable, width: int) -> SegmentTable:
    """Add empty references up to `width` cells, so that all reference files stay line-parallel."""
    if not (missing_count := width - len(table.languages)):
        return table
    rows = (Row(line_number, cells + [""] * missing_count) for line_number, cells in table.rows)
    return replace(table, languages=table.languages + [TARGET] * missing_count, rows=rows)


def pair_inputs(inputs: Sequence[ParsedInput]) -> Iterator[SegmentTable]:
    """Pair the k-th source with the k-th target, or a single source with all targets as references.

    Bilingual inputs come first. If all inputs are in one language, they stay unpaired.
    """
    sources, targets = (
        [parsed for parsed in inputs if _get_languages(parsed) == [language]]
        for language in (SOURCE, TARGET)
    )
    bilingual = [[parsed] for parsed in inputs if len(_get_languages(parsed)) > 1]
    if len(sources) == len(targets):
        groups = bilingual + [list(pair) for pair in zip(sources, targets, strict=True)]
    elif not bilingual and not (sources and targets):
        groups = [[parsed] for parsed in inputs]
    elif not bilingual and len(sources) == 1:
        groups = [sources + targets]
    else:
        raise UserError(
            f"Each monolingual file needs a counterpart, but {SOURCE} has "
            f"{_join_names(sources) or 'none'}, and {TARGET} has {_join_names(targets) or 'none'}."
            + ("" if sources else f" {ENCODING_HINT}")
        )
    tables = list(map(_join_inputs, groups))
    width = max(len(table.languages) for table in tables)
    return (_pad_references(table, width) for table in tables)
