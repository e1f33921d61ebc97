"""A table's binary index: memory-mapped arrays, in a directory beside the table's text file.

Entries are sorted by the hash of their source phrase, in `sources`. In a phrase table's index,
`targets` holds each entry's packed span of `words`. In a reordering table's, it holds the hash of
the target phrase, and is sorted within each source phrase. The page index has the first hash of
each page of `sources`, so that a lookup reads one page from disk.
"""

import contextlib
import logging
import mmap
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from dptools.arrays.hashing import hash_phrases
from dptools.arrays.types import Array, Float32Array, Float64Array, Int64Array, UInt64Array
from dptools.errors import UserError
from dptools.formats.tokens import Vocabulary, load_words
from dptools.runtime.jit import kernel
from dptools.runtime.progress import track_progress
from dptools.smt.tables.extract import LENGTH_BITS
from dptools.smt.tables.partitioner import ExternalPartitioner
from dptools.smt.tables.text_format import parse_table
from dptools.storage.checksums import compute_fingerprint
from dptools.storage.manifest import ModelFormat

logger = logging.getLogger(__name__)

FORMAT = ModelFormat("table index", 1, "`dp-smt index` or `dp-smt train`")
# Moses's lower bound on the logarithm of a score.
MIN_LOG_SCORE = -100.0
# The file names are part of the stored format.
_PAGE_INDEX_FILE = "signposts"
_ENTRY_ARRAYS = "sources", "targets", "scores"
# Smaller tables are indexed on the fly without a log message.
_SMALL_TABLE_BYTES = 1 << 20
# A lower bound on a table line's compressed size, for estimating the line count.
_MIN_LINE_BYTES = 15
_ENTRIES_PER_PAGE, _ENTRIES_PER_REGION = 512, 1 << 22
_MAX_FULL_CHECKSUM_BYTES, _TAIL_CHECKSUM_BYTES = 1 << 26, 1 << 16
_GZIP_MAGIC = b"\x1f\x8b"


def get_index_directory(table_path: Path) -> Path:
    """Return the directory in which the index of the table at `table_path` is stored."""
    return table_path.with_name(f"{table_path.name}.index")


def _compute_signature(table_path: Path) -> list[int]:
    """Return the size and CRC-32 that detect a changed table.

    Of a large gzip file only the tail is read, since compressing it again rewrites its trailer.
    """
    size = table_path.stat().st_size
    with table_path.open("rb") as stream:
        if size >= _MAX_FULL_CHECKSUM_BYTES and stream.read(len(_GZIP_MAGIC)) == _GZIP_MAGIC:
            stream.seek(size - _TAIL_CHECKSUM_BYTES)
            return [size, zlib.crc32(stream.read())]
    return [size, compute_fingerprint(table_path)["crc32"]]


def compute_log_scores(scores: Float64Array) -> Float32Array:
    """Return the natural logarithms of `scores`, clipped at MIN_LOG_SCORE."""
    with np.errstate(divide="ignore"):
        return np.maximum(np.log(scores), MIN_LOG_SCORE).astype("<f4")


class IndexWriter:
    """Appends to the array files of a new index. `metadata` is stored in its manifest."""

    def __init__(self, directory: Path, metadata: dict[str, Any]) -> None:
        self.directory, self.metadata = directory, metadata
        for name in ("sources", "targets", "scores", "words", "vocabulary"):
            (directory / name).touch()

    def append_arrays(self, **arrays: Array) -> None:
        """Append each array's bytes to the file that its keyword names."""
        for name, array in arrays.items():
            with (self.directory / name).open("ab") as stream:
                stream.write(np.ascontiguousarray(array).data)


