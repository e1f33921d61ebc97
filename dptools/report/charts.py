"""The geometry of the report's charts. macros.html renders them as SVG."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

type Point = tuple[float, float]

_MAX_POINTS = 300


@dataclass(frozen=True)
class Axis:
    """A linear axis from its first tick to its last."""

    ticks: list[float]

    @classmethod
    def from_values(cls, values: Sequence[float]) -> Axis:
        """Cover `values` with about five ticks, spaced by 1, 2 or 5 times a power of 10."""
        low, high = min(values), max(values)
        if high - low < 1e-9:
            low, high = low - 1, high + 1
        raw_step = (high - low) / 5
        unit = 10.0 ** math.floor(math.log10(raw_step))
        step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= raw_step * 0.999)
        if all(isinstance(value, int) for value in values):
            step = max(step, 1)
        min_index, max_index = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
        return cls([round(index * step, 10) for index in range(min_index, max_index + 1)])

    def normalize_value(self, value: float) -> float:
        """Map `value` linearly, so that the first tick is 0 and the last is 1."""
        return (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])


@dataclass(frozen=True)
class Series:
    """One line of a plot, with an optional highlighted point."""

    name: str
    points: Sequence[Point]
    marker: Point | None = None

    @property
    def downsampled_points(self) -> list[Point]:
        """The finite points, reduced to about `_MAX_POINTS`, including both endpoints."""
        # A diverged training run logs NaN.
        finite = [point for point in self.points if all(map(math.isfinite, point))]
        return finite[:-1][:: len(finite) // _MAX_POINTS + 1] + finite[-1:]


@dataclass(frozen=True)
class Plot:
    """A line chart."""

    title: str
    x_label: str
    y_label: str
    series: Sequence[Series]
    # Values that both axes must cover, in addition to the data.
    min_extent: Sequence[float] = field(default=())

    @cached_property
    def axes(self) -> list[Axis]:
        """The x axis and the y axis."""
        points = [point for series in self.series for point in series.downsampled_points]
        return [
            Axis.from_values([*self.min_extent, *(point[dimension] for point in points)] or [0])
            for dimension in (0, 1)
        ]
