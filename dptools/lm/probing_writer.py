"""Serialization of an n-gram model in KenLM's probing format, version 5, like build_binary.

The file is memory-mapped without parsing, whereas a large ARPA file takes many seconds to load.
The header is followed by a hash table of the vocabulary, an array of the unigrams, and a hash table
for each higher order.
"""

import struct
from typing import BinaryIO

import numpy as np

from dptools.arrays.hashing import hash_words
from dptools.arrays.prefetch import PREFETCH_DISTANCE, prefetch_row
from dptools.arrays.types import Int32Array, UInt32Array, UInt64Array
from dptools.formats.tokens import encode_words
from dptools.lm.estimate import NgramModel
from dptools.runtime.jit import kernel

MAGIC = b"mmap lm http://kheafield.com/code"
# A reader compares these constants with its own, to reject a file with another byte order.
SANITY_HEADER = struct.pack(
    "=56s3f3IQ", MAGIC + b" format version 5\n", 0, 1, -0.5, 1, 0xFFFFFFFF, 0, 1
)
# Order, buckets per entry, model type, whether the file ends with the word strings, and version.
PARAMETERS_STRUCT = struct.Struct("=B3xfI?3xI")
PROBING_MODEL_TYPE = _SEARCH_VERSION = _VOCABULARY_VERSION = 0
_PROBING_MULTIPLIER = 1.5
HASH_FACTORS = np.uint64(8978948897894561157), np.uint64(17894857484156487943)


@kernel
def _build_hash_table(keys: UInt64Array, values: UInt32Array, bucket_count: int) -> UInt32Array:
    """Return a linear-probing table, (bucket_count, 2 + columns): the key's halves, then values."""
    table = np.zeros((bucket_count, 2 + values.shape[1]), np.uint32)
    for entry in range(len(keys)):
        prefetch_row(
            table,
            np.int64(keys[min(entry + PREFETCH_DISTANCE, len(keys) - 1)] % np.uint64(bucket_count)),
        )
        bucket = np.int64(keys[entry] % np.uint64(bucket_count))
        while table[bucket, 0] or table[bucket, 1]:
            bucket = bucket + 1 if bucket + 1 < bucket_count else np.int64(0)
        table[bucket, 0] = np.uint32(keys[entry])
        table[bucket, 1] = np.uint32(keys[entry] >> np.uint64(32))
        for column in range(values.shape[1]):
            table[bucket, 2 + column] = values[entry, column]
    return table


@kernel
def _extend_keys(
    lower_keys: UInt64Array, suffix_ids: Int32Array, first_word_ids: Int32Array
) -> UInt64Array:
    """Return each n-gram's hash key, from the key of its suffix and the id of its first word."""
    keys = np.empty(len(suffix_ids), np.uint64)
    for ngram in range(len(keys)):
        word = np.uint64(first_word_ids[ngram] + 1)
        keys[ngram] = lower_keys[suffix_ids[ngram]] * HASH_FACTORS[0] ^ word * HASH_FACTORS[1]
    return keys


def compute_bucket_count(entry_count: int, multiplier: float = _PROBING_MULTIPLIER) -> int:
    """Return the size of a hash table, computed in float32 as in KenLM."""
    return max(entry_count + 1, int(np.float32(multiplier) * np.float32(entry_count)))


def _encode_weights(model: NgramModel, index: int) -> UInt32Array:
    """Return the float32 bits of the log probabilities and backoffs of `model.tables[index]`.

    The shape is (n-grams, 2), or (n-grams, 1) for the highest order, which has no backoffs. The
    sign bits encode whether a longer n-gram extends the n-gram to the left and to the right.
    """
    table = model.tables[index]
    log_probs = -np.abs(table.log_probabilities)
    if index + 1 == len(model.tables):
        return log_probs.reshape(-1, 1).view(np.uint32)
    higher_table = model.tables[index + 1]
    log_probs[higher_table.suffix_ids] = np.abs(log_probs[higher_table.suffix_ids])
    is_context = np.zeros(len(log_probs), bool)
    is_context[higher_table.context_ids] = True
    has_backoff = is_context | (table.log_backoffs != 0)
    # Adding 0 clears the sign bit of a backoff that was parsed as -0.
    backoffs = np.where(has_backoff, table.log_backoffs + np.float32(0), np.float32(-0.0))
    return np.stack([log_probs, backoffs], axis=1).view(np.uint32)


def _pack_header(sizes: list[int]) -> bytes:
    has_words = True
    parameters = len(sizes), _PROBING_MULTIPLIER, PROBING_MODEL_TYPE, has_words, _SEARCH_VERSION
    header = (
        SANITY_HEADER + PARAMETERS_STRUCT.pack(*parameters) + struct.pack(f"={len(sizes)}Q", *sizes)
    )
    return header + bytes(-len(header) % 8)


def write_probing_binary(model: NgramModel, stream: BinaryIO) -> None:
    """Write `model` to `stream` in the probing format."""
    vocabulary_size = len(model.words)
    stream.write(_pack_header([len(table.word_ids) for table in model.tables]))
    stream.write(struct.pack("=II", _VOCABULARY_VERSION, vocabulary_size))
    # <unk> has no entry: a failed lookup returns its id, 0.
    word_ids = np.arange(1, vocabulary_size, dtype=np.uint32).reshape(-1, 1)
    stream.write(
        _build_hash_table(
            hash_words(encode_words(model.words[1:])),
            word_ids,
            compute_bucket_count(vocabulary_size),
        ).data
    )
    stream.write(_encode_weights(model, 0).tobytes() + bytes(8))

    keys, first_word_ids = model.tables[0].word_ids.astype(np.uint64), model.tables[0].word_ids
    for index, table in enumerate(model.tables[1:], 1):
        first_word_ids = first_word_ids[table.context_ids]
        keys = _extend_keys(keys, table.suffix_ids, first_word_ids)
        stream.write(
            _build_hash_table(
                keys, _encode_weights(model, index), compute_bucket_count(len(keys))
            ).data
        )
    stream.write("".join(f"{word}\0" for word in model.words).encode())
