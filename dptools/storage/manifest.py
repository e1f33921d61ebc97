"""Stored models: directories whose manifest records their format, settings and files."""

import contextlib
import json
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from dptools.errors import UserError
from dptools.storage.atomic import create_atomic_directory
from dptools.storage.checksums import build_file_record, verify_file
from dptools.storage.checksums import compute_fingerprint as compute_fingerprint
from dptools.storage.stored_names import MANIFEST_SETTINGS, NameMap

MANIFEST_FILENAME = "manifest.json"
# The highest version of any ModelFormat.
_LATEST_VERSION = 1


def is_from_newer_release(directory: Path) -> bool:
    """Return whether the model in `directory` has a format version that no ModelFormat reads."""
    try:
        return json.loads((directory / MANIFEST_FILENAME).read_bytes())["version"] > _LATEST_VERSION
    except (OSError, ValueError, KeyError, TypeError):
        return False


def list_model_files(directory: Path, kind: str | None = None) -> set[str]:
    """Return the relative paths of the files of the model in `directory`, with its manifest.

    The result is empty if there is no valid manifest, or if `kind` is given and differs from its.
    """
    try:
        manifest = json.loads((directory / MANIFEST_FILENAME).read_bytes())
        is_match = manifest["kind"] == kind or kind is None
        return {MANIFEST_FILENAME, *manifest["files"]} if is_match else set()
    except (OSError, ValueError, KeyError, TypeError):
        return set()


def _list_files(directory: Path) -> dict[str, Path]:
    """Return every file under `directory`, keyed by its relative POSIX path."""
    paths = (path for path in sorted(directory.rglob("*")) if path.is_file())
    return {path.relative_to(directory).as_posix(): path for path in paths}


def _get_inode(path: Path) -> int | None:
    """Return the inode number of `path`, or None if it is missing."""
    try:
        return path.stat().st_ino
    except FileNotFoundError:
        return None


@dataclass(frozen=True)
class ModelFormat:
    """The on-disk format of one model type. Error messages refer the user to `build_command`."""

    kind: str
    version: int
    build_command: str

    @property
    def _setting_names(self) -> NameMap:
        return MANIFEST_SETTINGS.get(self.kind, NameMap())

    def check_destination(self, directory: Path) -> None:
        """Reject a `directory` that contains unrelated files, which `create` would delete."""
        if directory.is_file():
            raise UserError(f"{directory} is a file. Specify a directory for the {self.kind}.")
        while (inode := _get_inode(directory)) is not None:
            model_files = list_model_files(directory, self.kind)
            unrelated_files = _list_files(directory).keys() - model_files - {".DS_Store"}
            if not unrelated_files:
                return
            # Otherwise a concurrent writer replaced the directory between the two listings.
            if (inode, model_files) == (
                _get_inode(directory),
                list_model_files(directory, self.kind),
            ):
                raise UserError(
                    f"{directory} contains {min(unrelated_files)}, which writing the {self.kind} "
                    "would delete. Specify a new directory, or empty this one."
                )

    @contextlib.contextmanager
    def create(
        self, directory: Path, settings: dict[str, Any], seed: int | None = None
    ) -> Iterator[Path]:
        """Yield a temporary directory, then write its manifest and rename it to `directory`.

        The block may still add entries to `settings`.
        """
        self.check_destination(directory)
        with create_atomic_directory(directory) as partial_directory:
            yield partial_directory
            manifest = {
                "kind": self.kind,
                "version": self.version,
                "settings": self._setting_names.encode_keys(settings),
                "seed": seed,
                "files": {
                    name: build_file_record(path)
                    for name, path in _list_files(partial_directory).items()
                },
            }
            text = json.dumps(manifest, indent=1, ensure_ascii=False)
            (partial_directory / MANIFEST_FILENAME).write_text(text + "\n", encoding="utf-8")
            # safetensors ignores the umask, so other users could not read a shared model.
            for path in partial_directory.rglob("*.safetensors"):
                path.chmod((partial_directory / MANIFEST_FILENAME).stat().st_mode)
            # The user may have added files to `directory` while the block ran.
            self.check_destination(directory)

    def open(
        self,
        directory: Path,
        editable_patterns: Collection[str] = (),
        verify: Callable[[Path, dict[str, int]], bool] = verify_file,
    ) -> dict[str, Any]:
        """Validate the model in `directory` and return the settings of its manifest.

        Files that match a glob pattern in `editable_patterns` may have changed. `verify` compares
        each other file with its manifest entry.
        """

        def build_error(cause: str) -> UserError:
            return UserError(
                f"The {self.kind} in {directory} {cause}. {self.build_command} makes it."
            )

        try:
            manifest = json.loads((directory / MANIFEST_FILENAME).read_bytes())
            kind, version = manifest["kind"], manifest["version"]
            if kind != self.kind:
                raise build_error(
                    f"is missing: the directory contains another kind of model ({kind})"
                )
            if version not in range(1, self.version + 1):
                raise build_error(
                    f"has format version {version}, and this dptools reads up to {self.version}. "
                    "Upgrade dptools, or train it again"
                )
            for name, expected in manifest["files"].items():
                path = directory / name
                size = path.stat().st_size if path.is_file() else 0
                is_editable = any(fnmatch(name, pattern) for pattern in editable_patterns)
                if size and is_editable:
                    continue
                if size != expected["bytes"] or not path.is_file():
                    raise build_error(
                        f"is corrupt: {name} is missing or truncated. Delete the directory"
                    )
                if not verify(path, expected):
                    raise build_error(
                        f"is corrupt: {name} does not match its checksum. Delete the directory"
                    )
            return self._setting_names.decode_keys(manifest["settings"])
        except (FileNotFoundError, NotADirectoryError):
            raise build_error("is missing or unfinished") from None
        except (ValueError, KeyError, TypeError, AttributeError):
            raise build_error(
                f"is corrupt: {MANIFEST_FILENAME} is unreadable. Delete the directory"
            ) from None
