"""Word and phrase hashes, and a hash table from 64-bit keys to consecutive ids."""

import numpy as np

from dptools.arrays.prefetch import PREFETCH_DISTANCE, prefetch_row
from dptools.arrays.ragged import Ragged
from dptools.arrays.types import Int32Array, Int64Array, IntArray, UInt8Array, UInt64Array
from dptools.runtime.jit import inline_kernel, kernel

_MURMUR_MULTIPLIER = np.uint64(0xC6A4A7935BD1E995)
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)
EMPTY_PHRASE_HASH = np.uint64(0)


@inline_kernel
def hash_bytes(data: UInt8Array, start: int, end: int) -> np.uint64:
    """Hash data[start:end] with MurmurHash64A and seed 0, as KenLM's vocabulary does."""
    shift = np.uint64(47)
    state = np.uint64(end - start) * _MURMUR_MULTIPLIER
    for chunk_start in range(start, end, 8):
        size = min(8, end - chunk_start)
        chunk = np.uint64(0)
        for byte in range(size):
            chunk |= np.uint64(data[chunk_start + byte]) << np.uint64(8 * byte)
        if size == 8:
            chunk *= _MURMUR_MULTIPLIER
            chunk = (chunk ^ (chunk >> shift)) * _MURMUR_MULTIPLIER
        state = (state ^ chunk) * _MURMUR_MULTIPLIER
    state = (state ^ (state >> shift)) * _MURMUR_MULTIPLIER
    return state ^ (state >> shift)


@kernel
def hash_words(encoded_words: Ragged) -> UInt64Array:
    """Return the hash of each row of UTF-8 bytes, with shape (words,)."""
    hashes = np.empty(len(encoded_words.offsets) - 1, np.uint64)
    for word in range(len(hashes)):
        hashes[word] = hash_bytes(
            encoded_words.values, encoded_words.offsets[word], encoded_words.offsets[word + 1]
        )
    return hashes


@inline_kernel
def extend_hash(phrase_hash: np.uint64, word_hash: np.uint64) -> np.uint64:
    """Return the hash of a phrase extended by one word. Stored phrase tables depend on it."""
    state = (phrase_hash * _GOLDEN_RATIO + word_hash + np.uint64(1)) * _MURMUR_MULTIPLIER
    return state ^ (state >> np.uint64(32))


@inline_kernel
def hash_phrase(word_hashes: UInt64Array, words: IntArray) -> np.uint64:
    """Hash a sequence of word ids, which index `word_hashes`."""
    phrase_hash = EMPTY_PHRASE_HASH
    for word in words:
        phrase_hash = extend_hash(phrase_hash, word_hashes[word])
    return phrase_hash


@kernel
def hash_phrases(word_hashes: UInt64Array, phrases: Ragged) -> UInt64Array:
    """Return the hash of each row of word ids, with shape (phrases,)."""
    hashes = np.empty(len(phrases.offsets) - 1, np.uint64)
    for row in range(len(hashes)):
        words = phrases.values[phrases.offsets[row] : phrases.offsets[row + 1]]
        hashes[row] = hash_phrase(word_hashes, words)
    return hashes


def pack_pair_keys(high: IntArray, low: IntArray) -> UInt64Array:
    """Pack two arrays of 32-bit integers elementwise into collision-free 64-bit keys."""
    return (high.astype(np.uint64) << np.uint64(32)) | low.astype(np.uint32)


@inline_kernel
def _compute_initial_slot(slot_count: int, key: np.uint64) -> int:
    return int(np.int64(((key ^ (key >> np.uint64(29))) * _GOLDEN_RATIO) >> np.uint64(30))) & (
        slot_count - 1
    )


@inline_kernel
def find_slot(slot_keys: UInt64Array, slot_ids: Int32Array, key: np.uint64) -> int:
    """Return the slot of `key` by linear probing, or the empty slot (id -1) where it belongs."""
    slot = _compute_initial_slot(len(slot_keys), key)
    while slot_ids[slot] >= 0 and slot_keys[slot] != key:
        slot = (slot + 1) & (len(slot_keys) - 1)
    return slot


