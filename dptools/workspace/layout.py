"""The layout of a work directory. The Makefiles in pipelines/ build the same paths."""

import os
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path


class PhraseBasedSystem(StrEnum):
    """The four systems of Wang et al. 2016, table 2."""

    BASELINE = "baseline"
    TABLE = "table"
    GENERATED = "generated"
    ORACLE = "oracle"


class PackedPart(StrEnum):
    """A group of models that dp-pack can export. A seq2seq part has the name of its task."""

    RESTORE = "restore"
    SMT = "smt"
    NEURAL = "neural"
    SUMMARIZE = "summarize"
    ANSWER = "answer"


# The title of each system in reports.
SYSTEM_TITLES: dict[str, str] = {
    PhraseBasedSystem.BASELINE: "Baseline",
    PhraseBasedSystem.TABLE: "+ pronoun-inserted table",
    PhraseBasedSystem.GENERATED: "+ generated pronouns in the input",
    PhraseBasedSystem.ORACLE: "Oracle (gold pronouns in the input)",
}
# The titles of the outputs of TRANSLATE_COMMAND.
EXTERNAL_SYSTEMS = {
    "outside": "Your translator",
    "outside-restored": "Your translator, with restored pronouns",
}
# The default system for each pronoun mode, keyed by the value of --pronouns.
DEFAULT_SYSTEMS = {
    "restore": PhraseBasedSystem.GENERATED,
    "none": PhraseBasedSystem.BASELINE,
    "given": PhraseBasedSystem.ORACLE,
}
# The seq2seq tasks. Each names a subdirectory and a Make target.
NEURAL, SUMMARIZE, ANSWER = "neural", "summarize", "answer"
# The subdirectories that contain the targets of steps.
STAGE_DIRECTORIES = (
    *("download", "corpus", "prepare", "align", "lm", "annotate", "detect", "translate"),
    *(NEURAL, SUMMARIZE, ANSWER),
)
# The subdirectories that the pipeline writes. Other entries of a work directory are the user's.
PIPELINE_DIRECTORIES = (*STAGE_DIRECTORIES, "settings", "steps")
# The files in a model directory that users may edit or replace.
EDITABLE_PATTERNS = "moses.ini", "*-table.gz*"


@dataclass(frozen=True)
class Workspace:
    """The paths in the work directory `root`. They need not exist."""

    root: Path

    def get_corpus_directory(self, split: str) -> Path:
        """Return the directory of a split's ingested raw text."""
        return self.root / "corpus" / split

    @property
    def truecaser_path(self) -> Path:
        return self.root / "prepare" / "truecase-model"

    @property
    def aligner_directory(self) -> Path:
        return self.root / "align" / "model"

    @property
    def annotator_directory(self) -> Path:
        return self.root / "annotate" / "model"

    def get_lm_directory(self, name: str) -> Path:
        """Return the directory of the language model `name`: zh, en or inserted."""
        return self.root / "lm" / name

    @property
    def detector_directory(self) -> Path:
        return self.root / "detect" / "model"

    def get_system_directory(self, name: str) -> Path:
        """Return the directory of the tuned phrase-based system `name`."""
        return self.root / "translate" / name

    def get_variant_directory(self, task: str, name: str) -> Path:
        """Return the directory of the seq2seq model variant `name` for `task`."""
        return self.root / task / "variants" / name

    def list_variants(self, task: str) -> list[str]:
        """Return the names of the trained variants for `task`, the sentence-level one first."""
        names = (
            path.parent.name for path in (self.root / task).glob("variants/[!.]*/manifest.json")
        )
        return sorted(names, key=lambda name: (name != "sentence", name))

    def get_annotated_path(self, split: str) -> Path:
        """Return the path of a split's source with pronouns projected from its translation."""
        return self.root / "annotate" / f"{split}.zh"

    def get_restored_path(self, split: str) -> Path:
        """Return the path of a split's source with the detector's pronouns."""
        return self.root / "detect" / f"{split}.zh"

    def get_translation_path(self, split: str, system: str) -> Path:
        """Return the path of a split's translation by a phrase-based or external system."""
        return self.root / "translate" / f"{split}.{system}.en"

    def get_neural_translation_path(self, split: str, variant: str) -> Path:
        """Return the path of a split's translation by a seq2seq model variant."""
        return self.root / NEURAL / f"{split}.{variant}.en"

    @property
    def steps_directory(self) -> Path:
        return self.root / "steps"

    @property
    def backup_directory(self) -> Path:
        return self.root / "backup"

    @property
    def settings_directory(self) -> Path:
        return self.root / "settings"

    def read_setting(self, name: str) -> str:
        """Return the stored value of the setting `name` as Make reads it, or "" if it has none."""
        path = self.settings_directory / name
        content = path.read_bytes() if path.exists() else b""
        return os.fsdecode(content).rstrip("\n").replace("\n", " ")
