"""Zero-copy queries on KenLM's probing format, which probing_writer.py describes."""

import mmap
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from dptools.arrays.hashing import hash_words
from dptools.arrays.types import Int32Array, UInt32Array, UInt64Array
from dptools.formats.tokens import encode_words
from dptools.lm.config import MAX_CONTEXT, MAX_ORDER, MIN_ORDER
from dptools.lm.probing_writer import (
    HASH_FACTORS,
    PARAMETERS_STRUCT,
    PROBING_MODEL_TYPE,
    SANITY_HEADER,
    compute_bucket_count,
)
from dptools.runtime.jit import Kernel, inline_kernel, kernel

# A short entry has one 32-bit value after its key. A long entry has a probability and a backoff.
_KEY_BYTES, _SHORT_ENTRY_BYTES, _LONG_ENTRY_BYTES = 8, 12, 16
_SIGN_BIT = np.uint32(1 << 31)


def _define_load(_: Any, dtype: Any, address: Any) -> Any:
    """Define the intrinsic that loads an unaligned `dtype` value from `address`.

    Kernels take raw addresses, because each array argument costs two atomic operations per call.
    """

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer_type = context.get_data_type(signature.return_type).as_pointer()
        return builder.load(builder.inttoptr(values[1], pointer_type), align=1)

    return dtype.instance_type(dtype, types.int64), generate_code


_load_value: Kernel = intrinsic(_define_load)


@inline_kernel
def _find_entry(table_address: int, bucket_count: int, entry_bytes: int, key: np.uint64) -> int:
    """Return the address of the values of `key`, or 0 if the table does not contain it."""
    bucket = np.int64(key % np.uint64(bucket_count))
    for _ in range(bucket_count):
        stored_key = _load_value(np.uint64, table_address + bucket * entry_bytes)
        if stored_key == key:
            return int(table_address + bucket * entry_bytes + _KEY_BYTES)
        if not stored_key:
            break
        bucket = bucket + 1 if bucket + 1 < bucket_count else np.int64(0)
    return 0


@kernel
def _look_up_hashes(table_address: int, bucket_count: int, hashes: UInt64Array) -> Int32Array:
    """Return the word id of each hash, or 0 if the vocabulary table does not contain it."""
    word_ids = np.zeros(len(hashes), np.int32)
    for index in range(len(hashes)):
        entry = _find_entry(
            table_address, bucket_count, np.int64(_SHORT_ENTRY_BYTES), hashes[index]
        )
        if entry:
            word_ids[index] = _load_value(np.uint32, entry)
    return word_ids


@inline_kernel
def score_probing_word(
    layout: int, states: UInt32Array, in_state: int, word_id: int, out_state: int
) -> float:
    """Implement score_word: find the longest n-gram ending in `word_id`, and add the backoffs.

    `layout` is ProbingModel.address.
    """
    order = _load_value(np.int64, layout)
    context_length = np.int64(states[in_state, 2 * MAX_CONTEXT])
    entry, key = _load_value(np.int64, layout + 8) + 8 * word_id, np.uint64(word_id)
    log_prob, matched_length, length, out_length = np.float32(0), 0, 1, 0
    while True:
        # NaN marks a pruned n-gram that is stored only because a longer one contains it.
        stored_log_prob = _load_value(np.float32, entry)
        if not np.isnan(stored_log_prob):
            log_prob, matched_length = -abs(stored_log_prob), length
        if length == order:
            break
        states[out_state, length - 1] = states[in_state, length - 2] if length > 1 else word_id
        states[out_state, MAX_CONTEXT + length - 1] = _load_value(np.uint32, entry + 4)
        if _load_value(np.uint32, entry + 4) != _SIGN_BIT:
            out_length = length
        if length > context_length or _load_value(np.uint32, entry) & _SIGN_BIT:
            break
        context_word = np.uint64(states[in_state, length - 1]) + np.uint64(1)
        key, table = key * HASH_FACTORS[0] ^ context_word * HASH_FACTORS[1], layout + 16 * length
        length += 1
        entry_bytes = _LONG_ENTRY_BYTES if length < order else _SHORT_ENTRY_BYTES
        entry = _find_entry(
            _load_value(np.int64, table), _load_value(np.int64, table + 8), entry_bytes, key
        )
        if not entry:
            break
    states[out_state, 2 * MAX_CONTEXT] = out_length
    for index in range(matched_length - 1, context_length):
        log_prob += np.uint32(states[in_state, MAX_CONTEXT + index]).view(np.float32)
    return float(log_prob)


def is_probing_model(data: bytes | mmap.mmap) -> bool:
    """Return whether the header of the KenLM binary `data` declares the probing model type."""
    return PARAMETERS_STRUCT.unpack_from(data, len(SANITY_HEADER))[2] == PROBING_MODEL_TYPE


class ProbingModel:
    """A view of a probing binary. It raises ValueError if `data` is invalid or truncated."""

    # A null function pointer, which makes score_word call score_probing_word.
    score_function = 0

    def __init__(self, data: bytes | mmap.mmap) -> None:
        self.order, multiplier, _, has_words, _ = PARAMETERS_STRUCT.unpack_from(
            data, len(SANITY_HEADER)
        )
        if not (MIN_ORDER <= self.order <= MAX_ORDER and 1 <= multiplier < np.inf):
            raise ValueError(
                f"the header has order {self.order} and probing multiplier {multiplier:g}; "
                f"expected an order in [{MIN_ORDER}, {MAX_ORDER}] and a finite multiplier >= 1"
            )
        offset = len(SANITY_HEADER) + PARAMETERS_STRUCT.size
        sizes = struct.unpack_from(f"={self.order}Q", data, offset)
        offset += 8 * self.order + -offset % 8
        self._vocabulary_size = struct.unpack_from("=II", data, offset)[1]
        self._data = np.frombuffer(data, np.uint8)
        base_address = self._data.ctypes.data
        bucket_counts = [compute_bucket_count(size, multiplier) for size in sizes]
        self._vocabulary_table = base_address + offset + 8, bucket_counts[0]
        offset += 8 + _SHORT_ENTRY_BYTES * bucket_counts[0]
        # The order, the address of the unigrams, and each higher order's address and bucket count.
        layout = [self.order, base_address + offset]
        offset += 8 * (sizes[0] + 1)
        for length, count in enumerate(bucket_counts[1:], 2):
            layout += [base_address + offset, count]
            offset += count * (_LONG_ENTRY_BYTES if length < self.order else _SHORT_ENTRY_BYTES)
        word_count = (
            np.count_nonzero(self._data[offset:] == 0) if has_words else self._vocabulary_size
        )
        if (
            offset > len(data)
            or word_count < self._vocabulary_size
            or self._vocabulary_size > sizes[0] + 1
        ):
            raise ValueError("the file is truncated")
        self._layout = np.array(layout, np.int64)
        self.address = self._layout.ctypes.data

    def look_up_ids(self, words: Sequence[str]) -> Int32Array:
        """Return the id of each word, or 0 for an out-of-vocabulary word."""
        word_ids = _look_up_hashes(*self._vocabulary_table, hash_words(encode_words(words)))
        return np.where(word_ids.view(np.uint32) < self._vocabulary_size, word_ids, 0)
