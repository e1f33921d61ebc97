"""Tokenized text as arrays of word ids."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dptools.arrays.hashing import KeyIndex, find_first_occurrences, hash_bytes, hash_words
from dptools.arrays.ragged import Ragged, compute_offsets
from dptools.arrays.types import Array, Int32Array, Int64Array, IntArray, UInt8Array, UInt64Array
from dptools.formats.lines import (
    InputPath,
    encode_lines,
    read_derived_batches,
    require_equal_lengths,
)
from dptools.formats.serialization import serialize_rows
from dptools.runtime.jit import kernel


@kernel
def split_tokens(data: UInt8Array) -> tuple[Int32Array, UInt64Array, Int64Array]:
    """Split newline-terminated UTF-8 text at ASCII whitespace.

    Return byte ranges (tokens, 2), hashes (tokens,) and the token offsets of lines (lines + 1,).
    """
    spans = np.empty((len(data) // 2 + 1, 2), np.int32)
    hashes = np.empty(len(spans), np.uint64)
    line_offsets = np.zeros(len(data) + 1, np.int64)
    token_count = line_count = start = 0
    for index in range(len(data)):
        byte = data[index]
        if byte == 32 or 9 <= byte <= 13:
            if index > start:
                spans[token_count, 0], spans[token_count, 1] = start, index
                hashes[token_count] = hash_bytes(data, start, index)
                token_count += 1
            start = index + 1
            if byte == 10:
                line_count += 1
                line_offsets[line_count] = token_count
    return spans[:token_count], hashes[:token_count], line_offsets[: line_count + 1].copy()


def encode_words(words: Sequence[str]) -> Ragged:
    """Return the UTF-8 bytes of each word as one uint8 row."""
    encoded = [word.encode() for word in words]
    data = np.frombuffer(bytearray(b"".join(encoded)), np.uint8)
    return Ragged(data, compute_offsets([len(word) for word in encoded]))


class Vocabulary:
    """A mapping from words to ids, assigned in order of first occurrence."""

    def __init__(self, words: Sequence[str] = ()) -> None:
        self.words: list[str] = []
        self._key_index = KeyIndex(len(words))
        self.add(words)

    @classmethod
    def load(cls, path: Path) -> "Vocabulary":
        """Read a vocabulary written by `save`."""
        return cls(load_words(path))

    def save(self, path: Path) -> None:
        """Write one word per line, in id order."""
        path.write_bytes(encode_lines(self.words))

    def __len__(self) -> int:
        return len(self.words)

    @property
    def hashes(self) -> UInt64Array:
        """The hash of each word in id order, with shape (len(self),)."""
        return self._key_index.keys()

    def add(self, words: Sequence[str]) -> Array:
        """Add any new words, and return the int32 id of each word, with shape (words,)."""
        ids = self._key_index.add(hash_words(encode_words(words)))
        self.words += [words[index] for index in find_first_occurrences(ids, len(self)).tolist()]
        return ids

    def add_tokens(self, data: bytes, spans: Int32Array, hashes: UInt64Array) -> Int32Array:
        """Add the tokens of split_tokens(data), and return their ids, with shape (tokens,)."""
        ids = self._key_index.add(hashes)
        new_spans = spans[find_first_occurrences(ids, len(self))].tolist()
        self.words += [data[start:end].decode() for start, end in new_spans]
        return ids

    def find(self, words: Sequence[str]) -> Int32Array:
        """Return the id of each word, or -1 if it is absent, with shape (words,)."""
        return self._key_index.find(hash_words(encode_words(words)))


def load_words(path: Path) -> list[str]:
    """Read the word list of a saved Vocabulary without building its hash table."""
    return path.read_bytes().decode().split("\n")[:-1]


@dataclass(frozen=True)
class TokenizedCorpus:
    """One row of int32 word ids per line, including empty lines."""

    lines: Ragged
    vocabulary: Vocabulary

    @classmethod
    def from_batches(
        cls, batches: Iterable[Sequence[str]], vocabulary: Vocabulary | None = None
    ) -> "TokenizedCorpus":
        """Build a corpus from batches of tokenized lines, extending `vocabulary` if it is set."""
        vocabulary = Vocabulary() if vocabulary is None else vocabulary
        parts = []
        for batch in batches:
            data = encode_lines(batch)
            spans, hashes, line_offsets = split_tokens(np.frombuffer(data, np.uint8))
            parts.append(Ragged(vocabulary.add_tokens(data, spans, hashes), line_offsets))
        return cls(Ragged.concatenate(parts), vocabulary)

    @classmethod
    def from_lines(cls, lines: Sequence[str]) -> "TokenizedCorpus":
        """Build a corpus from tokenized lines."""
        return cls.from_batches([lines])

    @classmethod
    def read(cls, source: InputPath) -> "TokenizedCorpus":
        """Read a file of tokenized lines."""
        return cls.from_batches(read_derived_batches(source))

    def __len__(self) -> int:
        return self.lines.row_count

    @property
    def words(self) -> list[str]:
        return self.vocabulary.words

    def slice_rows(self, start: int, end: int) -> "TokenizedCorpus":
        """Return the lines in [start, end), sharing the vocabulary."""
        return TokenizedCorpus(self.lines.slice_rows(start, end), self.vocabulary)

    def take(self, rows: IntArray) -> "TokenizedCorpus":
        """Return the lines at the indices in `rows`, sharing the vocabulary."""
        return TokenizedCorpus(self.lines.take(rows), self.vocabulary)

    def map_to_ids(self, vocabulary: Vocabulary) -> Ragged:
        """Return the lines as ids of `vocabulary`, with -1 for out-of-vocabulary words."""
        return self.lines.map_values(vocabulary.find(self.words))

    def encode(self) -> bytes:
        """Serialize the corpus as newline-terminated UTF-8 text."""
        return serialize_rows(self.lines, encode_words(self.words)).tobytes()

    def to_lines(self) -> list[str]:
        """Return each line with its tokens joined by spaces."""
        return self.encode().decode().split("\n")[:-1]


def read_corpus_pair(
    source: InputPath, target: InputPath
) -> tuple[TokenizedCorpus, TokenizedCorpus]:
    """Read both sides of a parallel corpus, and check that their line counts match."""
    corpora = TokenizedCorpus.read(source), TokenizedCorpus.read(target)
    require_equal_lengths([(source, len(corpora[0])), (target, len(corpora[1]))])
    return corpora
