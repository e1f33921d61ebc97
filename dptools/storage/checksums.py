"""Checksums of model files.

A small file is verified completely. A large one is memory-mapped and mostly never read, so it is
verified by the checksum of evenly spaced blocks, which takes constant time.
"""

import contextlib
import logging
import os
import zlib
from collections.abc import Mapping
from pathlib import Path

logger = logging.getLogger(__name__)

MAX_FULL_CHECK_BYTES = 1 << 25
# The key and the sampling are part of the stored format.
_SAMPLE_KEY = "sample_crc32"
_SAMPLE_BLOCK_COUNT, _SAMPLE_BLOCK_BYTES = 64, 1 << 12


def compute_fingerprint(path: Path) -> dict[str, int]:
    """Return the size and CRC-32 of a file."""
    checksum = 0
    with path.open("rb") as stream:
        while block := stream.read(1 << 22):
            checksum = zlib.crc32(block, checksum)
    return {"bytes": path.stat().st_size, "crc32": checksum}


def _compute_sample_checksum(path: Path) -> int:
    """Return the CRC-32 of evenly spaced blocks of a file, including its first and last bytes."""
    last_offset, checksum = max(path.stat().st_size - _SAMPLE_BLOCK_BYTES, 0), 0
    with path.open("rb", buffering=0) as stream:
        for index in range(_SAMPLE_BLOCK_COUNT):
            stream.seek(last_offset * index // (_SAMPLE_BLOCK_COUNT - 1))
            checksum = zlib.crc32(stream.read(_SAMPLE_BLOCK_BYTES), checksum)
    return checksum


def build_file_record(path: Path) -> dict[str, int]:
    """Return a file's manifest entry: its fingerprint and, if it is large, its sample checksum."""
    record = compute_fingerprint(path)
    if record["bytes"] > MAX_FULL_CHECK_BYTES:
        record[_SAMPLE_KEY] = _compute_sample_checksum(path)
    return record


def verify_whole_file(path: Path, record: Mapping[str, int]) -> bool:
    """Return whether all bytes of the file match the checksum in its manifest entry `record`."""
    return compute_fingerprint(path)["crc32"] == record["crc32"]


def verify_file(path: Path, record: Mapping[str, int]) -> bool:
    """Return whether the file matches its manifest entry `record`, sampling it if it is large.

    If `record` has no sample checksum, the whole file is verified once, and the user's cache
    directory stores the result. The cache key is independent of `path`, so it applies to copies.
    """
    if record["bytes"] <= MAX_FULL_CHECK_BYTES:
        return verify_whole_file(path, record)
    sample_checksum = _compute_sample_checksum(path)
    if _SAMPLE_KEY in record:
        return sample_checksum == record[_SAMPLE_KEY]
    # Unlike Path.expanduser, this does not raise for a user without a home directory.
    cache_home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    key = f"{record['bytes']}-{record['crc32']:08x}-{sample_checksum:08x}"
    marker_path = Path(cache_home, "dptools", "verified", key)
    with contextlib.suppress(OSError):
        if marker_path.is_file():
            return True
    logger.info("Verifying the checksum of %s (%.0f MB).", path, record["bytes"] / 1e6)
    if not verify_whole_file(path, record):
        return False
    try:
        marker_path.parent.mkdir(parents=True, exist_ok=True)
        marker_path.touch()
    except OSError as error:
        logger.warning(
            "Cannot cache the result in %s (%s). Set XDG_CACHE_HOME to a writable directory.",
            marker_path.parent,
            error.strerror,
        )
    return True
