"""Atomic writes of files and directories.

Each writer has a staging directory of its own beside the destination, and holds a lock on a file in
it. SIGKILL releases the lock, so the next writer can distinguish an abandoned staging directory
from one that is in use.
"""

import contextlib
import errno
import fcntl
import glob
import itertools
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

_LOCK_FILENAME = "lock"
_STAGING_SUFFIX = ".partial"
# Even at 4 bytes per character, the staging directory's name stays below the limit of 255 bytes.
_MAX_NAME_CHARACTERS = 50
_DESCRIPTOR_DIRECTORIES = ("/dev", "/dev/fd", "/proc/self/fd")


def _remove_abandoned_directories(parent: Path, prefix: str) -> None:
    """Delete the staging directories in `parent` that start with `prefix` and are not locked."""
    for directory in parent.glob(f"{glob.escape(prefix)}*{_STAGING_SUFFIX}"):
        with contextlib.suppress(OSError), (directory / _LOCK_FILENAME).open("ab") as lock_file:
            fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(directory)


@contextlib.contextmanager
def create_staging_directory(path: Path) -> Iterator[Path]:
    """Yield a private, empty directory on the file system of `path`, and delete it afterwards."""
    prefix = f".{path.name[:_MAX_NAME_CHARACTERS]}.dptools-"
    path.parent.mkdir(parents=True, exist_ok=True)
    _remove_abandoned_directories(path.parent, prefix)
    while True:
        try:
            directory = Path(tempfile.mkdtemp(_STAGING_SUFFIX, prefix, path.parent))
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(path)) from None
        with contextlib.ExitStack() as stack:
            stack.callback(shutil.rmtree, directory, ignore_errors=True)
            try:
                lock_file = stack.enter_context((directory / _LOCK_FILENAME).open("ab"))
                # Some network file systems do not support locks.
                with contextlib.suppress(OSError):
                    fcntl.flock(lock_file, fcntl.LOCK_EX)
                (directory / "files").mkdir()
            except FileNotFoundError:
                continue  # A concurrent writer deleted the directory before it was locked.
            yield directory / "files"
            return


@contextlib.contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Serialize writers that replace several files of `directory`, if it supports locks."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):
            descriptor = os.open(directory, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


def _copy_permissions(source: Path, destination: Path) -> None:
    """Give `destination` the mode of `source`, if it exists, and if possible its ownership."""
    try:
        status = source.stat()
    except FileNotFoundError:
        return
    # Only root can change the owner, and some file systems have neither owners nor modes.
    for owner_id in (-1, status.st_uid):
        with contextlib.suppress(OSError):
            os.chown(destination, owner_id, status.st_gid)
    # Renaming a directory requires permission to write to it.
    required_mode = stat.S_IRWXU if stat.S_ISDIR(status.st_mode) else 0
    with contextlib.suppress(PermissionError):
        destination.chmod(stat.S_IMODE(status.st_mode) | required_mode)


@contextlib.contextmanager
def open_atomic_file(path: Path) -> Iterator[BinaryIO]:
    """Yield a binary stream whose content replaces `path` if the block does not raise."""
    if path.exists() and (not path.is_file() or str(path.parent) in _DESCRIPTOR_DIRECTORIES):
        # Renaming would replace a named pipe, or the file behind /dev/stdout, not write to it.
        with path.open("ab") as stream:
            yield stream
        return
    path = path.resolve()
    with create_staging_directory(path) as staging_directory:
        new_path = staging_directory / "new"
        with new_path.open("wb") as stream:
            yield stream
        _copy_permissions(path, new_path)
        new_path.replace(path)


def _replace_directory(new_path: Path, path: Path) -> None:
    """Rename `new_path` to `path`, after moving any directory at `path` beside `new_path`."""
    # A concurrent writer may rename its own directory to `path` between the two renames.
    for attempt in itertools.count():
        try:
            new_path.rename(path)
            return
        except OSError as error:
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
                raise
        with contextlib.suppress(FileNotFoundError):
            path.rename(new_path.with_name(f"old-{attempt}"))


@contextlib.contextmanager
def create_atomic_directory(path: Path) -> Iterator[Path]:
    """Yield an empty directory that replaces `path` if the block does not raise."""
    path = path.resolve()
    with create_staging_directory(path) as staging_directory:
        new_path = staging_directory / "new"
        new_path.mkdir()
        yield new_path
        _copy_permissions(path, new_path)
        _replace_directory(new_path, path)
