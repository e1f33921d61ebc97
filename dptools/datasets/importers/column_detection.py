"""Detection of a table's header and of its source, target and document id columns."""

import locale
import re
from collections.abc import Mapping, Sequence
from itertools import filterfalse

from dptools.datasets.column_resolution import MissingColumnError, format_cells, resolve_column
from dptools.datasets.importers.config import DOCUMENT
from dptools.datasets.importers.language_detection import (
    ENCODING_HINT,
    describe_other_language,
    detect_language,
)
from dptools.errors import UserError
from dptools.text.languages import SOURCE, TARGET, get_source_script_pattern, load_language_config
from dptools.text.script import compute_comparison_key

_HEADER_ALIASES = {
    SOURCE: ("source", "src", "source_text", "input"),
    TARGET: ("target", "tgt", "trg", "target_text", "translation", "output", "ref", "reference"),
    DOCUMENT: ("doc", "docid", "doc_id", "document_id", "episode", "talk_id", "dialogue_id"),
}
# A header with one of these words names system output or metadata.
_EXCLUDED_HEADER = re.compile(
    r"(?:^|_)(?:hyp|hypothesis|mt|machine|sys|system|pred|prediction|id|uuid|url|label|speaker)"
    r"s?\d*(?:_|$)"
)
_IDENTIFIER = re.compile(r"[^\s\d]*\d\S*")
# The ratio of distinct values is not meaningful for fewer cells.
_MIN_SAMPLE_CELLS = 10
# A header cell in the source script is shorter than this.
_HEADER_LENGTH_LIMIT = 10
_MAX_HEADER_WORDS = 4
_SENTENCE_TERMINATORS = (".", "!", "?")


def _normalize_header(cell: str) -> str:
    """Return the lowercase words of `cell`, or of the last part of a dotted key, joined by _."""
    return "_".join(re.findall(r"[^\W_]+", re.split(r"\.(?=\w)", cell.casefold())[-1]))


def _names_language(cell: str, language: str) -> bool:
    return _normalize_header(cell) in load_language_config(language)["names"]


def _mentions_language(cell: str, language: str) -> bool:
    """Return whether a word of `cell` names `language`, as in "English (US)" and "text_en"."""
    words = _normalize_header(cell).split("_")
    names = load_language_config(language)["names"]
    return len(words) <= _MAX_HEADER_WORDS and any(word in names for word in words)


def _matches_role(cell: str, role: str) -> bool:
    return _normalize_header(cell) in (role, *_HEADER_ALIASES[role])


def _is_free_text(cells: Sequence[str]) -> bool:
    """Return False for ids and attributions, which all have digits, and for categorical values."""
    values = list(filter(None, cells))
    if all(any(map(str.isdigit, cell)) for cell in values):
        return False
    return len(values) < _MIN_SAMPLE_CELLS or 3 * len(set(values)) > len(values)


def _is_metadata(cells: Sequence[str], source_cells: Sequence[str]) -> bool:
    """Return whether `cells` are ids or labels, given that they should translate `source_cells`."""
    values = list(filter(None, cells))
    if not _is_free_text(source_cells) or len(values) < 2:
        return False
    is_categorical = len(values) >= _MIN_SAMPLE_CELLS and 3 * len(set(values)) <= len(values)
    return all(map(_IDENTIFIER.fullmatch, values)) or (
        is_categorical and 3 * len(set(values)) <= len(set(source_cells))
    )


def _is_excluded_header(cell: str, language: str) -> bool:
    """Return whether the header `cell` names system output, metadata or another language."""
    name = _normalize_header(cell)
    is_locale = len(name) > 1 and name in locale.locale_alias
    return bool(_EXCLUDED_HEADER.search(name)) or (
        is_locale and language == TARGET and not _mentions_language(cell, language)
    )


def _build_column_error(
    name: str, language: str, first_row: Sequence[str], columns: Sequence[Sequence[str]]
) -> MissingColumnError:
    other_languages = "".join(
        f" Column {number} is in {other_language}."
        for number, cells in enumerate(columns, 1)
        if (other_language := describe_other_language(cells))
    )
    return MissingColumnError(
        f"{name} has no column in {language}.{other_languages} {_format_hint(first_row)}"
        + (f" {ENCODING_HINT}" if language == SOURCE else "")
    )


def _format_hint(first_row: Sequence[str]) -> str:
    return (
        f"Its first row is: {format_cells(first_row)}. Select columns by header or number, as in "
        f"--columns '{SOURCE}=2 {TARGET}=1'."
    )


def _select_column(
    language: str, candidates: list[int], header: Sequence[str], columns: Sequence[Sequence[str]]
) -> int | None:
    """Return the one index in `candidates` that headers, or else content, single out."""
    for matches in (
        candidates,
        [i for i in candidates if _names_language(header[i], language)],
        [i for i in candidates if _mentions_language(header[i], language)],
        [i for i in candidates if _matches_role(header[i], language)],
        [i for i in candidates if _is_free_text(columns[i])],
    ):
        if len(matches) == 1:
            return matches[0]
    return None


