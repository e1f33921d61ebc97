"""The data model of the HTML report. A field is empty if its stage has not run."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from dptools.metrics.bootstrap import Score
from dptools.report.charts import Plot
from dptools.report.examples import Example


class PronounFrequency(NamedTuple):
    """How often one pronoun is dropped, and how often overt, in the training corpus."""

    pronoun: str
    english_forms: str
    dropped_count: int
    overt_count: int


class ConfusionMatrix(NamedTuple):
    """Counts by (gold, predicted) pronoun. The empty string means no mark."""

    counts: Counter[tuple[str, str]]

    @property
    def pronouns(self) -> list[str]:
        """The row and column labels, by descending frequency, then the empty string."""
        totals: Counter[str] = Counter()
        for pair, count in self.counts.items():
            totals.update(dict.fromkeys(filter(None, pair), count))
        return [*(pronoun for pronoun, _ in totals.most_common()), ""]


@dataclass
class SplitContent:
    """The scores, charts and examples of one held-out split."""

    name: str
    line_count: int
    label_type: str
    translation_scores: list[Score] = field(default_factory=list)
    pronoun_scores: list[Score] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    precision_recall_plot: Plot | None = None
    # By stage.
    confusion_matrices: dict[str, ConfusionMatrix] = field(default_factory=dict)
    examples: list[Example] = field(default_factory=list)


@dataclass(frozen=True)
class ReportContent:
    """All the data that page.html renders."""

    title: str
    training_pair_count: int | None
    confidence: float
    splits: Sequence[SplitContent]
    pronoun_frequencies: Sequence[PronounFrequency]
    training_plots: Sequence[Plot]
    # (stage, seconds, peak memory in GB).
    stage_costs: Sequence[tuple[str, float, float]]
    # Both by split name.
    overlap_notes: Mapping[str, str]
    check_notes: Mapping[str, str]
