"""The result type of every metric: sufficient statistics per line, and their aggregation."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from dptools.arrays.types import Float64Array

# Maps the column totals of `Statistics.rows`, of shape (columns,), to one value.
type Formula = Callable[[Float64Array], float]


@dataclass(frozen=True)
class Statistics:
    """One metric's sufficient statistics for one system."""

    name: str
    # Shape (lines, columns). The score of any sample of lines is `formula` of their sum.
    rows: Float64Array
    formula: Formula
    # Every parameter that must be equal for two scores to be comparable.
    signature: Mapping[str, Any]
    # Secondary values, such as precision and recall, by name.
    details: Mapping[str, Formula] = field(default_factory=dict)
    decimals: int = 3

    @property
    def value(self) -> float:
        """The corpus-level score."""
        return float(self.formula(self.rows.sum(axis=0)))

    def compute_details(self) -> dict[str, float]:
        """Evaluate each formula in `details` on the whole corpus."""
        totals = self.rows.sum(axis=0)
        return {name: formula(totals) for name, formula in self.details.items()}

    def extend_signature(self, entries: Mapping[str, Any]) -> "Statistics":
        """Return a copy with `entries` added to the signature."""
        return replace(self, signature={**self.signature, **entries})


def stack_rows(rows: Iterable[Sequence[float]], column_count: int) -> Float64Array:
    """Return an array of shape (len(rows), column_count), even if `rows` is empty."""
    return np.array(list(rows), np.float64).reshape(-1, column_count)


def divide_or_zero(numerator: float, denominator: float) -> float:
    """Return the quotient, or 0 if `denominator` is 0."""
    return float(numerator / denominator) if denominator else 0.0


def build_ratio_formula(numerator_column: int, denominator_column: int) -> Formula:
    """Return the formula that divides one column's total by another's."""
    return lambda totals: divide_or_zero(totals[numerator_column], totals[denominator_column])


def build_count_formula(column: int) -> Formula:
    """Return the formula that reads one column's total as an integer."""
    return lambda totals: int(totals[column])