@inline_kernel
def _find_slot_with_prefetch(
    slot_keys: UInt64Array, slot_ids: Int32Array, keys: UInt64Array, index: int
) -> int:
    """Return the slot of keys[index], and prefetch the slot of a later key."""
    upcoming_slot = _compute_initial_slot(
        len(slot_keys), keys[min(index + PREFETCH_DISTANCE, len(keys) - 1)]
    )
    prefetch_row(slot_keys, upcoming_slot)
    prefetch_row(slot_ids, upcoming_slot)
    return find_slot(slot_keys, slot_ids, keys[index])


@kernel
def _insert_keys(
    slot_keys: UInt64Array, slot_ids: Int32Array, size: int, keys: UInt64Array, ids: Int32Array
) -> tuple[int, int]:
    """Insert keys and fill `ids` until the table is at capacity.

    Return the new table size and the number of keys processed.
    """
    capacity = len(slot_keys) * 2 // 3
    for index in range(len(keys)):
        slot = _find_slot_with_prefetch(slot_keys, slot_ids, keys, index)
        if slot_ids[slot] < 0:
            if size == capacity:
                return size, index
            slot_keys[slot], slot_ids[slot] = keys[index], size
            size += 1
        ids[index] = slot_ids[slot]
    return size, len(keys)


@kernel
def _find_ids(slot_keys: UInt64Array, slot_ids: Int32Array, keys: UInt64Array) -> Int32Array:
    ids = np.empty(len(keys), np.int32)
    for index in range(len(keys)):
        ids[index] = slot_ids[_find_slot_with_prefetch(slot_keys, slot_ids, keys, index)]
    return ids


@kernel
def _collect_keys(slot_keys: UInt64Array, slot_ids: Int32Array, size: int) -> UInt64Array:
    keys = np.empty(size, np.uint64)
    for slot in range(len(slot_ids)):
        if slot_ids[slot] >= 0:
            keys[slot_ids[slot]] = slot_keys[slot]
    return keys


class KeyIndex:
    """A hash table that assigns consecutive ids, from 0, to distinct uint64 keys."""

    def __init__(self, expected_size: int = 0) -> None:
        self._allocate(expected_size)

    @classmethod
    def from_keys(cls, keys: UInt64Array) -> "KeyIndex":
        """Build an index of `keys`."""
        key_index = cls(len(keys))
        key_index.add(keys)
        return key_index

    def _allocate(self, expected_size: int) -> None:
        slot_count = 1 << max(expected_size * 3 // 2, 1000).bit_length()
        self._keys = np.zeros(slot_count, np.uint64)
        self._ids = np.full(slot_count, -1, np.int32)
        self._size = 0

    def __len__(self) -> int:
        return self._size

    @property
    def slots(self) -> tuple[UInt64Array, Int32Array]:
        """The table's arrays, for kernels: a key's id is slots[1][find_slot(*slots, key)]."""
        return self._keys, self._ids

    def add(self, keys: UInt64Array) -> Int32Array:
        """Insert any new keys, and return the id of each key, with shape (keys,)."""
        ids = np.empty(len(keys), np.int32)
        processed_count = 0
        while True:
            self._size, added_count = _insert_keys(
                self._keys, self._ids, self._size, keys[processed_count:], ids[processed_count:]
            )
            processed_count += added_count
            if processed_count == len(keys):
                return ids
            old_keys = self.keys()
            # A small table grows by a larger factor, which costs little memory and saves rehashes.
            self._allocate(len(old_keys) * (7 if len(old_keys) < 1 << 20 else 3) // 2)
            self.add(old_keys)

    def find(self, keys: UInt64Array) -> Int32Array:
        """Return the id of each key, or -1 if it is absent, with shape (keys,)."""
        return _find_ids(self._keys, self._ids, keys)

    def keys(self) -> UInt64Array:
        """Return the keys in id order, with shape (len(self),)."""
        return _collect_keys(self._keys, self._ids, self._size)


@kernel
def _find_first_occurrences(ids: Int32Array, known_count: int) -> Int64Array:
    indices, count = np.empty(len(ids), np.int64), 0
    for index in range(len(ids)):
        indices[count] = index
        count += ids[index] == known_count + count
    return indices[:count]


def find_first_occurrences(ids: Int32Array, known_count: int = 0) -> Int64Array:
    """Return the index of the first occurrence of each new id in a result of KeyIndex.add.

    `known_count` is the size that the KeyIndex had before that call.
    """
    return _find_first_occurrences(ids, known_count)