@contextlib.contextmanager
def create_index(table_path: Path, directory: Path, score_count: int) -> Iterator[IndexWriter]:
    """Yield a writer for a new index. The file `table_path` must be complete on exit."""
    metadata: dict[str, Any] = {"columns": score_count, "longest_source": 1}
    with FORMAT.create(directory, metadata) as staging_directory:
        yield IndexWriter(staging_directory, metadata)
        metadata["text"] = _compute_signature(table_path)
        with (
            (staging_directory / "sources").open("rb") as sources,
            (staging_directory / _PAGE_INDEX_FILE).open("wb") as page_index,
        ):
            while pages := sources.read(8 * _ENTRIES_PER_PAGE << 10):
                page_index.write(np.frombuffer(pages, "<u8")[::_ENTRIES_PER_PAGE].tobytes())


def build_index(table_path: Path, directory: Path, score_count: int, is_phrase_table: bool) -> None:
    """Parse a phrase or reordering table in any line order, and write its index to `directory`."""
    vocabulary = Vocabulary()
    with (
        create_index(table_path, directory, score_count) as writer,
        ExternalPartitioner(
            writer.directory, 2 + score_count, 0, table_path.stat().st_size // _MIN_LINE_BYTES
        ) as partitioner,
    ):
        word_count = 0
        for lines in track_progress(
            parse_table(table_path, score_count, vocabulary), f"indexing {table_path.name}"
        ):
            if is_phrase_table:
                starts = word_count + lines.targets.offsets[:-1]
                targets = (starts << LENGTH_BITS | lines.targets.lengths).astype(np.uint64)
                writer.append_arrays(words=lines.targets.values)
                word_count += len(lines.targets.values)
            else:
                targets = hash_phrases(vocabulary.hashes, lines.targets)
            partitioner.add_records(
                np.column_stack([lines.source_hashes, targets, lines.scores.view(np.uint64)])
            )
            max_length = max(writer.metadata["longest_source"], lines.max_source_length)
            writer.metadata["longest_source"] = max_length
        for records in partitioner.read_partitions():
            records = records[np.lexsort([records[:, 1], records[:, 0]])]
            scores = compute_log_scores(records[:, 2:].view(np.float64))
            writer.append_arrays(sources=records[:, 0], targets=records[:, 1], scores=scores)
        if is_phrase_table:
            vocabulary.save(writer.directory / "vocabulary")


@kernel
def find_lower_bounds(
    values: UInt64Array, starts: Int64Array, ends: Int64Array, keys: UInt64Array
) -> Int64Array:
    """Return, for each key, the first index in its sorted range whose value is >= the key."""
    positions = np.empty(len(keys), np.int64)
    for index in range(len(keys)):
        low, high = starts[index], ends[index]
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if values[middle] < keys[index] else (low, middle)
        positions[index] = low
    return positions


