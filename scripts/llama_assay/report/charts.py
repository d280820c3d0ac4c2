"""What a chart holds. Sections make these, and only `drawing` needs matplotlib."""

from dataclasses import dataclass

from llama_assay.stages.measure import ComparisonRow

MOST_SERIES = 8
"""More cannot be told apart by shape and colour."""


@dataclass(frozen=True)
class Ratios:
    """The comparisons of one metric with one baseline."""

    metric: str
    better: str
    baseline: str
    rows: tuple[ComparisonRow, ...]


@dataclass(frozen=True)
class Forest:
    title: str
    groups: tuple[Ratios, ...]
    margin: float
    span: tuple[float, float]
    """The least and the greatest ratio that the axis must hold."""


@dataclass(frozen=True)
class Point:
    x: float
    y: float
    x_range: tuple[float, float] | None = None
    y_range: tuple[float, float] | None = None
    flawed: bool = False


@dataclass(frozen=True)
class Series:
    style: int
    points: tuple[Point, ...]


@dataclass(frozen=True)
class Plot:
    title: str
    x_label: str
    series: tuple[Series, ...]


@dataclass(frozen=True)
class Rounds(Plot):
    load: tuple[Point, ...]
    breaks: tuple[int, ...]
    """The rounds that began a later hold."""


class Curves(Plot):
    """Lines through a few whole numbers."""


class Scatter(Plot):
    """Points that nothing joins."""


class Shares(Plot):
    """Cumulative distributions."""


Chart = Forest | Plot
