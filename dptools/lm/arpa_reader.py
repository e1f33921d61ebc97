"""A parser for ARPA files from any toolkit."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dptools.arrays.hashing import KeyIndex, find_first_occurrences, hash_phrases
from dptools.arrays.ragged import Ragged
from dptools.arrays.types import Float32Array, Int32Array, UInt64Array
from dptools.formats.lines import encode_lines, read_derived_batches
from dptools.formats.number_parsing import parse_floats
from dptools.formats.tokens import Vocabulary, split_tokens
from dptools.lm.config import MAX_ORDER, MIN_ORDER
from dptools.lm.estimate import BOS_ID, EOS_ID, SPECIAL_WORDS, UNK_ID, NgramModel, NgramTable

_COUNT_PATTERN = re.compile(r"ngram +([0-9]+) *= *([0-9]+)")
_HEADING_PATTERN = re.compile(r"\\([0-9]+)-grams:")
# KenLM reads this token as <unk>. The literal comes first, which makes the search fast.
_UPPERCASE_UNK_PATTERN = re.compile(rb"<UNK>(?<=\s<UNK>)(?=\s)")
# The log10 probability that KenLM assigns to <unk> in a model without it. It also replaces -inf.
_LOG_ZERO = -100.0


class _ArpaEntries(NamedTuple):
    """The entries of one n-gram order."""

    word_ids: Int32Array  # (n-grams, order)
    log_probabilities: Float32Array  # (n-grams,)
    log_backoffs: Float32Array  # (n-grams,)


def _parse_entries(
    lines: list[str], start_line: int, order: int, vocabulary: Vocabulary
) -> _ArpaEntries:
    """Parse lines of one section, adding unigrams to `vocabulary`. Blank lines are skipped."""
    text = _UPPERCASE_UNK_PATTERN.sub(SPECIAL_WORDS[UNK_ID].encode(), encode_lines(lines))
    data = np.frombuffer(text, np.uint8)
    spans, hashes, offsets = split_tokens(data)
    rows = np.flatnonzero(np.diff(offsets))
    starts, extra_fields = offsets[rows], np.diff(offsets)[rows] - order - 1
    log_probs, backoffs = parse_floats(data, spans[starts]), np.zeros(len(rows))
    log_probs[hashes[starts] == Vocabulary(["-inf"]).hashes[0]] = _LOG_ZERO
    backoffs[extra_fields == 1] = parse_floats(data, spans[starts[extra_fields == 1] + order + 1])
    invalid = (extra_fields < 0) | (extra_fields > 1) | ~(log_probs <= 0) | ~np.isfinite(backoffs)
    if not invalid.any():
        indices, known_count = (starts[:, None] + np.arange(1, order + 1)).ravel(), len(vocabulary)
        word_ids = vocabulary.add_tokens(text, spans[indices], hashes[indices]).reshape(-1, order)
        invalid = (word_ids >= known_count).any(axis=1) & (order > 1)
    if invalid.any():
        raise ValueError(
            f"line {start_line + rows[invalid.argmax()]} is invalid: expected a log probability, "
            f"a {order}-gram of vocabulary words and an optional backoff"
        )
    return _ArpaEntries(word_ids, log_probs.astype(np.float32), backoffs.astype(np.float32))


def _iterate_sections(path: Path) -> Iterator[tuple[str, int, list[str]]]:
    """Yield (section heading, first line number, lines). A long section spans several items."""
    heading, line_count = "", 0
    for lines in read_derived_batches(path):
        start = 0
        for row in [row for row, line in enumerate(lines) if line.startswith("\\")]:
            yield heading, line_count + start + 1, lines[start:row]
            heading, start = lines[row].strip(), row + 1
        yield heading, line_count + start + 1, lines[start:]
        line_count += len(lines)


def _read_entries(path: Path, vocabulary: Vocabulary) -> list[_ArpaEntries]:
    """Return the entries of each order, validated against the counts in the header."""
    declared_counts: dict[int, int] = {}
    blocks, heading = defaultdict(list), ""
    for heading, start_line, lines in _iterate_sections(path):
        if heading == "\\data\\":
            declared_counts |= {
                int(order): int(count) for order, count in _COUNT_PATTERN.findall("\n".join(lines))
            }
        elif (match := _HEADING_PATTERN.fullmatch(heading)) and int(match[1]) in declared_counts:
            blocks[int(match[1])].append(
                _parse_entries(lines, start_line, int(match[1]), vocabulary)
            )
    if heading != "\\end\\" or list(declared_counts) != list(range(1, len(declared_counts) + 1)):
        raise ValueError("the \\data\\ header or the \\end\\ marker is missing or invalid")
    if not MIN_ORDER <= len(declared_counts) <= MAX_ORDER:
        raise ValueError(f"order {len(declared_counts)} is outside [{MIN_ORDER}, {MAX_ORDER}]")
    for order, count in declared_counts.items():
        if not blocks[order] or count != sum(len(block.word_ids) for block in blocks[order]):
            raise ValueError(
                f"the {order}-gram section does not have the {count:,} entries "
                "that the header declares"
            )
    return [
        _ArpaEntries(*map(np.concatenate, zip(*blocks.pop(order), strict=True)))
        for order in declared_counts
    ]


def read_arpa(path: Path) -> NgramModel:
    """Parse an ARPA file. Raise ValueError if it is malformed.

    A pruned n-gram that is a prefix or suffix of a longer one is restored with a NaN probability.
    """
    vocabulary = Vocabulary(SPECIAL_WORDS)
    sections, word_hashes = _read_entries(path, vocabulary), vocabulary.hashes
    if not np.isin([BOS_ID, EOS_ID], sections[0].word_ids).all():
        raise ValueError("the unigram <s> or </s> is missing")

    def hash_ngrams(word_ids: Int32Array) -> UInt64Array:
        rows = Ragged(word_ids.ravel(), np.arange(len(word_ids) + 1) * word_ids.shape[1])
        return hash_phrases(word_hashes, rows)

    def reindex_entries(
        entries: _ArpaEntries, ngram_ids: Int32Array, word_ids: Int32Array
    ) -> _ArpaEntries:
        log_probs = np.full(len(word_ids), np.nan, np.float32)
        backoffs = np.zeros(len(word_ids), np.float32)
        log_probs[ngram_ids], backoffs[ngram_ids] = entries[1:]
        return _ArpaEntries(word_ids, log_probs, backoffs)

    tables, higher = [], sections.pop()
    while sections:
        entries, affixes = sections.pop(), (higher.word_ids[:, :-1], higher.word_ids[:, 1:])
        # A unigram's id equals its word id.
        known = (
            entries.word_ids if sections else np.arange(len(vocabulary), dtype=np.int32)[:, None]
        )
        ngram_index, unique_ngrams, ngram_ids = KeyIndex(len(known)), [], []
        for word_ids in (known, entries.word_ids, *affixes):
            previous_size = len(ngram_index)
            ngram_ids.append(ngram_index.add(hash_ngrams(word_ids)))
            unique_ngrams.append(word_ids[find_first_occurrences(ngram_ids[-1], previous_size)])
        tables.append(
            NgramTable(ngram_ids[2], higher.word_ids[:, -1].copy(), ngram_ids[3], *higher[1:])
        )
        higher = reindex_entries(entries, ngram_ids[1], np.concatenate(unique_ngrams))
    higher.log_probabilities[UNK_ID] = np.nan_to_num(
        higher.log_probabilities[UNK_ID], nan=_LOG_ZERO
    )
    zeros = np.zeros(len(vocabulary), np.int32)
    tables.append(NgramTable(zeros, higher.word_ids[:, 0], zeros, *higher[1:]))
    return NgramModel(vocabulary.words, tables[::-1])
