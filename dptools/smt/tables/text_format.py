"""Serialization and parsing of the text format of Moses's phrase and reordering tables.

Each `_put_*` kernel writes to a byte buffer at `offset`, and returns the offset after its output.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dptools.arrays.hashing import hash_phrases
from dptools.arrays.ragged import Ragged, compute_offsets, concatenate_ranges
from dptools.arrays.types import Float64Array, Int32Array, UInt8Array, UInt64Array
from dptools.errors import UserError
from dptools.formats.lines import encode_lines, read_derived_batches
from dptools.formats.number_parsing import parse_floats
from dptools.formats.serialization import (
    BAR,
    MAX_FLOAT_BYTES,
    MINUS,
    NEWLINE,
    SPACE,
    count_word_bytes,
    put_byte,
    put_bytes,
    put_float,
    put_integer,
    put_words,
)
from dptools.formats.tokens import Vocabulary, split_tokens
from dptools.runtime.jit import inline_kernel, kernel
from dptools.smt.config import MAX_PHRASE_LENGTH
from dptools.smt.tables.extract import (
    LENGTH_BITS,
    LINKS,
    SOURCE_SPAN,
    TARGET_SPAN,
    get_span_words,
    prefetch_words,
    unpack_span,
)
from dptools.smt.tables.score import ScoredPairs

_SIGNIFICANT_DIGITS = 6
# A line's size without its words: scores and counts, separators, and a link for every word pair.
_MAX_LINE_OVERHEAD_BYTES = (
    7 * (MAX_FLOAT_BYTES + 8) + 6 * len(" |||") + len(" 0-0") * MAX_PHRASE_LENGTH**2
)


@inline_kernel
def _put_separator(buffer: UInt8Array, offset: int) -> int:
    buffer[offset] = SPACE
    buffer[offset + 1] = buffer[offset + 2] = buffer[offset + 3] = BAR
    return offset + 4


@inline_kernel
def _put_scores(buffer: UInt8Array, offset: int, scores: Float64Array) -> int:
    for score in scores:
        offset = put_float(buffer, put_byte(buffer, offset, SPACE), score, _SIGNIFICANT_DIGITS)
    return offset


@inline_kernel
def _put_phrase(
    buffer: UInt8Array, offset: int, words: Int32Array, span: np.uint64, encoded_words: Ragged
) -> int:
    start, end = unpack_span(span)
    return _put_separator(buffer, put_words(buffer, offset, words[start:end], encoded_words))


@inline_kernel
def _write_lines(
    pairs: ScoredPairs,
    source: Int32Array,
    target: Int32Array,
    source_words: Ragged,
    target_words: Ragged,
    buffer: UInt8Array,
    reordering_buffer: UInt8Array,
) -> tuple[int, int]:
    """Write the phrase table to `buffer` and the reordering table. Return both byte counts."""
    offset = reordering_offset = np.int64(0)
    for pair in range(len(pairs.records)):
        prefetch_words(pairs.records, pair, source, target)
        record, line_start = pairs.records[pair], offset
        offset = _put_phrase(buffer, offset, source, record[SOURCE_SPAN], source_words)
        offset = put_byte(buffer, offset, SPACE)
        offset = _put_phrase(buffer, offset, target, record[TARGET_SPAN], target_words)
        reordering_offset = put_bytes(
            reordering_buffer, reordering_offset, buffer, line_start, offset
        )
        reordering_offset = _put_scores(
            reordering_buffer, reordering_offset, pairs.orientations[pair]
        )
        reordering_offset = put_byte(reordering_buffer, reordering_offset, NEWLINE)
        offset = _put_separator(buffer, _put_scores(buffer, offset, pairs.scores[pair]))
        links, bit = record[LINKS], 0
        while links:
            if links & np.uint64(1):
                offset = put_integer(
                    buffer, put_byte(buffer, offset, SPACE), bit % MAX_PHRASE_LENGTH
                )
                offset = put_integer(
                    buffer, put_byte(buffer, offset, MINUS), bit // MAX_PHRASE_LENGTH
                )
            links, bit = links >> np.uint64(1), bit + 1
        offset = _put_separator(buffer, offset)
        for count in pairs.counts[pair]:
            offset = put_integer(buffer, put_byte(buffer, offset, SPACE), count)
        offset = put_byte(buffer, _put_separator(buffer, _put_separator(buffer, offset)), NEWLINE)
    return int(offset), int(reordering_offset)


@kernel
def serialize_tables(
    pairs: ScoredPairs,
    source: Int32Array,
    target: Int32Array,
    source_words: Ragged,
    target_words: Ragged,
) -> tuple[UInt8Array, UInt8Array]:
    """Return the phrase table lines and the reordering table lines of `pairs`, in UTF-8.

    `source` and `target` are the corpus's word ids; `source_words` and `target_words` are the
    encoded vocabularies.
    """
    capacity = len(pairs.records) * _MAX_LINE_OVERHEAD_BYTES
    for pair in range(len(pairs.records)):
        prefetch_words(pairs.records, pair, source, target)
        capacity += count_word_bytes(
            get_span_words(source, pairs.records[pair, SOURCE_SPAN]), source_words
        )
        capacity += count_word_bytes(
            get_span_words(target, pairs.records[pair, TARGET_SPAN]), target_words
        )
    buffers = np.empty(capacity, np.uint8), np.empty(capacity, np.uint8)
    sizes = _write_lines(pairs, source, target, source_words, target_words, *buffers)
    return buffers[0][: sizes[0]], buffers[1][: sizes[1]]


class ParsedLines(NamedTuple):
    """A batch of table entries."""

    source_hashes: UInt64Array  # (line_count,)
    max_source_length: int
    targets: Ragged  # int32 word ids
    scores: Float64Array  # (line_count, score_count), not logarithms


def parse_table(path: Path, score_count: int, vocabulary: Vocabulary) -> Iterator[ParsedLines]:
    """Yield a table's entries in batches, adding their target words to `vocabulary`."""
    separator_hash = Vocabulary(["|||"]).hashes[0]
    line_count = 0
    for lines in read_derived_batches(path):
        text = encode_lines(lines)
        data = np.frombuffer(text, np.uint8)
        spans, hashes, offsets = split_tokens(data)
        separators = np.append(np.flatnonzero(hashes == separator_hash), [len(hashes)] * 3)
        first_separators = np.searchsorted(separators, offsets[:-1])
        ends = [np.minimum(separators[first_separators + field], offsets[1:]) for field in range(3)]
        lengths = ends[0] - offsets[:-1], ends[1] - ends[0] - 1, ends[2] - ends[1] - 1
        is_invalid = (
            (lengths[0] < 1) | (lengths[1] >= 1 << LENGTH_BITS) | (lengths[2] != score_count)
        )
        if not is_invalid.any():
            scores = parse_floats(data, spans[concatenate_ranges(ends[1] + 1, lengths[2])]).reshape(
                -1, score_count
            )
            is_invalid = ~(np.isfinite(scores) & (scores >= 0)).all(axis=1)
        if is_invalid.any():
            raise UserError(
                f"{path}, line {line_count + is_invalid.argmax() + 1}: expected "
                f"`source ||| target ||| scores`, with {score_count} finite, non-negative scores."
            )
        source_tokens = Ragged(
            concatenate_ranges(offsets[:-1], lengths[0]).astype(np.int32),
            compute_offsets(lengths[0]),
        )
        target_tokens = concatenate_ranges(ends[0] + 1, lengths[1])
        word_ids = vocabulary.add_tokens(text, spans[target_tokens], hashes[target_tokens])
        targets = Ragged(word_ids, compute_offsets(lengths[1]))
        yield ParsedLines(
            hash_phrases(hashes, source_tokens), int(lengths[0].max()), targets, scores
        )
        line_count += len(lines)
