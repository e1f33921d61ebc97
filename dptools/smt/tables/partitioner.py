"""External hash partitioning, which groups more records than fit in memory."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from threading import Lock
from types import TracebackType

import numpy as np

from dptools.arrays.types import Int64Array, UInt64Array
from dptools.runtime.jit import kernel

_RECORDS_PER_PARTITION = 400_000
# With more partitions, opening their files would dominate the run time.
_MAX_PARTITION_BITS = 10


@kernel
def _sort_by_partition(
    records: UInt64Array, key_column: int, bit_count: int
) -> tuple[UInt64Array, Int64Array]:
    """Counting-sort by the key's top `bit_count` bits. Also return the partitions' offsets."""
    shift = np.uint64(64 - bit_count)
    offsets = np.zeros((1 << bit_count) + 1, np.int64)
    for record in range(len(records)):
        offsets[np.int64(records[record, key_column] >> shift) + 1] += 1
    for partition in range(1 << bit_count):
        offsets[partition + 1] += offsets[partition]
    cursors = offsets.copy()
    sorted_records = np.empty_like(records)
    for record in range(len(records)):
        partition = int(np.int64(records[record, key_column] >> shift))
        for field in range(records.shape[1]):
            sorted_records[cursors[partition], field] = records[record, field]
        cursors[partition] += 1
    return sorted_records, offsets


class ExternalPartitioner:
    """Spills uint64 records to temporary files, by the top bits of the hash in `key_column`."""

    def __init__(
        self, parent_directory: Path, field_count: int, key_column: int, expected_count: int
    ) -> None:
        self._directory = tempfile.TemporaryDirectory(prefix=".spill-", dir=parent_directory)
        self._field_count, self._key_column = field_count, key_column
        self._bit_count = min(
            max((expected_count // _RECORDS_PER_PARTITION).bit_length(), 1), _MAX_PARTITION_BITS
        )
        self._paths = [
            Path(self._directory.name, str(partition)) for partition in range(1 << self._bit_count)
        ]
        self._lock = Lock()

    def __enter__(self) -> ExternalPartitioner:
        return self

    def __exit__(self, *_: type[BaseException] | BaseException | TracebackType | None) -> None:
        self._directory.cleanup()

    def __len__(self) -> int:
        return len(self._paths)

    def add_records(self, records: UInt64Array) -> None:
        """Append `records` (n, field_count). Thread-safe; order within a partition is arbitrary."""
        sorted_records, offsets = _sort_by_partition(records, self._key_column, self._bit_count)
        with self._lock:
            for partition in np.flatnonzero(np.diff(offsets)):
                with self._paths[partition].open("ab") as stream:
                    stream.write(sorted_records[offsets[partition] : offsets[partition + 1]].data)

    def read_partitions(self) -> Iterator[UInt64Array]:
        """Yield each non-empty partition in hash order, and then delete its file."""
        for path in self._paths:
            if path.exists():
                yield np.fromfile(path, np.uint64).reshape(-1, self._field_count)
                path.unlink()
