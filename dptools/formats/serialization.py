"""Compiled serialization of words and numbers, for files on which str.format would be too slow.

Each put_ function writes to `buffer` at `offset`, unchecked, and returns the end offset.
"""

import numpy as np

from dptools.arrays.ragged import Ragged
from dptools.arrays.types import IntArray, UInt8Array
from dptools.runtime.jit import inline_kernel, kernel

# As Python integers, each of these would compile a separate specialization of put_byte.
SPACE, TAB, NEWLINE, MINUS, POINT, ZERO, BAR, EXPONENT = np.frombuffer(b" \t\n-.0|e", np.uint8)
MAX_FLOAT_BYTES = 16
_POWERS_OF_TEN = 10.0 ** np.arange(-60, 61)
# Unsigned operands avoid a sign check in each division and each array access.
_ONE, _TEN = np.uint64(1), np.uint64(10)


@inline_kernel
def put_byte(buffer: UInt8Array, offset: int, byte: int) -> int:
    """Write one byte."""
    buffer[np.uint64(offset)] = byte
    return offset + 1


@inline_kernel
def put_bytes(buffer: UInt8Array, offset: int, data: UInt8Array, start: int, end: int) -> int:
    """Write data[start:end]."""
    for index in range(start, end):
        offset = put_byte(buffer, offset, data[np.uint64(index)])
    return offset


@inline_kernel
def _put_digits(buffer: UInt8Array, start: int, end: int, value: np.uint64) -> np.uint64:
    """Fill buffer[start:end] with the lowest digits of `value`, and return the quotient."""
    index = np.uint64(end)
    for _ in range(end - start):
        index -= _ONE
        buffer[index], value = ZERO + value % _TEN, value // _TEN
    return value


@inline_kernel
def put_integer(buffer: UInt8Array, offset: int, value: int) -> int:
    """Write a non-negative integer in decimal."""
    end, limit = offset + 1, 10
    while value >= limit:
        end, limit = end + 1, 10 * limit
    _put_digits(buffer, offset, end, np.uint64(value))
    return end


@inline_kernel
def put_float(buffer: UInt8Array, offset: int, value: float, significant_digits: int) -> int:
    """Write a value in the range of float32, using at most MAX_FLOAT_BYTES."""
    if value < 0:
        offset, value = put_byte(buffer, offset, MINUS), -value
    if value < 1e-45:
        return put_byte(buffer, offset, ZERO)
    if value == int(value):
        return put_integer(buffer, offset, int(value))
    exponent = 0
    while value < _POWERS_OF_TEN[60 + exponent]:
        exponent -= 1
    while value >= _POWERS_OF_TEN[61 + exponent]:
        exponent += 1
    is_scientific = exponent < -4
    decimals = (
        significant_digits - 1 if is_scientific else max(significant_digits - 1 - exponent, 0)
    )
    scaled = np.uint64(value * _POWERS_OF_TEN[60 + decimals - exponent * is_scientific] + 0.5)
    integer_digits = max(exponent + 1, 1)
    # Rounding may have carried into one more digit.
    point_offset = (
        offset + integer_digits + int(scaled >= _POWERS_OF_TEN[60 + decimals + integer_digits])
    )
    while decimals and not scaled % _TEN:
        scaled, decimals = scaled // _TEN, decimals - 1
    _put_digits(
        buffer,
        offset,
        point_offset,
        _put_digits(buffer, point_offset + 1, point_offset + 1 + decimals, scaled),
    )
    buffer[point_offset], offset = POINT, point_offset + decimals + (decimals > 0)
    if is_scientific:
        offset = put_integer(
            buffer, put_byte(buffer, put_byte(buffer, offset, EXPONENT), MINUS), -exponent
        )
    return offset


@inline_kernel
def put_words(buffer: UInt8Array, offset: int, words: IntArray, encoded_words: Ragged) -> int:
    """Write the words with the ids in `words`, separated by spaces."""
    for index in range(len(words)):
        if index:
            offset = put_byte(buffer, offset, SPACE)
        start, end = encoded_words.offsets[words[index]], encoded_words.offsets[words[index] + 1]
        offset = put_bytes(buffer, offset, encoded_words.values, start, end)
    return offset


@inline_kernel
def count_word_bytes(words: IntArray, encoded_words: Ragged) -> int:
    """Return the number of bytes that put_words writes, plus one for a terminator."""
    size = 0
    for word in words:
        size += encoded_words.offsets[word + 1] - encoded_words.offsets[word] + 1
    return size


@kernel
def serialize_rows(rows: Ragged, encoded_words: Ragged) -> UInt8Array:
    """Return rows of word ids as UTF-8 text with one line per row, with shape (bytes,)."""
    buffer = np.empty(count_word_bytes(rows.values, encoded_words) + len(rows.offsets), np.uint8)
    offset = np.int64(0)
    for row in range(len(rows.offsets) - 1):
        offset = put_words(
            buffer, offset, rows.values[rows.offsets[row] : rows.offsets[row + 1]], encoded_words
        )
        offset = put_byte(buffer, offset, NEWLINE)
    return buffer[:offset]
