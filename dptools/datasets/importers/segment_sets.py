"""Conversion of the sources and references of SGML and XML test sets to a table."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from dptools.datasets.importers.language_detection import rank_language_tag, require_language
from dptools.datasets.importers.segment_table import SegmentTable, insert_document_breaks
from dptools.errors import UserError
from dptools.formats.csv_tables import Row
from dptools.formats.markup import Segment, SegmentType, decode_content, parse_sgml_segments
from dptools.text.languages import SOURCE, TARGET

# Segments by (document id, segment id).
type _Segments = dict[tuple[str, str], Segment]


@dataclass
class SegmentSet:
    """The source or one translation of a test set."""

    name: str
    language: str
    segments: _Segments
    # The first set of a file has the counts of the whole file.
    skipped_counts: Counter[str] = field(default_factory=Counter)


def _group_segments(text: str, name: str, skipped_counts: Counter[str]) -> list[_Segments]:
    """Return the segments of each source and reference, and count the other segments."""
    versions: dict[str, _Segments] = defaultdict(dict)
    for segment in parse_sgml_segments(text, name):
        tag = segment.language_tag
        if segment.type != SegmentType.TEXT:
            skipped_counts[f"segments of {segment.type}"] += 1
        elif tag and all(rank_language_tag(tag, side) is None for side in (SOURCE, TARGET)):
            skipped_counts[f"segments in {tag}"] += 1
        else:
            segments = versions[segment.version]
            key = segment.document, segment.segment_id or str(len(segments))
            if key in segments:
                raise UserError(
                    f"{name}, line {segment.line_number}: duplicate segment {key[1]} in "
                    f"document {key[0]}."
                )
            segments[key] = segment._replace(text=decode_content(segment.text))
    return list(versions.values())


def _resolve_language(segments: _Segments, name: str) -> str:
    """Return the language that the lang attribute declares, or else the detected one."""
    if tag := next(iter(segments.values())).language_tag:
        return TARGET if rank_language_tag(tag, SOURCE) is None else SOURCE
    return require_language([segment.text for segment in segments.values()], name)


def parse_segment_sets(lines: Iterable[str], name: str) -> Sequence[SegmentSet | SegmentTable]:
    """Return one table if the file has both languages, or else its sets, to pair with others."""
    skipped_counts: Counter[str] = Counter()
    sets = [
        SegmentSet(name, _resolve_language(segments, name), segments)
        for segments in _group_segments("\n".join(lines), name, skipped_counts)
    ]
    if not sets:
        content = f"only {' and '.join(skipped_counts)}" if skipped_counts else "no <seg> element"
        raise UserError(
            f"{name} contains {content}. Expected a source or a reference in {SOURCE} or {TARGET}."
        )
    sources = [segment_set for segment_set in sets if segment_set.language == SOURCE]
    targets = [segment_set for segment_set in sets if segment_set.language == TARGET]
    (sources or targets)[0].skipped_counts = skipped_counts
    if not sources or not targets:
        return sets
    # A set that was translated into the source language can have several such translations.
    for other_source in sources[1:]:
        for key, segment in other_source.segments.items():
            if sources[0].segments.setdefault(key, segment) is not segment:
                skipped_counts[f"segments of further {SOURCE} translations"] += 1
    return [join_segment_sets([sources[0], *targets])]


def _check_shared_documents(left: SegmentSet, right: SegmentSet, allow_missing: bool) -> None:
    """Require each segment of `left` in `right`. `allow_missing` exempts whole documents."""
    documents = {document for document, _ in right.segments}
    for key, segment in left.segments.items():
        if key not in right.segments and (key[0] in documents or not allow_missing):
            raise UserError(
                f"{left.name}, line {segment.line_number}: segment {key[1]} of "
                f"document {key[0]} is missing from {right.name}."
            )


def join_segment_sets(segment_sets: Sequence[SegmentSet]) -> SegmentTable:
    """Join on (document id, segment id), in the order of the first set, which is the source.

    A reference may omit whole documents. Each row lists its available references first.
    """
    source, *references = segment_sets
    skipped_counts = sum((one.skipped_counts for one in segment_sets), Counter[str]())
    for reference in references:
        is_same_file = reference.name == source.name
        shares_documents = not source.segments.keys().isdisjoint(reference.segments)
        _check_shared_documents(source, reference, is_same_file or shares_documents)
        _check_shared_documents(reference, source, is_same_file)
        skipped_counts[f"segments of documents without {source.language}"] += len(
            reference.segments.keys() - source.segments.keys()
        )
    translations = {
        key: [one.segments[key].text for one in references if key in one.segments]
        for key in source.segments
    }
    reference_count = max(bool(references), *map(len, translations.values()))

    def generate_rows() -> Iterator[tuple[str, Row]]:
        for key, segment in source.segments.items():
            cells = [segment.text, *translations[key]]
            if references and not translations[key]:
                skipped_counts["segments of documents without a reference"] += 1
            elif not any(map(str.strip, cells)):
                skipped_counts["empty segments"] += 1
            else:
                padding = [""] * (reference_count + 1 - len(cells))
                yield key[0], Row(segment.line_number, cells + padding)

    rows = list(insert_document_breaks(generate_rows()))
    return SegmentTable(
        " and ".join(dict.fromkeys(one.name for one in segment_sets)),
        "SGML or XML segments",
        [source.language, *[TARGET] * reference_count],
        iter(rows),
        +skipped_counts,
    )
