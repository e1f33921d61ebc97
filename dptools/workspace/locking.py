"""Exclusive use of a work directory by one run of Make.

Make cannot hold a file lock itself, and macOS has no flock(1). So a detached process inherits the
lock, and exits when Make does.
"""

import contextlib
import errno
import fcntl
import itertools
import logging
import os
import socket
import subprocess
import sys
from collections.abc import Collection
from pathlib import Path

from dptools.errors import UserError
from dptools.workspace import lock_holder
from dptools.workspace.layout import Workspace

logger = logging.getLogger(__name__)

# Every work directory has one of these.
_MARKER_PATHS = "settings/.lock-0", "settings/CORPUS", "steps/corpus--train--manifest.json.json"
_IGNORED_NAMES = {".DS_Store", ".gitignore", ".gitkeep", "lost+found"}
_MAX_OWNER_BYTES = 512


def check_work_directory(workspace: Workspace) -> None:
    """Raise UserError unless the root of `workspace` is new, empty or a work directory."""
    root, settings_directory = workspace.root, workspace.settings_directory
    if not root.exists():
        return
    if not root.is_dir():
        raise UserError(f"WORK={root} is a file. Set WORK to a new or empty directory.")
    names = {path.name for path in root.iterdir()} - _IGNORED_NAMES
    # A concurrent run creates the settings directory just before its lock file.
    if settings_directory.is_dir() and not any(settings_directory.iterdir()):
        names.discard(settings_directory.name)
    if names and not any((root / path).exists() for path in _MARKER_PATHS):
        raise UserError(
            f"WORK={root} contains {min(names)}, and is not a work directory. "
            "Set WORK to a new or empty directory."
        )
    for path in settings_directory.glob("*"):
        if path.is_symlink() and not path.name.startswith("."):
            raise UserError(f"The setting {path} is a symbolic link. Replace it with a file.")


def try_lock(descriptor: int) -> bool:
    """Lock a file exclusively without blocking. Return False if another process holds it."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError:
        pass  # Some network file systems do not support locks.
    return True


def wait_for_lock(descriptor: int, message: str) -> None:
    """Lock a file exclusively, and log `message` if that blocks."""
    if not try_lock(descriptor):
        logger.info(message)
        fcntl.flock(descriptor, fcntl.LOCK_EX)


def _open_lock_file(path: Path) -> int | None:
    """Return a descriptor of `path`, or None if a read-only directory does not contain it."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        return os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EROFS):
            raise
    return os.open(path, os.O_RDONLY) if path.is_file() else None


def _wait_for_orphaned_steps(workspace: Workspace) -> None:
    """Block until the steps that outlived a killed Make have exited."""
    for path in filter(Path.is_file, workspace.steps_directory.glob(".*.lock")):
        with path.open("rb") as stream:
            wait_for_lock(stream.fileno(), f"Waiting for a step of an earlier make: {path}")


def lock_workspace(workspace: Workspace, make_pid: int, ancestor_pids: Collection[int]) -> None:
    """Block until `workspace` is free, and lock it until the process `make_pid` exits.

    If a Make in `ancestor_pids` holds the lock, its recursive runs share the lock of the next
    depth. So they exclude each other, but do not deadlock with their ancestor.
    """

    def format_owner(pid: int) -> str:
        return f"PID {pid} on {socket.gethostname()}"

    check_work_directory(workspace)
    for depth in itertools.count():
        descriptor = _open_lock_file(workspace.settings_directory / f".lock-{depth}")
        if descriptor is None:
            return
        with os.fdopen(descriptor, "rb") as stream:
            if not try_lock(descriptor):
                owner = stream.read(_MAX_OWNER_BYTES).decode(errors="replace")
                if owner == format_owner(make_pid):
                    return  # Make restarts itself after it rebuilds an included file.
                if owner in map(format_owner, ancestor_pids):
                    continue
                wait_for_lock(
                    descriptor, f"Waiting for the make that uses {workspace.root}: {owner}."
                )
            with contextlib.suppress(OSError):  # The descriptor may be read-only.
                os.ftruncate(descriptor, 0)
                os.pwrite(descriptor, format_owner(make_pid).encode(), 0)
            if depth == 0:
                _wait_for_orphaned_steps(workspace)
            subprocess.Popen(
                [sys.executable, "-I", "-S", lock_holder.__file__, str(make_pid)],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[descriptor],
                start_new_session=True,
            )
            return
