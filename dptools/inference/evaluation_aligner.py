"""Word alignments and pronoun labels for APT and AZPT, from a work directory's models."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

from dptools.alignment.model import Aligner
from dptools.alignment.symmetrize import symmetrize_links
from dptools.formats.escapes import unescape_text
from dptools.metrics.aligned import (
    AlignedTranslation,
    SourceSentence,
    build_source_corpus,
    build_translations,
)
from dptools.metrics.config import SYMMETRIZATION
from dptools.metrics.test_set import PronounTestSet
from dptools.nn.config import AUTO_DEVICE, DeviceConfig
from dptools.storage.manifest import MANIFEST_FILENAME, compute_fingerprint
from dptools.text.inventory import INVENTORY
from dptools.text.marks import Mark, MarkedLine
from dptools.text.raw_lines import RawLines
from dptools.text.truecase import Truecaser
from dptools.workspace.layout import Workspace
lazy from dptools.inference.annotator import Annotator


class EvaluationAligner:
    """Aligns references and system outputs with their source, for the pronoun metrics."""

    def __init__(self, workspace: Workspace, device_config: DeviceConfig = AUTO_DEVICE) -> None:
        """Load the aligner. `device_config` applies to the position model, if labels need it."""
        self._workspace, self._device_config = workspace, device_config
        self._aligner = Aligner.load(workspace.aligner_directory)
        self._truecaser = Truecaser(workspace.truecaser_path)

    @cached_property
    def _aligner_id(self) -> str:
        """The aligner's name in score signatures. Only scores from one aligner are comparable."""
        fingerprint = compute_fingerprint(self._workspace.aligner_directory / MANIFEST_FILENAME)
        return f"model-{fingerprint['crc32']:08x}"

    def align_translations(
        self, source: Sequence[SourceSentence], lines: Sequence[str]
    ) -> list[AlignedTranslation]:
        """Tokenize the raw translations in `lines`, and align them with `source`."""
        target = self._truecaser.truecase_raw_lines(lines)
        directional_links = self._aligner.align(build_source_corpus(source), target)
        return build_translations(target, symmetrize_links(*directional_links, SYMMETRIZATION))

    def _project_labels(
        self, lines: Sequence[str], reference: Sequence[str]
    ) -> list[SourceSentence]:
        """Label the raw source `lines` with the pronouns projected from `reference`."""
        raw_lines = RawLines(lines)
        annotated = Annotator(self._workspace, self._device_config).annotate_batch(
            raw_lines, reference
        )
        insertions, roles = annotated.insertions, annotated.roles
        columns = insertions.rows, insertions.positions, insertions.pronoun_ids
        labels = defaultdict(list)
        for row, position, pronoun_id, role in zip(
            *(column.tolist() for column in columns), roles, strict=True
        ):
            labels[row].append(Mark(position, INVENTORY.pronouns[pronoun_id].text, role))
        return [
            SourceSentence.from_words(unescape_text(tokens).split(), labels[row])
            for row, tokens in enumerate(raw_lines.tokens.to_lines())
        ]

    def build_test_set(
        self, lines: Sequence[MarkedLine], reference: Sequence[str] | None
    ) -> PronounTestSet:
        """Build a test set. If no line has a label, labels are projected from `reference`."""
        is_projected = reference is not None and not any(line.marks for line in lines)
        if reference is not None and is_projected:
            source = self._project_labels([line.text for line in lines], reference)
        else:
            source = [SourceSentence.from_raw_line(line) for line in lines]
        aligned = None if reference is None else self.align_translations(source, reference)
        return PronounTestSet(source, aligned, self._aligner_id, is_projected)
