"""Word alignments in Pharaoh format.

In memory they are a Ragged whose int32 values have shape (links, 2): source and target index.
"""

import re
from typing import BinaryIO

import numpy as np

from dptools.arrays.ragged import Ragged, partition_by_cost
from dptools.arrays.types import Int64Array, UInt8Array
from dptools.errors import UserError
from dptools.formats.lines import InputPath, get_display_name, require_equal_lengths
from dptools.formats.serialization import MINUS, NEWLINE, SPACE, put_byte, put_integer
from dptools.formats.tokens import TokenizedCorpus
from dptools.runtime.jit import kernel

_LINK = re.compile(r"([0-9]{1,6})-([0-9]{1,6})")
_MAX_LINK_BYTES, _BLOCK_LINKS = len("999999-999999 "), 1 << 20


def read_links(source: InputPath) -> Ragged:
    """Read a Pharaoh file, with one row per line."""
    # There are few distinct links, so read them as tokens and parse only the vocabulary.
    corpus = TokenizedCorpus.read(source)
    pairs = np.empty((len(corpus.words), 2), np.int32)
    for word_id, word in enumerate(corpus.words):
        if not (match := _LINK.fullmatch(word)):
            line_number = corpus.lines.row_ids[np.argmax(corpus.lines.values == word_id)] + 1
            raise UserError(
                f"{get_display_name(source)}, line {line_number}: "
                f"{word[:40]!r} is not a link such as 0-1."
            )
        pairs[word_id] = int(match[1]), int(match[2])
    return corpus.lines.map_values(pairs)


@kernel
def _find_out_of_range_link(
    links: Ragged, source_offsets: Int64Array, target_offsets: Int64Array
) -> tuple[int, int]:
    """Return the row and flat index of the first out-of-range link, or (-1, -1)."""
    for row in range(len(links.offsets) - 1):
        source_length, target_length = (
            source_offsets[row + 1] - source_offsets[row],
            target_offsets[row + 1] - target_offsets[row],
        )
        for link in range(links.offsets[row], links.offsets[row + 1]):
            if links.values[link, 0] >= source_length or links.values[link, 1] >= target_length:
                return row, link
    return -1, -1


def read_corpus_links(path: InputPath, source: TokenizedCorpus, target: TokenizedCorpus) -> Ragged:
    """Read a Pharaoh file, and validate its line count and indices against the corpus."""
    links = read_links(path)
    require_equal_lengths([(path, links.row_count), ("the corpus", len(source))])
    row, link = _find_out_of_range_link(links, source.lines.offsets, target.lines.offsets)
    if row >= 0:
        (source_index, target_index), lengths = (
            links.values[link],
            [len(corpus.lines.get_row(row)) for corpus in (source, target)],
        )
        raise UserError(
            f"{get_display_name(path)}, line {row + 1}: link {source_index}-{target_index} "
            f"is out of range for a pair of {lengths[0]} and {lengths[1]} tokens. "
            "Links must be 0-based "
            "source-target indices into the prepared tokens."
        )
    return links


@kernel
def _serialize_links(links: Ragged) -> UInt8Array:
    buffer, offset = (
        np.empty(_MAX_LINK_BYTES * len(links.values) + len(links.offsets), np.uint8),
        np.int64(0),
    )
    for row in range(len(links.offsets) - 1):
        for link in range(links.offsets[row], links.offsets[row + 1]):
            offset = put_byte(buffer, offset, SPACE) if link > links.offsets[row] else offset
            offset = put_byte(
                buffer, put_integer(buffer, offset, np.int64(links.values[link, 0])), MINUS
            )
            offset = put_integer(buffer, offset, np.int64(links.values[link, 1]))
        offset = put_byte(buffer, offset, NEWLINE)
    return buffer[:offset]


def write_links(links: Ragged, stream: BinaryIO) -> None:
    """Write `links` in Pharaoh format, with one line per row."""
    for rows in partition_by_cost(links.lengths + 1, _BLOCK_LINKS):
        stream.write(_serialize_links(links.slice_rows(*rows)).data)
