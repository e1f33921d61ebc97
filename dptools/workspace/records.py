"""Step records, and the staleness that follows from them.

A record has the fingerprints of a finished step's inputs and target. This module reads only
records, settings and manifests, so its cost does not depend on the size of the corpus.
"""

import json
import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from dptools.storage.checksums import compute_fingerprint
from dptools.storage.manifest import MANIFEST_FILENAME
from dptools.workspace.layout import Workspace

type StepRecord = dict[str, Any]

# Make parses target names, so they exclude its metacharacters and the shell's.
TARGET_KEY_PATTERN = re.compile(r"\w[\w.+-]*(/\w[\w.+-]*)*")
_RECORD_FIELD_TYPES = {"target": str, "inputs": dict, "output": dict, "ended": float}


def get_record_key(workspace: Workspace, path: Path) -> str:
    """Return a key for `path` that is unchanged if the work directory or the user's files move."""
    path = Path(os.path.abspath(path))  # noqa: PTH100
    root = Path(os.path.abspath(workspace.root))  # noqa: PTH100
    return path.relative_to(root).as_posix() if path.is_relative_to(root) else path.name


def get_record_path(workspace: Workspace, target_key: str) -> Path:
    """Return the path of the record of the step that builds `target_key`."""
    return workspace.steps_directory / f"{target_key.replace('/', '--')}.json"


def read_json_object(path: Path) -> dict[str, Any]:
    """Return the object in `path`, or {} if the file is missing or malformed."""
    try:
        content = json.loads(path.read_bytes())
    except FileNotFoundError, NotADirectoryError, ValueError:
        return {}
    return content if isinstance(content, dict) else {}


def read_step_record(path: Path) -> StepRecord | None:
    """Return the record in `path`, or None if it is missing or malformed."""
    record = read_json_object(path)
    is_valid = all(
        isinstance(record.get(name), type_) for name, type_ in _RECORD_FIELD_TYPES.items()
    )
    return record if is_valid and TARGET_KEY_PATTERN.fullmatch(record["target"]) else None


def read_step_records(workspace: Workspace) -> list[StepRecord]:
    """Return the target, seconds and peak memory of each finished step, in order of completion."""
    records = filter(None, map(read_step_record, workspace.steps_directory.glob("*.json")))
    return sorted(records, key=lambda record: record["ended"])


def add_dependents(records: Mapping[str, StepRecord], keys: Collection[str]) -> set[str]:
    """Return `keys` and the targets that were built from them, even transitively."""
    closure, added = set(keys), set(keys)
    while added:
        added = {key for key in records.keys() - closure if added & records[key]["inputs"].keys()}
        closure |= added
    return closure


def find_stale_targets(workspace: Workspace) -> set[Path]:
    """Return the targets that were built from an earlier corpus, setting or model.

    A model whose manifest differs from the recorded one is also stale.
    """
    records = {record["target"]: record for record in read_step_records(workspace)}
    fingerprints = {key: record["output"] for key, record in records.items()}
    manifest_keys = [key for key in records if key.endswith(MANIFEST_FILENAME)]
    setting_keys = [f"settings/{path.name}" for path in workspace.settings_directory.glob("[!.]*")]
    for key in manifest_keys + setting_keys:
        if (path := workspace.root / key).is_file():
            fingerprints[key] = compute_fingerprint(path)
    changed_keys = [
        key
        for key, record in records.items()
        if record["output"] != fingerprints[key]
        or any(
            record["inputs"][input_key] != [fingerprints[input_key]]
            for input_key in record["inputs"].keys() & fingerprints
        )
    ]
    return {workspace.root / key for key in add_dependents(records, changed_keys)}
