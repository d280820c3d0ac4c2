"""The forest plot: a track for each ratio, on a log scale, with the margin as a band."""

import math
import unicodedata
from dataclasses import dataclass

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from llama_assay.report.charts import BAND, INK, QUIET, VERDICTS, WASH, WIDTH, Forest
from llama_assay.report.markup import grouped, number, plain
from llama_assay.stages.output import WRONG
from llama_assay.stages.speed import ComparisonRow

_GROUP, _ROW, _AXIS = 25, 35, 24
_LEFT, _RIGHT = 2, 262


@dataclass(frozen=True)
class _Scale:
    low: float
    high: float

    def __call__(self, ratio: float) -> float:
        share = math.log(max(ratio, self.low) / self.low) / math.log(self.high / self.low)
        return _LEFT + share * (_RIGHT - _LEFT)


def draw(chart: Forest) -> Figure:
    groups = grouped(((row.metric, row.baseline), row) for row in chart.rows)
    height = _GROUP * len(groups) + _ROW * len(chart.rows) + _AXIS
    figure = Figure(figsize=(WIDTH / 72, height / 72), frameon=False)
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, WIDTH), ylim=(height, 0))
    axes.set_axis_off()
    slack = max((chart.span[1] / chart.span[0]) ** 0.08, 1.005)
    scale = _Scale(chart.span[0] / slack, chart.span[1] * slack)
    top, tracks = 0, []
    for (metric, baseline), rows in groups.items():
        direction = f"{chart.better[metric]} is better"
        names = f"{_fitted(metric, 16)}, against {_fitted(baseline, 20)}"
        axes.text(_LEFT, top + 16, names, color=QUIET, size=10.5)
        axes.text(WIDTH - 2, top + 16, direction, color=QUIET, size=10.5, ha="right")
        top += _GROUP
        for row in rows:
            _row(axes, row, top, scale)
            tracks.append(top + 23)
            top += _ROW
    band = (scale(1 - chart.margin), scale(1 + chart.margin))
    for ends, colour in (((_LEFT, _RIGHT), WASH), (band, BAND)):
        axes.hlines(tracks, *ends, color=colour, linewidth=14, zorder=1)
    axes.plot([scale(1)] * len(tracks), tracks, "|", color=QUIET, markersize=14, mew=0.8, zorder=1)
    ticks = _ticks(scale)
    axes.vlines([scale(tick) for tick in ticks], top - 3, top + 1, color=QUIET, linewidth=0.8)
    for tick in ticks:
        axes.text(scale(tick), top + 14, f"{tick:g}", color=QUIET, size=10.5, ha="center")
    axes.text(_RIGHT + 10, top + 14, "arm ÷ baseline", color=QUIET, size=10.5)
    return figure


def _row(axes: Axes, row: ComparisonRow, top: int, scale: _Scale) -> None:
    style, y = VERDICTS[row.verdict], top + 23
    remarks = ["wrong output"] if row.output == WRONG else []
    if row.ratio is None or row.low is None:
        remarks.append("no ratio" if row.ratio is None else "no interval")
    remark = f" ({', '.join(remarks)})" if remarks else ""
    name = _fitted(row.arm, 52 - len(remark))
    axes.text(_LEFT, top + 11, name + remark, size=11.5, color=INK)
    weight = "normal" if row.verdict == "inconclusive" else "bold"
    words = f"{number(row.ratio, '.3f' if (row.ratio or 0) < 100 else '.3g')} {row.verdict}"
    axes.text(_RIGHT + 10, y + 4, words.strip(), color=style.colour, size=11.5, weight=weight)
    if row.low is not None and row.high is not None:
        ends = [scale(row.low), scale(row.high)]
        axes.plot(ends, [y, y], color=style.colour, linewidth=1.8, marker="|", markersize=7)
    if row.ratio is not None:
        face = "white" if row.verdict == "inconclusive" else style.colour
        axes.plot(scale(row.ratio), y, style.marker, color=style.colour, mfc=face, markersize=5.5)


def _ticks(scale: _Scale) -> list[float]:
    """Round numbers that keep clear of each other, with 1 always among them."""
    if scale.high / scale.low < 3:
        wanted = list(MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(scale.low, scale.high))
    else:
        wanted = [step * 10.0**power for step in (1, 2, 5) for power in range(-9, 10)]
    ticks = [1.0]
    for tick in (tick for tick in wanted if _LEFT + 12 <= scale(tick) <= _RIGHT - 10):
        if all(abs(scale(tick) - scale(other)) > 36 for other in ticks):
            ticks.append(tick)
    return ticks


def _fitted(name: str, room: int) -> str:
    """Cut in the middle, since the names of a sweep differ at both ends. Room is in letters."""
    letters = [letter if letter.isprintable() else "?" for letter in plain(name)]
    if sum(map(_width, letters)) <= room:
        return "".join(letters)
    kept = min(len(letters), room) // 2
    while kept > 1 and sum(map(_width, letters[:kept] + letters[-kept:])) > room - 2:
        kept -= 1
    return "".join([*letters[:kept], "…", *letters[-kept:]])


def _width(letter: str) -> float:
    if unicodedata.east_asian_width(letter) in "WF" or letter in "MWmw@%":
        return 1.7
    return 1.2 if letter.isupper() else 1