def _detect_column_languages(
    header: Sequence[str], columns: Sequence[Sequence[str]]
) -> list[str | None]:
    """Return the language of each column. Where the content is inconclusive, a header decides."""
    languages = [
        detect_language(cells)
        or (
            TARGET if _names_language(name, TARGET) and not describe_other_language(cells) else None
        )
        for name, cells in zip(header, columns, strict=True)
    ]
    if SOURCE in languages and TARGET in languages:
        return languages
    # Two columns are both mixed if they are swapped in many rows, which the writer swaps back.
    pattern, source_counts = get_source_script_pattern(), {}
    for index, cells in enumerate(columns):
        sources = list(filter(pattern.search, cells))
        others = list(filterfalse(pattern.search, cells))
        if (detect_language(sources), detect_language(others)) == (SOURCE, TARGET):
            source_counts[index] = len(sources)
    if len(source_counts) == 2:
        source_index, target_index = sorted(source_counts, key=lambda i: -source_counts[i])
        languages[source_index], languages[target_index] = SOURCE, TARGET
    return languages


def detect_columns(
    name: str, sample: Sequence[list[str]], column_overrides: Mapping[str, str]
) -> dict[str, int]:
    """Return the column index of both languages and of each role in `column_overrides`.

    `column_overrides` maps a role to a header name or a 1-based number. `sample` consists of
    non-empty rows, the first of which may be a header.
    """
    first_row, columns = sample[0], list(zip(*(sample[1:] or sample), strict=True))
    indices = {
        role: resolve_column(selector, first_row, role=role, table_name=name)
        for role, selector in column_overrides.items()
    }
    languages = _detect_column_languages(first_row, columns)
    source_indices = [index for index, language in enumerate(languages) if language == SOURCE]
    # A data row's "No" or "System" must not exclude a column.
    has_header = any(
        not get_source_script_pattern().search(first_row[index])
        or _names_language(first_row[index], SOURCE)
        for index in source_indices
    )

    def is_candidate(index: int, language: str) -> bool:
        if languages[index] != language or index == indices.get(DOCUMENT):
            return False
        if has_header and _is_excluded_header(first_row[index], language):
            return False
        is_named = _mentions_language(first_row[index], language) or _matches_role(
            first_row[index], language
        )
        return (
            language == SOURCE
            or is_named
            or not source_indices
            or not all(_is_metadata(columns[index], columns[i]) for i in source_indices)
        )

    candidates = {
        language: [index for index in range(len(columns)) if is_candidate(index, language)]
        for language in (SOURCE, TARGET)
        if language not in indices
    }
    for language in candidates:
        if not candidates[language]:
            raise _build_column_error(name, language, first_row, columns)
    for language in candidates:
        if (index := _select_column(language, candidates[language], first_row, columns)) is None:
            raise UserError(
                f"{name} has several candidate columns in {language}. {_format_hint(first_row)}"
            )
        indices[language] = index
    if indices[SOURCE] == indices[TARGET]:
        raise UserError(
            f"{name}: column {indices[SOURCE] + 1} cannot be both {SOURCE} and {TARGET}."
        )
    return indices


def find_document_column(header: Sequence[str]) -> int | None:
    """Return the index of the first column whose name denotes a document id."""
    return next((index for index, cell in enumerate(header) if _matches_role(cell, DOCUMENT)), None)


def is_header(source: str, target: str) -> bool:
    """Return whether the first row's `source` and `target` cells are column names."""
    pattern = get_source_script_pattern()
    if pattern.search(target):
        return len(target) < _HEADER_LENGTH_LIMIT and (
            not pattern.search(source) or len(source) < _HEADER_LENGTH_LIMIT
        )
    if target.endswith(_SENTENCE_TERMINATORS):
        return False
    if pattern.search(source):
        # A translation mentions a language only if its source does.
        is_unmatched = (
            _mentions_language(target, TARGET)
            and not any(name in source for name in load_language_config(TARGET)["names"])
        ) or (_names_language(source, SOURCE) and not _mentions_language(target, SOURCE))
        names_target = _matches_role(target, TARGET) or _names_language(
            target.partition("(")[0], TARGET
        )
        return (names_target or is_unmatched) and len(source) < _HEADER_LENGTH_LIMIT
    # A pair without the source script, such as a name or a number, is the same on both sides.
    keys = {compute_comparison_key(cell).casefold() for cell in (source, target)}
    return len(keys) == 2 and any(map(str.isalpha, source))


def describe_columns(labels: Mapping[str, str], column_count: int) -> str:
    """Describe the column of each role in `labels`, for the import summary."""
    used = ", ".join(f"{role} in {label}" for role, label in labels.items())
    unused_count = column_count - len(labels)
    return f"({used}{f'; {unused_count} more unused' if unused_count > 0 else ''})"
