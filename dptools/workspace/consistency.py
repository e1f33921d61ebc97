"""The check that keeps inference from loading the models of a partly rebuilt work directory."""

import shlex
from pathlib import Path

from dptools.errors import UserError
from dptools.storage.manifest import MANIFEST_FILENAME, is_from_newer_release
from dptools.workspace.layout import Workspace
from dptools.workspace.records import find_stale_targets, get_record_key

# The Make target that builds a model, where it is not the name of the model's top directory.
_STAGE_OVERRIDES = {f"lm/inserted/{MANIFEST_FILENAME}": "detect"}


def format_rebuild_command(workspace: Workspace, targets: list[Path]) -> str:
    """Return the make command that brings `targets` up to date."""
    keys = [get_record_key(workspace, target) for target in targets]
    goals = [_STAGE_OVERRIDES.get(key, key.partition("/")[0]) for key in keys]
    # A stage omits the built-in models that a command replaces, and the variants not selected.
    has_command = any(
        workspace.read_setting(f"{stage}_COMMAND") for stage in ("ANNOTATE", "DETECT", "TRANSLATE")
    )
    if has_command or any("/variants/" in key for key in keys):
        goals = list(map(str, targets))
    return shlex.join(["make", *dict.fromkeys(goals), f"WORK={workspace.root}"])


def require_current_models(workspace: Workspace, *paths: Path) -> None:
    """Raise UserError if a model directory or file in `paths` is stale.

    A model without a step record, such as a packed one, is never stale. A model from a newer
    release is left for its loader to reject, because the fix is an upgrade and not a rebuild.
    """
    stale_targets = find_stale_targets(workspace)
    stale_models = {
        path: target
        for path in paths
        for target in (path, path / MANIFEST_FILENAME)
        if target in stale_targets
    }
    if stale_models and not any(map(is_from_newer_release, stale_models)):
        raise UserError(
            f"{next(iter(stale_models))} is out of date: it was not built from the current "
            f"corpus, settings and models of {workspace.root}. To finish the rebuild, run: "
            f"{format_rebuild_command(workspace, list(stale_models.values()))}"
        )
