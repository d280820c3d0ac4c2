"""How plots name an experiment's arms and metrics, and which arms' speed is not to be trusted."""

from collections.abc import Sequence

from llama_assay.plan.metrics import MetricView
from llama_assay.plan.views import TimedView
from llama_assay.report.charts import MOST_SERIES, Point
from llama_assay.stages.measure import CellRow, RequestRow
from llama_assay.stages.output import WRONG
from llama_assay.stages.tables import Tables


class Arms:
    def __init__(self, view: TimedView, tables: Tables) -> None:
        cells = tables.of(CellRow, view.name)
        self.metrics = [metric for metric in view.metrics if metric.primary and cells]
        self._cells = {(cell.arm, cell.workload, cell.metric): cell for cell in cells}
        self.flaws = {r.arm: "lost requests" for r in tables.of(RequestRow, view.name) if r.fault}
        self.flaws |= {cell.arm: "wrong output" for cell in cells if cell.output == WRONG}

    def title(self, arm: str) -> str:
        return f"{arm} ({self.flaws[arm]})" if arm in self.flaws else arm

    def median(self, arm: str, metric: MetricView, x: float) -> Point | None:
        if not (cell := self._cells.get((arm, metric.workload, metric.name))):
            return None
        bounds = None if cell.low is None or cell.high is None else (cell.low, cell.high)
        return Point(x, cell.median, y_range=bounds, flawed=arm in self.flaws)

    def remarks(self, series: Sequence[object]) -> str:
        """The end of a caption."""
        hollow = " A hollow mark is an arm with wrong output or lost requests." * bool(self.flaws)
        cut = f" Only the first {MOST_SERIES} of {len(series)} are drawn."
        return hollow + cut * (len(series) > MOST_SERIES)


def metric_title(metric: MetricView) -> str:
    unit = f"{metric.unit}, " if metric.unit else ""
    return f"{metric.workload}: {metric.name} ({unit}{metric.better} is better)"
