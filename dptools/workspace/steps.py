"""Execution of Makefile steps: locked, timed, and skipped if their inputs are unchanged.

Make compares only modification times, which change when a directory is copied or a file is touched.
So each step records the fingerprints of its inputs, and if they all still match, it only updates
the modification time of its target. A target that differs from its record, or has none, may be the
user's file, so it is moved to the backup directory before it is rebuilt.
"""

import contextlib
import itertools
import json
import logging
import resource
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from dptools.errors import UserError
from dptools.runtime.subprocesses import describe_exit
from dptools.storage.atomic import open_atomic_file
from dptools.storage.checksums import compute_fingerprint
from dptools.storage.manifest import MANIFEST_FILENAME
from dptools.workspace.approvals import require_approval
from dptools.workspace.changes import ChangeDetector, match_inputs
from dptools.workspace.layout import Workspace
from dptools.workspace.locking import wait_for_lock
from dptools.workspace.records import (
    StepRecord,
    get_record_key,
    get_record_path,
    read_step_record,
)

logger = logging.getLogger(__name__)

_MAXRSS_UNIT_BYTES = 1 if sys.platform == "darwin" else 1024


@contextlib.contextmanager
def _back_up_output(workspace: Workspace, output: Path) -> Iterator[None]:
    """Move the file or directory `output` to the backup directory, and back if the block raises."""
    key = get_record_key(workspace, output)
    candidates = (workspace.backup_directory / f"{key}.{index}" for index in itertools.count(1))
    backup = next(path for path in candidates if not path.exists(follow_symlinks=False))
    backup.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(output, backup)
    logger.warning(f"{output} was modified, or no finished step wrote it. Moved it to {backup}.")
    try:
        yield
    except BaseException:
        if not output.exists():
            shutil.move(backup, output)
            logger.warning(f"Moved {backup} back to {output}.")
        raise


def _write_record(workspace: Workspace, record: StepRecord) -> None:
    record_path = get_record_path(workspace, record["target"])
    if record_path.is_symlink():
        record_path.unlink()
    with open_atomic_file(record_path) as stream:
        stream.write(json.dumps(record, indent=1).encode())


def _run_command(command: str, stdout: BinaryIO | None, target: Path, lock_descriptor: int) -> None:
    """Run a step's shell command. Raise UserError if it fails, or SystemExit after SIGINT."""
    arguments = ["bash", "-o", "pipefail", "-c", command]
    # The command inherits the lock, since it may outlive this process.
    with subprocess.Popen(
        arguments, stdin=subprocess.DEVNULL, stdout=stdout, pass_fds=[lock_descriptor]
    ) as process:
        try:
            exit_status = process.wait()
        except SystemExit:
            process.terminate()
            raise
    if exit_status in (-signal.SIGINT, 128 + signal.SIGINT):
        raise SystemExit(128 + signal.SIGINT)
    if exit_status:
        raise UserError(
            f"{target} was not built: its command {describe_exit(exit_status)}. "
            "Fix the cause, and run make again to resume."
        )


def run_step(workspace: Workspace, target: Path, inputs: Sequence[Path], command: str) -> None:
    """Build `target` from `inputs` with the shell command `command`, unless it is up to date.

    The command's standard output becomes the target. If the target is a manifest, the command
    writes the manifest's directory itself.
    """
    target_key = get_record_key(workspace, target)
    lock_path = workspace.steps_directory / f".{get_record_path(workspace, target_key).stem}.lock"
    lock_path.parent.mkdir(parents=True, exist_ok=True)
    with lock_path.open("ab") as lock_file:
        message = f"[{target_key}] Waiting for another process that is building this target."
        wait_for_lock(lock_file.fileno(), message)
        _build_target(workspace, target, inputs, command, lock_file.fileno())


def _build_target(
    workspace: Workspace, target: Path, inputs: Sequence[Path], command: str, lock_descriptor: int
) -> None:
    """Run `command` and write the step's record, or only touch `target` if it is up to date."""
    target_key, detector = get_record_key(workspace, target), ChangeDetector(workspace)
    input_fingerprints = detector.compute_input_fingerprints(inputs)
    edit_fingerprints = detector.compute_edit_fingerprints(input_fingerprints)
    record = read_step_record(get_record_path(workspace, target_key))
    if (
        record
        and match_inputs(record, input_fingerprints)
        and record.get("edits", {}) == edit_fingerprints
        and detector.is_output_intact(record)
    ):
        # A file in the work directory that is no longer an input must not keep the target stale.
        current_inputs = input_fingerprints | {
            key: fingerprints
            for key, fingerprints in record["inputs"].items()
            if key in input_fingerprints or not (workspace.root / key).exists()
        }
        if current_inputs != record["inputs"]:
            _write_record(workspace, record | {"inputs": current_inputs})
        target.touch()
        return

    for key in input_fingerprints:
        if key.startswith("settings/"):
            require_approval(workspace, key.removeprefix("settings/"))
    is_directory = target.name == MANIFEST_FILENAME
    output = target.parent if is_directory else target
    logger.info(f"[{get_record_key(workspace, output)}]")
    start_time = time.monotonic()
    with contextlib.ExitStack() as stack:
        has_content = (
            any(output.glob("*")) if is_directory else output.exists(follow_symlinks=False)
        )
        if has_content and (not record or detector.find_modified_files(record)):
            stack.enter_context(_back_up_output(workspace, output))
        stdout = None if is_directory else stack.enter_context(open_atomic_file(target))
        _run_command(command, stdout, target, lock_descriptor)
    record = {
        "target": target_key,
        "seconds": round(time.monotonic() - start_time, 2),
        "peak_bytes": resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * _MAXRSS_UNIT_BYTES,
        "ended": time.time(),
        "inputs": input_fingerprints,
        "edits": edit_fingerprints,
        "output": compute_fingerprint(target),
    }
    _write_record(workspace, record)
