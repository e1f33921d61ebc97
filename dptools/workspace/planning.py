"""Selection of the steps that Make must run although modification times may say otherwise."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from dptools.storage.manifest import MANIFEST_FILENAME
from dptools.workspace.changes import ChangeDetector, match_inputs
from dptools.workspace.layout import STAGE_DIRECTORIES, Workspace
from dptools.workspace.records import (
    TARGET_KEY_PATTERN,
    StepRecord,
    add_dependents,
    find_stale_targets,
    get_record_key,
    read_step_records,
)

_TARGET_PATTERNS = "*", f"*/{MANIFEST_FILENAME}", f"*/*/{MANIFEST_FILENAME}"


def _list_possible_targets(workspace: Workspace) -> set[str]:
    """Return the keys of the existing paths at which a step could have its target."""
    keys = (
        path.relative_to(workspace.root).as_posix()
        for directory in STAGE_DIRECTORIES
        for pattern in _TARGET_PATTERNS
        for path in (workspace.root / directory).glob(pattern)
        if not path.is_dir()
    )
    return set(filter(TARGET_KEY_PATTERN.fullmatch, keys))


def find_forced_targets(
    workspace: Workspace,
    detector: ChangeDetector,
    external_inputs: Mapping[Path, Sequence[Path]],
    changed_settings: Collection[str],
) -> set[str]:
    """Return the keys of the targets whose steps must compare their fingerprints.

    These are the targets that are stale, modified or without a record, those that depend on a
    changed file in `external_inputs` or on `changed_settings`, and all their dependents.
    """
    records = {record["target"]: record for record in read_step_records(workspace)}
    inputs_by_key = {
        get_record_key(workspace, target): paths for target, paths in external_inputs.items()
    }

    def is_unchanged(record: StepRecord) -> bool:
        fingerprints = detector.compute_input_fingerprints(inputs_by_key.get(record["target"], ()))
        return (
            fingerprints.keys() <= record["inputs"].keys()
            and match_inputs(record, fingerprints)
            and detector.is_output_intact(record)
            and detector.compute_edit_fingerprints(record["inputs"]) == record.get("edits", {})
        )

    keys = {key for key, record in records.items() if not is_unchanged(record)}
    keys |= {get_record_key(workspace, path) for path in find_stale_targets(workspace)}
    keys |= _list_possible_targets(workspace) - records.keys()
    setting_keys = {f"settings/{name}" for name in changed_settings}
    return add_dependents(records, keys | setting_keys) - setting_keys
