"""Compiled float parsing, for files on which float() would be too slow."""

import numpy as np

from dptools.arrays.types import Float64Array, IntArray, UInt8Array
from dptools.formats.serialization import EXPONENT, MINUS, POINT, ZERO
from dptools.runtime.jit import kernel

_PLUS = ord("+")
_LOWERCASE_BIT = 32


@kernel
def _parse_float(data: UInt8Array, offset: int, end: int) -> float:
    """Parse data[offset:end] as a decimal float, or return NaN."""
    sign = -1.0 if data[offset] == MINUS else 1.0
    offset += data[offset] == MINUS or data[offset] == _PLUS
    value, digit_count, exponent, in_fraction = 0.0, 0, 0, False
    while offset < end and data[offset] | _LOWERCASE_BIT != EXPONENT:
        if data[offset] == POINT and not in_fraction:
            in_fraction = True
        elif ZERO <= data[offset] <= ZERO + 9:
            value = 10 * value + (data[offset] - ZERO)
            digit_count += 1
            exponent -= in_fraction
        else:
            return np.nan
        offset += 1
    if offset < end:
        is_negative = offset + 1 < end and data[offset + 1] == MINUS
        offset += 2 if is_negative or (offset + 1 < end and data[offset + 1] == _PLUS) else 1
        if not 0 < end - offset <= 3:
            return np.nan
        explicit_exponent = 0
        for index in range(offset, end):
            if not ZERO <= data[index] <= ZERO + 9:
                return np.nan
            explicit_exponent = 10 * explicit_exponent + (data[index] - ZERO)
        exponent += -explicit_exponent if is_negative else explicit_exponent
    return sign * value * 10.0**exponent if digit_count else np.nan


@kernel
def parse_floats(data: UInt8Array, spans: IntArray) -> Float64Array:
    """Parse each byte range in `spans`, of shape (n, 2). Return shape (n,), with NaN if invalid."""
    values = np.empty(len(spans))
    for index in range(len(spans)):
        values[index] = _parse_float(data, np.int64(spans[index, 0]), np.int64(spans[index, 1]))
    return values
