"""Export of the models that inference needs from a work directory, without the corpora."""

import json
import logging
import shutil
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from dptools.errors import UserError
from dptools.seq2seq.variants import Variant
from dptools.storage.checksums import verify_whole_file
from dptools.storage.manifest import MANIFEST_FILENAME, ModelFormat
from dptools.workspace.layout import EDITABLE_PATTERNS, PackedPart, PhraseBasedSystem, Workspace
from dptools.workspace.records import find_stale_targets

logger = logging.getLogger(__name__)

FORMAT = ModelFormat("packed model", 1, "`dp-pack`")
# Not packed: queries read only the language model's binary file.
_ARPA_FILE = "model.arpa"
# The kinds of model from which word sequences of the training text can be recovered.
_TRAINING_TEXT_KINDS = {"phrase model": "phrase tables", "language model": "n-gram models"}


def _read_manifest(directory: Path) -> tuple[ModelFormat, dict[str, Any]]:
    """Return the format and the manifest of the model in `directory`, of any kind."""
    try:
        manifest = json.loads((directory / MANIFEST_FILENAME).read_bytes())
        return ModelFormat(manifest["kind"], manifest["version"], "make"), manifest
    except ValueError, KeyError, TypeError:
        raise UserError(
            f"{directory / MANIFEST_FILENAME} is unreadable. Delete its directory, and run make "
            "again."
        ) from None


def _read_settings(directory: Path) -> dict[str, Any]:
    """Validate the model in `directory`, and return its settings."""
    return _read_manifest(directory)[0].open(directory)


def _list_part_directories(workspace: Workspace, part: PackedPart) -> list[Path]:
    """Return the model directories of `part`, or [] if it is optional and untrained."""
    if part == PackedPart.RESTORE:
        detector = workspace.detector_directory
        uses_lm = (detector / MANIFEST_FILENAME).is_file() and _read_settings(detector)["uses_lm"]
        return [detector, workspace.get_lm_directory("inserted")] if uses_lm else [detector]
    if part != PackedPart.SMT:
        return [
            workspace.get_variant_directory(part, name) for name in workspace.list_variants(part)
        ]
    systems = [
        workspace.get_system_directory(name)
        for name in PhraseBasedSystem
        if workspace.get_system_directory(name).is_dir()
    ]
    tables = sorted(workspace.root.glob("translate/tables/[!.]*"))
    return [*systems, *tables, workspace.get_lm_directory("en")] if systems else []


def _needs_detector(workspace: Workspace, part: PackedPart) -> bool:
    """Return whether any model of `part` reads the pronouns that the detector restores."""
    return part in (PackedPart.RESTORE, PackedPart.SMT) or any(
        Variant.parse(_read_settings(directory)["variant"]).needs_detector
        for directory in _list_part_directories(workspace, part)
    )


def _select_directories(workspace: Workspace, parts: Collection[PackedPart]) -> Iterator[Path]:
    """Yield the model directories to pack. Raise UserError if one is missing or stale."""
    stale_targets = find_stale_targets(workspace)
    if any(_needs_detector(workspace, part) for part in parts):
        parts = [*parts, PackedPart.RESTORE]
    for part in PackedPart:
        if parts and part not in parts:
            continue
        directories = _list_part_directories(workspace, part)
        if not directories and part in parts:
            raise UserError(f"{workspace.root} has no {part} model. Train it with make first.")
        for directory in directories:
            if (
                directory / MANIFEST_FILENAME in stale_targets
                or not (directory / MANIFEST_FILENAME).is_file()
            ):
                raise UserError(
                    f"{directory} is missing or out of date. Rebuild it with make, or exclude it "
                    "with --only."
                )
            yield directory


def _copy_model(source: Path, destination: Path) -> None:
    """Verify all bytes of a model directory, and copy it without its ARPA and hidden files."""
    # A table's index has a manifest of its own, which is current even if the table was edited.
    for path in source.glob(f"[!.]*/{MANIFEST_FILENAME}"):
        _read_manifest(path.parent)[0].open(path.parent, verify=verify_whole_file)
    model_format, manifest = _read_manifest(source)
    model_format.open(source, [*EDITABLE_PATTERNS, _ARPA_FILE], verify_whole_file)
    shutil.copytree(source, destination, ignore=shutil.ignore_patterns(_ARPA_FILE, ".*"))
    if manifest["files"].pop(_ARPA_FILE, None):
        (destination / MANIFEST_FILENAME).write_text(
            json.dumps(manifest, indent=1) + "\n", encoding="utf-8"
        )


def _warn_of_training_text(root: Path, directories: Collection[Path]) -> None:
    """Name those of `directories`, relative to `root`, that contain text of the training corpus."""
    kinds = {directory: _read_manifest(root / directory)[0].kind for directory in directories}
    for kind, description in _TRAINING_TEXT_KINDS.items():
        if names := [str(directory) for directory in directories if kinds[directory] == kind]:
            logger.warning(
                f"The packed {description} ({', '.join(names)}) contain training text, including "
                "whole lines. Share them only where you may share the corpus."
            )


def pack_models(
    workspace: Workspace, output_directory: Path, parts: Collection[PackedPart]
) -> None:
    """Copy the models of `parts`, or all trained models if it is empty, to `output_directory`."""
    directories = [
        directory.relative_to(workspace.root) for directory in _select_directories(workspace, parts)
    ]
    settings = {"folders": [directory.as_posix() for directory in directories]}
    with FORMAT.create(output_directory, settings) as partial_directory:
        for directory in directories:
            _copy_model(workspace.root / directory, partial_directory / directory)
    byte_count = sum(path.stat().st_size for path in output_directory.rglob("*") if path.is_file())
    logger.info(f"Packed {', '.join(map(str, directories))}: {byte_count / 1e6:,.0f} MB.")
    _warn_of_training_text(output_directory, directories)
