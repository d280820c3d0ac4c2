"""Level bars of shares, each below its name."""

from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from llama_assay.report.charts import INK, QUIET, VERDICTS, WIDTH, Bars

_ROW, _AXIS = 32, 24


def draw(chart: Bars) -> Figure:
    height = _ROW * len(chart.bars) + _AXIS
    figure = Figure(figsize=(WIDTH / 72, height / 72), frameon=False)
    box = (0.05, _AXIS / height, 0.9, 1 - _AXIS / height)
    axes = figure.add_axes(box, facecolor="none", ylim=(len(chart.bars), 0), yticks=[])
    for place, bar in enumerate(chart.bars):
        colour, y = VERDICTS[bar.verdict].colour, place + 0.75
        axes.barh(y, bar.share, height=0.3, color=colour, alpha=0.55)
        axes.vlines(0, y - 0.22, y + 0.22, color=QUIET, linewidth=0.8)
        if bar.ends:
            axes.hlines(y, *bar.ends, color=INK, linewidth=1.2)
        line: Any = {"y": place + 0.45, "transform": axes.get_yaxis_transform(), "size": 10.5}
        word = {"better": "saves", "worse": "costs"}.get(bar.verdict)
        said = f"{word} {abs(bar.share):.2%}" if word else f"{bar.share:.2%}"
        axes.text(x=-0.05, s=bar.name, **line)
        axes.text(x=1.05, s=said, ha="right", color=colour, **line)
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    return figure
