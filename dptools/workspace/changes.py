"""Detection of files whose content differs from a step record, whatever their modification time."""

import contextlib
import json
import time
import zlib
from collections.abc import Iterable
from fnmatch import fnmatch
from pathlib import Path

from dptools.storage.atomic import open_atomic_file
from dptools.storage.checksums import compute_fingerprint
from dptools.storage.manifest import MANIFEST_FILENAME
from dptools.workspace.layout import EDITABLE_PATTERNS, Workspace
from dptools.workspace.records import (
    StepRecord,
    get_record_key,
    get_record_path,
    read_json_object,
    read_step_record,
)

type Fingerprint = dict[str, int]

# The fingerprints of a settings file that holds no value.
_UNSET_FINGERPRINTS = [{"bytes": 1, "crc32": zlib.crc32(b"\n")}]
# A file that changed more recently could change again without getting a new timestamp.
_TIMESTAMP_RESOLUTION_SECONDS = 2
# Smaller files are not worth a cache entry.
_MIN_CACHED_BYTES = 1 << 16


def _is_editable(key: str) -> bool:
    return any(fnmatch(key, f"*/{pattern}") for pattern in EDITABLE_PATTERNS)


class ChangeDetector:
    """Compares files with step records, and caches the fingerprints of large files.

    A cache entry is valid for one inode and status change time, which `cp -p` cannot preserve.
    """

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._cache_path = workspace.settings_directory / ".fingerprints.json"
        self._stored_cache = read_json_object(self._cache_path)
        self._cache: dict[str, Fingerprint] = {}

    def save_cache(self) -> None:
        """Store the cache entries that were used, if any is new and the directory is writable."""
        if self._cache.keys() - self._stored_cache.keys():
            with contextlib.suppress(OSError):
                self._cache_path.unlink(missing_ok=True)  # A symbolic link must not be followed.
                with open_atomic_file(self._cache_path) as stream:
                    stream.write(json.dumps(self._cache).encode())

    def compute_fingerprint(self, path: Path) -> Fingerprint:
        """Return the fingerprint of a file, or of a directory's files that are not hidden."""
        if path.is_dir():
            members = {
                member.name: self.compute_fingerprint(member)
                for member in sorted(path.glob("[!.]*"))
                if member.is_file()
            }
            return {"files": len(members), "crc32": zlib.crc32(json.dumps(members).encode())}
        status = path.stat()
        is_recent = time.time() - status.st_ctime < _TIMESTAMP_RESOLUTION_SECONDS
        if is_recent or status.st_size < _MIN_CACHED_BYTES:
            return compute_fingerprint(path)
        key = f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
        if key not in self._cache:
            self._cache[key] = self._stored_cache.get(key) or compute_fingerprint(path)
        return self._cache[key]

    def compute_input_fingerprints(self, inputs: Iterable[Path]) -> dict[str, list[Fingerprint]]:
        """Return the fingerprints of `inputs` by record key. External files may share a key."""
        fingerprints: dict[str, list[Fingerprint]] = {}
        for path in inputs:
            key = get_record_key(self._workspace, path)
            fingerprints.setdefault(key, []).append(self.compute_fingerprint(path))
        return fingerprints

    def find_modified_files(self, record: StepRecord) -> list[str]:
        """Return the keys of a step's output files that are missing or differ from `record`."""

        def is_modified(key: str, expected: Fingerprint) -> bool:
            path = self._workspace.root / key
            if not path.is_file() or (status := path.stat()).st_size != expected.get("bytes"):
                return True
            if status.st_size >= _MIN_CACHED_BYTES and status.st_ctime <= record["ended"]:
                return False
            return self.compute_fingerprint(path)["crc32"] != expected.get("crc32")

        target_key = record["target"]
        if is_modified(target_key, record["output"]):
            return [target_key]
        if not target_key.endswith(MANIFEST_FILENAME):
            return []
        directory_key = target_key.removesuffix(MANIFEST_FILENAME)
        members = read_json_object(self._workspace.root / target_key).get("files", {})
        return [
            directory_key + name
            for name, expected in members.items()
            if is_modified(directory_key + name, expected)
        ]

    def is_output_intact(self, record: StepRecord) -> bool:
        """Return whether a step's output equals `record`, except for files that users may edit."""
        return all(map(_is_editable, self.find_modified_files(record)))

    def compute_edit_fingerprints(self, input_keys: Iterable[str]) -> dict[str, Fingerprint]:
        """Return the fingerprints of the edited files in the models among `input_keys`."""
        records = (
            read_step_record(get_record_path(self._workspace, key))
            for key in input_keys
            if key.endswith(MANIFEST_FILENAME)
        )
        return {
            key: self.compute_fingerprint(self._workspace.root / key)
            for record in filter(None, records)
            for key in self.find_modified_files(record)
            if _is_editable(key) and (self._workspace.root / key).is_file()
        }


def match_inputs(record: StepRecord, input_fingerprints: dict[str, list[Fingerprint]]) -> bool:
    """Return whether `record` has `input_fingerprints`.

    Recorded inputs that no longer exist are ignored: users may delete their files after the step.
    """

    def match_input(key: str, fingerprints: list[Fingerprint]) -> bool:
        if key not in record["inputs"]:
            # The record predates this input, which is a setting at its default or a directory.
            return fingerprints == _UNSET_FINGERPRINTS or "files" in fingerprints[0]
        remaining = iter(record["inputs"][key])
        return all(fingerprint in remaining for fingerprint in fingerprints)

    return all(match_input(*item) for item in input_fingerprints.items())
