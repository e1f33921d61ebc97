"""Extraction of deduplicated train, dev and test pairs from two columns of a QA table."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from enum import StrEnum
from itertools import chain
from pathlib import Path
lazy from hashlib import blake2b

lazy import numpy as np

from dptools.datasets.column_resolution import MissingColumnError, resolve_column
from dptools.datasets.splits import Split
from dptools.errors import UserError
from dptools.formats.lines import InputPath, get_display_name, read_lines
from dptools.formats.quoting import Quoting
from dptools.storage.manifest import ModelFormat
from dptools.text.languages import get_source_script_pattern
from dptools.text.script import compute_comparison_key
lazy from dptools.formats.csv_tables import is_title_row
lazy from dptools.formats.tables import Table, read_tables

logger = logging.getLogger(__name__)

FORMAT = ModelFormat("task table", 1, "`dp-table`, `make summarize` or `make answer`")
_MATINF_COLUMNS = ("id", "question", "description", "answer", "class")
_SIDES = ("source", "target")
_TITLE_REASON = "above the table, with text in one cell only"
_HEADER_REASON = "as a header"


class QaRole(StrEnum):
    """The content of a QA table's column. The value is also the column's default header name."""

    QUESTION = "question"
    DESCRIPTION = "description"
    ANSWER = "answer"


@dataclass(frozen=True)
class QaSplitConfig:
    """The length filter and the split sizes for a QA table."""

    seed: int = 1
    # As in MATINF (Xu et al. 2020).
    max_characters: int = 256
    # These two apply to dev and to test separately.
    held_out_fraction: float = 0.1
    max_held_out: int = 2000


def _find_columns(
    name: str, first_row: list[str], selectors: Sequence[tuple[QaRole, str]]
) -> tuple[list[int], bool]:
    """Return the index for each (role, selector) pair, and whether `first_row` is a header."""
    is_headerless_matinf = len(first_row) == len(_MATINF_COLUMNS) and first_row[0].isdecimal()
    header = _MATINF_COLUMNS if is_headerless_matinf else first_row
    indices = [
        resolve_column(
            selector, header, role=role, table_name=name, option="QA_COLUMNS (--columns)"
        )
        for role, selector in selectors
    ]
    if len(set(indices)) < len(indices):
        raise UserError(f"{name}: the source and the target are both column {indices[0] + 1}.")
    if all(selector.isdecimal() for _, selector in selectors) or is_headerless_matinf:
        return indices, not get_source_script_pattern().search("".join(first_row))
    return indices, True


def _read_table_pairs(
    table: Table, selectors: Sequence[tuple[QaRole, str]], skipped_counts: Counter[str]
) -> Iterator[list[str]]:
    """Return the [source, target] cells of the data rows. Raise at once if a column is missing."""
    rows = (row.cells for row in table.rows if any(row.cells))
    title_count = 0
    while (first_row := next(rows, [])) and is_title_row(first_row):
        title_count += 1
    if not first_row:
        skipped_counts[_TITLE_REASON] += title_count
        return iter([])
    indices, has_header = _find_columns(table.name, first_row, selectors)
    skipped_counts[_TITLE_REASON] += title_count
    if has_header and all(selector.isdecimal() for _, selector in selectors):
        skipped_counts[_HEADER_REASON] += not table.has_generated_header

    def generate_pairs(indices: list[int]) -> Iterator[list[str]]:
        header = sorted(first_row) if has_header else None
        names = [first_row[index] for index in indices]
        for cells in rows if has_header else chain([first_row], rows):
            # Concatenated files repeat the header, possibly in another order.
            if sorted(cells) == header:
                skipped_counts[_HEADER_REASON] += 1
                indices = indices if cells == first_row else list(map(cells.index, names))
            else:
                yield [cells[index] for index in indices]

    return generate_pairs(indices)


def _read_pairs(
    tables: Sequence[Table], selectors: Sequence[tuple[QaRole, str]], skipped_counts: Counter[str]
) -> Iterator[list[str]]:
    """Yield the pairs of each table. Count a hidden sheet, and one that lacks the columns."""
    errors = []
    for table in tables:
        if table.is_hidden:
            skipped_counts["in a hidden sheet"] += table.row_count
            continue
        try:
            yield from _read_table_pairs(table, selectors, skipped_counts)
        except MissingColumnError as error:
            errors.append(error)
            skipped_counts["in a sheet without the columns"] += table.row_count
    if errors and len(errors) == sum(not table.is_hidden for table in tables):
        raise errors[0]


def _filter_pairs(
    pairs: Iterable[list[str]], max_characters: int, skipped_counts: Counter[str]
) -> Iterator[list[str]]:
    """Yield each valid [source, target] pair, and count the others in `skipped_counts`.

    The keys of `skipped_counts` are stored in the manifest.
    """
    seen_digests: set[bytes] = set()
    for pair in pairs:
        # Texts that differ only in punctuation, case, character width or script are duplicates.
        keys = [compute_comparison_key(text).lower() for text in pair]
        digests = [
            blake2b(key.encode(), digest_size=12, salt=side.encode()).digest()
            for side, key in zip(_SIDES, keys, strict=True)
        ]
        if not all(keys):
            skipped_counts["with an empty cell"] += 1
        elif max(map(len, pair)) > max_characters:
            skipped_counts[f"with a text of over {max_characters} characters"] += 1
        elif not seen_digests.isdisjoint(digests):
            skipped_counts["that repeat an earlier source or target"] += 1
        else:
            seen_digests.update(digests)
            yield pair


def split_table(
    path: InputPath,
    encoding: str | None,
    roles: Sequence[QaRole],
    column_overrides: Mapping[str, str],
    config: QaSplitConfig,
    output_directory: Path,
    quoting: Quoting | None = None,
) -> None:
    """Write SPLIT.source and SPLIT.target from the columns with the two `roles`.

    A role's column is the one of the same name, unless `column_overrides` maps the role to another
    header name or to a 1-based column number.
    """
    FORMAT.check_destination(output_directory)
    skipped_counts: Counter[str] = Counter()
    selectors = [(role, column_overrides.get(role, role)) for role in roles]
    tables = read_tables(path, encoding, quoting, get_source_script_pattern())
    all_pairs = _read_pairs(tables, selectors, skipped_counts)
    pairs = list(_filter_pairs(all_pairs, config.max_characters, skipped_counts))
    skipped_counts = +skipped_counts
    warnings = [f"Skipped {count:,} {reason}." for reason, count in skipped_counts.items()]
    if len(pairs) < 3:
        problem = f"{get_display_name(path)} has too few usable rows: {len(pairs)}, of 3 required."
        raise UserError(" ".join([problem, *warnings]))
    held_out_size = min(max(int(config.held_out_fraction * len(pairs)), 1), config.max_held_out)
    permutation = np.random.default_rng(config.seed).permutation(len(pairs))
    partitions = np.split(permutation, [held_out_size, 2 * held_out_size])
    splits = dict(zip((Split.TEST, Split.DEV, Split.TRAIN), partitions, strict=True))
    columns = [selector for _, selector in selectors]
    metadata = asdict(config) | {"columns": columns, "rows": len(pairs), "left_out": skipped_counts}
    with FORMAT.create(output_directory, metadata, config.seed) as staging:
        for split, rows in splits.items():
            for side_index, side in enumerate(_SIDES):
                with (staging / f"{split}.{side}").open("w", encoding="utf-8") as stream:
                    stream.writelines(f"{pairs[row][side_index]}\n" for row in np.sort(rows))
    logger.info(
        "%s rows for training, and %s each for dev and test.",
        f"{len(pairs) - 2 * held_out_size:,}",
        f"{held_out_size:,}",
    )
    if warnings:
        logger.warning(" ".join(warnings))


def read_split(directory: Path, split: str) -> list[list[str]]:
    """Return [sources, targets] of one split that split_table wrote to `directory`."""
    FORMAT.open(directory)
    return [read_lines(directory / f"{split}.{side}", "utf-8") for side in _SIDES]
