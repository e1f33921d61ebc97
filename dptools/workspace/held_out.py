"""Read access to the texts and stage outputs of a work directory's dev and test splits."""

import json
from functools import cached_property
from pathlib import Path
from typing import Any

from dptools.datasets.ingest import (
    FORMAT,
    GOLD_FILE,
    SOURCE_FILE,
    TARGET_FILE,
    list_reference_files,
)
from dptools.errors import UserError
from dptools.formats.lines import read_derived_batches, require_equal_lengths
from dptools.workspace.layout import (
    EXTERNAL_SYSTEMS,
    NEURAL,
    SYSTEM_TITLES,
    PhraseBasedSystem,
    Workspace,
)
from dptools.workspace.records import find_stale_targets

HELD_OUT_SPLITS = ("dev", "test")
ANNOTATION, DETECTION = "Annotation", "Detection"


class HeldOutSplit:
    """The texts of one split, and the outputs of those stages that have run and are not stale."""

    def __init__(self, workspace: Workspace, split: str) -> None:
        self.name, self._workspace = split, workspace
        self._corpus_directory = workspace.get_corpus_directory(split)
        self._line_count = FORMAT.open(self._corpus_directory)["lines"]
        self._stage_paths = {
            ANNOTATION: workspace.get_annotated_path(split),
            DETECTION: workspace.get_restored_path(split),
        }
        self._stale_targets = find_stale_targets(workspace)
        self.has_gold = (self._corpus_directory / GOLD_FILE).exists()
        self.source = self._read_lines(self._corpus_directory / SOURCE_FILE)
        self.target = self._read_lines(self._corpus_directory / TARGET_FILE)
        self.references = [
            self._read_lines(path) for path in list_reference_files(self._corpus_directory)
        ]

    def _is_up_to_date(self, path: Path) -> bool:
        """Return whether `path` is usable. A stale file would be scored against the wrong text."""
        return path.exists() and path not in self._stale_targets

    def _read_lines(self, path: Path) -> list[str]:
        """Read a file that must have as many lines as the split."""
        lines = [line for batch in read_derived_batches(path) for line in batch]
        source_path = self._corpus_directory / SOURCE_FILE
        require_equal_lengths([(path, len(lines)), (source_path, self._line_count)])
        return lines

    @cached_property
    def marked_lines(self) -> dict[str, list[str]]:
        """The marked source lines, keyed by the stage that marked them."""
        return {
            stage: self._read_lines(path)
            for stage, path in self._stage_paths.items()
            if self._is_up_to_date(path)
        }

    @cached_property
    def labels(self) -> list[str] | None:
        """The source lines with gold labels, or else with projected labels, or else None."""
        if self.has_gold:
            return self._read_lines(self._corpus_directory / GOLD_FILE)
        return self.marked_lines.get(ANNOTATION)

    @property
    def label_type(self) -> str:
        """The origin of `labels`, for display."""
        return "gold labels" if self.has_gold else "projected labels"

    @property
    def scorable_stages(self) -> dict[str, list[str]]:
        """The entries of `marked_lines` that can be scored against labels other than their own."""
        outputs = self.marked_lines.items() if self.labels else ()
        return {stage: lines for stage, lines in outputs if lines is not self.labels}

    @cached_property
    def translations(self) -> dict[str, list[str]]:
        """The output lines of every translation system, keyed by the system's title."""
        workspace = self._workspace
        paths = {
            title: workspace.get_translation_path(self.name, system)
            for system, title in (SYSTEM_TITLES | EXTERNAL_SYSTEMS).items()
            if self.has_gold or system != PhraseBasedSystem.ORACLE
        }
        for variant in workspace.list_variants(NEURAL):
            paths[f"Neural, {variant}"] = workspace.get_neural_translation_path(self.name, variant)
        return {
            title: self._read_lines(path)
            for title, path in paths.items()
            if self._is_up_to_date(path)
        }

    def read_records(self, stage: str) -> list[dict[str, Any]]:
        """Return the JSONL record of each line from `stage`, or [] if they are missing or stale."""
        path = self._stage_paths[stage].with_suffix(".jsonl")
        lines = self._read_lines(path) if self._is_up_to_date(path) else []
        records = []
        for line_number, line in enumerate(lines, 1):
            try:
                record = json.loads(line)
            except ValueError:
                record = None
            if not isinstance(record, dict) or not {"text", "marks"} <= record.keys():
                raise UserError(
                    f"{path}, line {line_number}: expected a JSON object with the keys text and "
                    "marks. Delete the file, and run make again."
                )
            records.append(record)
        return records
