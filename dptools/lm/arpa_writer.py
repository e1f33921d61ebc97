"""Serialization of an n-gram model in ARPA format."""

from functools import partial
from typing import BinaryIO

import numpy as np

from dptools.arrays.ragged import Ragged
from dptools.arrays.types import Float32Array, Int32Array, UInt8Array
from dptools.formats.serialization import (
    MAX_FLOAT_BYTES,
    NEWLINE,
    TAB,
    count_word_bytes,
    put_byte,
    put_float,
    put_words,
)
from dptools.formats.tokens import encode_words
from dptools.lm.estimate import NgramModel
from dptools.runtime.jit import kernel
from dptools.runtime.progress import track_progress
from dptools.runtime.threads import map_in_threads

_BLOCK_NGRAMS = 1 << 16
_FLOAT_DIGITS = 7


@kernel
def _format_ngrams(
    ngrams: Int32Array, log_probs: Float32Array, backoffs: Float32Array, word_bytes: Ragged
) -> UInt8Array:
    """Return the ARPA lines of `ngrams`, (n-grams, order). Empty `backoffs` omits that field."""
    out = np.empty(
        count_word_bytes(ngrams.ravel(), word_bytes) + len(ngrams) * 3 * MAX_FLOAT_BYTES, np.uint8
    )
    offset = np.int64(0)
    for row in range(len(ngrams)):
        offset = put_byte(
            out, put_float(out, offset, np.float64(log_probs[row]), _FLOAT_DIGITS), TAB
        )
        offset = put_words(out, offset, ngrams[row], word_bytes)
        if len(backoffs):
            offset = put_float(
                out, put_byte(out, offset, TAB), np.float64(backoffs[row]), _FLOAT_DIGITS
            )
        offset = put_byte(out, offset, NEWLINE)
    return out[:offset]


def _format_block(model: NgramModel, word_bytes: Ragged, order: int, start: int) -> UInt8Array:
    table = model.tables[order - 1]
    end = min(start + _BLOCK_NGRAMS, len(table.word_ids))
    backoffs = table.log_backoffs[start : end if order < len(model.tables) else start]
    ngrams = model.expand_ngrams(order, start, end)
    return _format_ngrams(ngrams, table.log_probabilities[start:end], backoffs, word_bytes)


def write_arpa(model: NgramModel, stream: BinaryIO) -> None:
    """Write `model` to `stream` in ARPA format."""
    word_bytes = encode_words(model.words)
    sizes = {order: len(table.word_ids) for order, table in enumerate(model.tables, 1)}
    header = "".join(f"ngram {order}={size}\n" for order, size in sizes.items())
    stream.write(f"\\data\\\n{header}".encode())
    for order, size in track_progress(sizes.items(), "writing ARPA", len(sizes)):
        stream.write(f"\n\\{order}-grams:\n".encode())
        format_block = partial(_format_block, model, word_bytes, order)
        for block in map_in_threads(format_block, range(0, size, _BLOCK_NGRAMS)):
            stream.write(block.data)
    stream.write(b"\n\\end\\\n")
