"""Reduction of JSON records to their source, references and document id."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice

from dptools.datasets.importers.column_detection import (
    describe_columns,
    detect_columns,
    find_document_column,
)
from dptools.datasets.importers.config import DOCUMENT
from dptools.datasets.importers.language_detection import detect_language
from dptools.datasets.importers.segment_table import (
    SAMPLE_ROWS,
    SegmentTable,
    insert_document_breaks,
)
from dptools.errors import UserError
from dptools.formats.csv_tables import Row
from dptools.formats.json_records import expand_record, flatten_object, parse_records
from dptools.text.languages import SOURCE, TARGET, get_source_script_pattern

type _Fields = dict[str, list[str]]
# A line number and the record's fields, which are None at a document boundary.
type _FlatRecord = tuple[int, _Fields | None]


def _read_flat_records(lines: Iterable[str], name: str) -> Iterator[_FlatRecord]:
    for record in parse_records(lines, name):
        if nested_records := expand_record(record, get_source_script_pattern()):
            yield record.line_number, None
            yield from ((number, flatten_object(content)) for number, content in nested_records)
        else:
            yield record.line_number, flatten_object(record.content) if record.content else None


class _RecordConverter:
    """A converter of records to rows, which checks each against the layout of `sample`."""

    def __init__(self, name: str, keys: Mapping[str, str], sample: list[_Fields]) -> None:
        self._name, self._keys = name, keys
        self.skipped_counts: Counter[str] = Counter()
        complete = [
            fields for fields in sample if keys[SOURCE] in fields and keys[TARGET] in fields
        ]
        self._known_keys = set(keys.values()).union(*complete)
        reference_counts = (
            len(fields[keys[TARGET]]) for fields in complete if len(fields[keys[SOURCE]]) <= 1
        )
        self.reference_count = max(1, max(reference_counts, default=1))

    def check_keys(self, line_number: int, fields: _Fields) -> None:
        """Raise UserError if the text of a missing key seems to be under a new key."""
        for language in (SOURCE, TARGET):
            if self._keys[language] in fields:
                continue
            for key, texts in fields.items():
                if key not in self._known_keys and detect_language(texts) == language:
                    raise UserError(
                        f"{self._name}, line {line_number}: the record has {key!r} instead of "
                        f"{self._keys[language]!r}. Use the same keys in all records, or specify "
                        f"--columns '{SOURCE}=KEY {TARGET}=KEY' to skip the others."
                    )
            # A record with neither key and no source text is metadata.
            return

    def convert_record(self, line_number: int, fields: _Fields) -> list[list[str]]:
        """Return the rows of a record: one, or a document if it has a list of source sentences."""
        sources, targets = (fields.get(self._keys[side]) or [""] for side in (SOURCE, TARGET))
        if not any(map(str.strip, sources + targets)):
            self.skipped_counts[f"records with neither {SOURCE} nor {TARGET}"] += 1
            return [[]]
        if len(sources) == 1:
            if (extra_count := len(targets) - self.reference_count) > 0:
                reason = f"references after the first {self.reference_count} of a record"
                self.skipped_counts[reason] += extra_count
            return [sources + targets[: self.reference_count]]
        if len(sources) != len(targets):
            raise UserError(
                f"{self._name}, line {line_number}: {self._keys[SOURCE]!r} has {len(sources)} "
                f"sentences, but {self._keys[TARGET]!r} has {len(targets)}."
            )
        return [[], *map(list, zip(sources, targets, strict=True)), []]


def extract_language_keys(
    lines: Iterable[str], name: str, column_overrides: Mapping[str, str]
) -> SegmentTable:
    """Parse JSON `lines`, and select keys as extract_language_columns selects columns."""
    records = _read_flat_records(lines, name)
    head = list(islice(records, SAMPLE_ROWS))
    if not (sample := [fields for _, fields in head if fields]):
        raise UserError(f"{name} contains no record with text.")
    header = list(dict.fromkeys(chain.from_iterable(sample)))
    sample_rows = [[" ".join(fields.get(key, ())) for key in header] for fields in sample]
    indices = detect_columns(name, [header, *sample_rows], column_overrides)
    if (document_index := find_document_column(header)) is not None:
        indices.setdefault(DOCUMENT, document_index)
    keys = {role: header[index] for role, index in indices.items()}
    converter = _RecordConverter(name, keys, sample)
    width = 1 + converter.reference_count
    has_explicit_keys = {SOURCE, TARGET} <= column_overrides.keys()

    def generate_rows() -> Iterator[tuple[str, Row]]:
        document = ""
        for line_number, fields in chain(head, records):
            if fields and not has_explicit_keys:
                converter.check_keys(line_number, fields)
            if fields and DOCUMENT in keys:
                document = " ".join(fields.get(keys[DOCUMENT], ()))
            for cells in [[]] if fields is None else converter.convert_record(line_number, fields):
                yield document, Row(line_number, cells + [""] * (width - len(cells)))

    return SegmentTable(
        name,
        f"JSON {describe_columns(keys, len(header))}",
        [SOURCE, *[TARGET] * converter.reference_count],
        insert_document_breaks(generate_rows()),
        converter.skipped_counts,
    )