class TableIndex:
    """A read-only, memory-mapped index.

    `sources` and `targets` are uint64 of shape (entry_count,). `scores` holds float32 logarithms,
    of shape (entry_count, score_count). `words` holds int32 indices into `vocabulary`.
    """

    def __init__(self, directory: Path) -> None:
        self.metadata = FORMAT.open(directory)
        self._mappings: dict[str, mmap.mmap] = {}
        self.sources = self._map_array(directory / "sources", "<u8")
        self.targets = self._map_array(directory / "targets", "<u8")
        self.scores = self._map_array(directory / "scores", "<f4").reshape(
            -1, self.metadata["columns"]
        )
        self.words = self._map_array(directory / "words", "<i4", mmap.MADV_NORMAL)
        self._page_index = self.sources[::_ENTRIES_PER_PAGE]
        if (directory / _PAGE_INDEX_FILE).is_file():
            self._page_index = np.fromfile(directory / _PAGE_INDEX_FILE, "<u8")
        self.vocabulary = load_words(directory / "vocabulary")

    def _map_array(self, path: Path, dtype: str, advice: int = mmap.MADV_RANDOM) -> Array:
        """Map a file. The default `advice` disables readahead, which reads megabytes per lookup."""
        if not path.stat().st_size:
            return np.frombuffer(b"", dtype)
        with path.open("rb") as stream:
            mapping = self._mappings[path.name] = mmap.mmap(
                stream.fileno(), 0, access=mmap.ACCESS_READ
            )
        mapping.madvise(advice)
        return np.frombuffer(mapping, dtype)

    def find_entry_ranges(self, source_hashes: UInt64Array) -> tuple[Int64Array, Int64Array]:
        """Return the start and the exclusive end of each source phrase's entries."""
        return (
            self._find_first_entries(source_hashes),
            self._find_first_entries(source_hashes + np.uint64(1)),
        )

    def _find_first_entries(self, hashes: UInt64Array) -> Int64Array:
        """Return, for each hash, the first entry whose source hash is >= it."""
        ends = self._page_index.searchsorted(hashes) * _ENTRIES_PER_PAGE
        starts = np.maximum(ends - _ENTRIES_PER_PAGE, 0)
        return find_lower_bounds(self.sources, starts, np.minimum(ends, len(self.sources)), hashes)

    def _advise_entries(
        self, advice: int, array_names: Iterable[str], start: int, end: int
    ) -> None:
        """Call madvise on the entries [start, end) of each named array."""
        for name in array_names:
            entry_bytes = getattr(self, name).strides[0]
            byte_offset = start * entry_bytes // mmap.PAGESIZE * mmap.PAGESIZE
            if byte_offset < len(self._mappings.get(name, b"")):
                self._mappings[name].madvise(advice, byte_offset, end * entry_bytes - byte_offset)

    def prefetch_entries(self, start: int, end: int) -> None:
        """Start reading the entries [start, end) in one request, to avoid a fault on each page."""
        self._advise_entries(mmap.MADV_WILLNEED, _ENTRY_ARRAYS[1:], start, end)

    def group_by_region(self, sorted_hashes: UInt64Array) -> Iterator[slice]:
        """Yield slices of `sorted_hashes` whose entries are in one region of the index.

        The operating system may map megabytes around each lookup. To bound resident memory, a
        region is released to the page cache when the caller advances the iterator.
        """
        entries = self._page_index.searchsorted(sorted_hashes) * _ENTRIES_PER_PAGE
        boundaries = 1 + np.flatnonzero(np.diff(entries // _ENTRIES_PER_REGION))
        for start, end in pairwise([0, *boundaries.tolist(), len(entries)]):
            yield slice(start, end)
            region_start = (
                int(entries[start]) // _ENTRIES_PER_REGION * _ENTRIES_PER_REGION if end else 0
            )
            self._advise_entries(
                mmap.MADV_DONTNEED, _ENTRY_ARRAYS, region_start, region_start + _ENTRIES_PER_REGION
            )
        for mapping in self._mappings.values():
            mapping.madvise(mmap.MADV_DONTNEED)


def open_current_index(table_path: Path, score_count: int) -> TableIndex | None:
    """Return the stored index of the table at `table_path`, or None if it is missing or stale."""
    if not table_path.is_file():
        raise UserError(
            f"The table {table_path} is missing. `dp-smt train` or `make translate` creates it."
        )
    if get_index_directory(table_path).is_dir():
        index = TableIndex(get_index_directory(table_path))
        stored = index.metadata["text"], index.metadata["columns"]
        if stored == (_compute_signature(table_path), score_count):
            return index
    return None


def open_table(table_path: Path, score_count: int, is_phrase_table: bool) -> TableIndex:
    """Return a table's stored index if it is current, and otherwise build a temporary one."""
    if index := open_current_index(table_path, score_count):
        return index
    if table_path.stat().st_size >= _SMALL_TABLE_BYTES:
        logger.info("Building a temporary index of %s. Run `dp-smt index` to store it.", table_path)
    with tempfile.TemporaryDirectory(prefix="dptools-") as directory:
        # The mappings stay valid after their files are deleted.
        build_index(table_path, Path(directory, "index"), score_count, is_phrase_table)
        return TableIndex(Path(directory, "index"))
