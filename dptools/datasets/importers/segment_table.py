"""The intermediate representation that every import format is parsed into."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from dptools.formats.csv_tables import Row

# Format, language and column detection read this many rows.
SAMPLE_ROWS = 500


@dataclass
class SegmentTable:
    """A stream of rows with one cell per entry of `languages`. An empty row ends a document."""

    name: str
    description: str
    languages: list[str]
    rows: Iterator[Row]
    # By reason. Complete only after `rows` is exhausted.
    skipped_counts: Counter[str] = field(default_factory=Counter)


def insert_document_breaks(rows: Iterable[tuple[str, Row]]) -> Iterator[Row]:
    """Yield the rows of (document id, row) pairs, with an empty row wherever the id changes."""
    current_document = None
    for document, row in rows:
        if current_document not in (None, document):
            yield Row(row.line_number, [""] * len(row.cells))
        current_document = document
        yield row
