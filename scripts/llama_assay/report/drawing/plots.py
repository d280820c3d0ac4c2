"""Plots of one quantity against another. Users' names are in the legend, which is HTML."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from llama_assay.report import charts
from llama_assay.report.charts import QUIET, SERIES, WIDTH, Curves, Plot, Rounds, Scatter, Shares

_LEFT, _RIGHT, _TOP, _BOTTOM = 52, 22, 10, 38
_PLOT, _LOAD, _GAP = 130, 26, 36
_MOST_MARKERS = 60


def draw(chart: Plot) -> Figure:
    below = _LOAD + _GAP if isinstance(chart, Rounds) else 0
    height = _TOP + _PLOT + below + _BOTTOM
    figure = Figure(figsize=(WIDTH / 72, height / 72), frameon=False)
    axes = _axes(figure, _BOTTOM + below, _PLOT)
    for style, points in zip(SERIES, chart.series, strict=False):
        if points:
            _series(axes, points, style, chart)
    xs = [point.x for points in chart.series for point in points]
    middle = (_LEFT + WIDTH - _RIGHT) / 2 / WIDTH
    figure.text(middle, 6 / height, chart.x_label, color=QUIET, ha="center")
    match chart:
        case Rounds():
            _load(_axes(figure, _BOTTOM, _LOAD), axes, chart)
        case charts.Commits():
            axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        case Shares():
            axes.set(xlim=(0, None), ylim=(0, 1.04))
            axes.set_yticks([0, 0.5, 0.9, 1], ["0%", "50%", "90%", "100%"])
        case _:
            # From zero, so that a difference looks no larger than it is.
            axes.update_datalim([(xs[0], 0)])
            axes.set_ylim(bottom=min(0, axes.dataLim.y0), top=max(0, axes.dataLim.y1) * 1.08 or 1)
    if isinstance(chart, Curves):
        counts = sorted(set(xs))
        apart = (counts[-1] - counts[0]) / 16
        ticks = counts[:1]
        for count in counts:
            ticks += [count] if count - ticks[-1] > apart else []
        axes.set_xticks(ticks)
    return figure


def _axes(figure: Figure, bottom: int, height: int) -> Axes:
    whole = figure.get_figheight() * 72
    box = (_LEFT / WIDTH, bottom / whole, (WIDTH - _LEFT - _RIGHT) / WIDTH, height / whole)
    axes = figure.add_axes(box, facecolor="none", axisbelow=True)
    axes.grid(axis="y")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]))
        axis.set_major_formatter(FuncFormatter(_tick))
        # Fixed places spare matplotlib from measuring every tick, for labels that are empty.
        axis.set_label_coords(0, 0)
    axes.set_title("", y=1)
    return axes


def _tick(value: float, _: object) -> str:
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if 10 * size <= abs(value) < 1e13:
            return f"{value / size:.5g}{suffix}"
    return f"{round(float(value), 12) + 0:.5g}"


def _series(axes: Axes, points: list[charts.Point], style: charts.Style, chart: Plot) -> None:
    xs, ys = [point.x for point in points], [point.y for point in points]
    size = {Scatter: 7, Curves: 6}.get(type(chart), 4)
    if isinstance(chart, Shares):
        axes.plot([xs[0], *xs], [0, *ys], color=style.colour, lw=1.4, drawstyle="steps-post")
        points = points[:: -max(1, len(points) // 6)]
    elif not isinstance(chart, Scatter):
        axes.plot(xs, ys, color=style.colour, linewidth=1)
    if upright := [(point.x, *point.y_range) for point in points if point.y_range]:
        axes.vlines(*zip(*upright, strict=True), color=style.colour, linewidth=1.2)
    if level := [(point.y, *point.x_range) for point in points if point.x_range]:
        axes.hlines(*zip(*level, strict=True), color=style.colour, linewidth=1.2)
    points = points[:: 1 + len(points) // _MOST_MARKERS]
    for flawed in sorted({point.flawed for point in points}):
        xs, ys = ([getattr(p, axis) for p in points if p.flawed == flawed] for axis in "xy")
        face = "white" if flawed else style.colour
        axes.plot(xs, ys, style.marker, color=style.colour, mfc=face, markersize=size)


def _load(strip: Axes, axes: Axes, chart: Rounds) -> None:
    rounds, cpus = list(chart.load), list(chart.load.values())
    ends, most = (0.5, max(rounds) + 0.5), max(1, round(max(cpus) + 0.499))
    width = min(10, 0.6 * (WIDTH - _LEFT - _RIGHT) / len(rounds))
    strip.vlines(rounds, 0, cpus, color="#8b96a2", linewidth=width)
    strip.set(xlim=ends, ylim=(0, most), yticks=[0, most])
    strip.xaxis.set_major_locator(MaxNLocator(7, integer=True, min_n_ticks=1))
    label = "CPUs taken by others"
    strip.text(0, 1.15, label, color=QUIET, size=10.5, transform=strip.transAxes)
    axes.set(xlim=ends, xticks=[])
    for first in chart.breaks:
        axes.axvline(first - 0.5, color=QUIET, linestyle="--", linewidth=1)
