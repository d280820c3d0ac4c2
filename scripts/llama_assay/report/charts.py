"""What a chart holds, and its colours. Only `drawing` needs matplotlib."""

from dataclasses import dataclass

from llama_assay.stages.speed import ComparisonRow

WIDTH = 400
"""In points. A phone shows it a little smaller, and a desktop shows two side by side."""

INK, QUIET, RULE, WASH, BAND = "#1c232b", "#56616d", "#dde2e7", "#f5f7f9", "#d3dae1"


@dataclass(frozen=True)
class Style:
    """Okabe and Ito's colours, each with a shape, so that colour never stands alone."""

    colour: str
    marker: str
    glyph: str = ""


SERIES = (
    Style("#3d4651", "o", "●"),
    Style("#0072b2", "s", "■"),
    Style("#e69f00", "^", "▲"),
    Style("#009e73", "D", "◆"),
    Style("#cc79a7", "v", "▼"),
    Style("#d55e00", "P", "✚"),
    Style("#56b4e9", "X", "✖"),
    Style("#8c7a00", "*", "★"),
)
"""More cannot be told apart."""
VERDICTS = {
    "better": Style("#0072b2", "o"),
    "worse": Style("#c24e00", "s"),
    "tie": Style(INK, "D"),
    "inconclusive": Style("#6b7682", "o"),
}


@dataclass(frozen=True)
class Forest:
    title: str
    rows: list[ComparisonRow]
    better: dict[str, str]
    """The better direction of each metric."""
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
class Plot:
    title: str
    x_label: str
    series: list[list[Point]]
    """In the order of `SERIES` and of the legend, so one may be empty."""


@dataclass(frozen=True)
class Rounds(Plot):
    load: dict[int, float]
    """The CPUs that others took, by round."""
    breaks: list[int]
    """The rounds with which the measurement was resumed."""


class Curves(Plot):
    """Lines through a few whole numbers."""


class Commits(Plot):
    """Ratios near 1, in steps."""


class Scatter(Plot):
    """Points that nothing joins."""


class Shares(Plot):
    """Cumulative distributions."""


@dataclass(frozen=True)
class Bar:
    name: str
    share: float
    ends: tuple[float, float] | None
    verdict: str


@dataclass(frozen=True)
class Bars:
    title: str
    bars: list[Bar]


Chart = Forest | Plot | Bars
