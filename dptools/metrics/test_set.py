"""A test set for APT and AZPT, with the provenance of its labels, roles and links."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from dptools.metrics.aligned import AlignedTranslation, SourceSentence
from dptools.metrics.apt import compute_apt
from dptools.metrics.azpt import compute_azpt, infer_missing_roles, select_scorable_marks
from dptools.metrics.config import AptConfig, AzptRules
from dptools.metrics.statistics import Statistics


def _count_missing_roles(source: Sequence[SourceSentence]) -> int:
    return sum(
        label.role is None for sentence in source for label in select_scorable_marks(sentence)
    )


@dataclass(frozen=True)
class PronounTestSet:
    """Labeled source sentences and an optional aligned reference."""

    source: Sequence[SourceSentence]
    reference: Sequence[AlignedTranslation] | None
    # The signature's name for the aligner. "given" means links that the user supplied.
    aligner_name: str = "given"
    # Whether the labels were projected from the reference.
    is_projected: bool = False

    @cached_property
    def source_with_roles(self) -> Sequence[SourceSentence]:
        """The source, with missing roles inferred from the reference if there is one."""
        if self.reference is None:
            return self.source
        return list(map(infer_missing_roles, self.source, self.reference, strict=True))

    @property
    def _label_provenance(self) -> str:
        if self.is_projected:
            return "projected"
        return "given" if any(sentence.zero_pronouns for sentence in self.source) else "none"

    def compute_apt(
        self, hypotheses: Sequence[AlignedTranslation], config: AptConfig
    ) -> list[Statistics]:
        """Compute APT, with the provenance in its signature."""
        if self.reference is None:
            raise ValueError("APT requires a reference, but PronounTestSet.reference is None")
        provenance = {"labels": self._label_provenance, "links": self.aligner_name}
        return [
            statistics.extend_signature(provenance)
            for statistics in compute_apt(self.source, self.reference, hypotheses, config)
        ]

    def compute_azpt(
        self, hypotheses: Sequence[AlignedTranslation], rules: AzptRules = AzptRules.STRICT
    ) -> list[Statistics]:
        """Compute AZPT and AZPT precision, with the provenance in their signatures."""
        roles = "any" if self.reference is None else "reference"
        if not self.is_projected and not _count_missing_roles(self.source):
            roles = "given"
        provenance = {"labels": self._label_provenance, "roles": roles, "links": self.aligner_name}
        return [
            statistics.extend_signature(provenance)
            for statistics in compute_azpt(self.source_with_roles, hypotheses, rules)
        ]

    def describe_labels(self) -> list[str]:
        """Return a note for the reader if the labels are projected or absent."""
        if self.is_projected:
            return ["The labels are projected from the reference: they are not human labels."]
        if self._label_provenance == "none":
            return ["The source has no marks, so only its overt pronouns are scored."]
        return []

    def describe_roles(self) -> list[str]:
        """Return a note for the reader if any scorable mark has no role."""
        missing_count = _count_missing_roles(self.source)
        unresolved_count = _count_missing_roles(self.source_with_roles)
        if not missing_count:
            return []
        return [
            f"Marks without a role: {missing_count - unresolved_count} take it from the "
            f"reference, and {unresolved_count} accept any form of their pronoun."
        ]
