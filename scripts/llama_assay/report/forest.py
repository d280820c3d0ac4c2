"""An experiment's comparisons as a forest plot."""

from collections import defaultdict

from llama_assay.plan.views import TimedView
from llama_assay.report.charts import Forest, Ratios
from llama_assay.report.markup import Page
from llama_assay.stages.measure import ComparisonRow

_MOST_ROWS = 16


def write(page: Page, view: TimedView, shown: list[ComparisonRow]) -> None:
    """The rows of the table, with their verdicts, on one scale for all workloads."""
    better = {(m.workload, m.name): str(m.better) for m in view.metrics}
    by_workload: defaultdict[str, list[ComparisonRow]] = defaultdict(list)
    for row in shown:
        by_workload[row.workload].append(row)
    drawn = [row for each in by_workload.values() for row in each[:_MOST_ROWS]]
    values = [v for row in drawn for v in (row.ratio, row.low, row.high) if v]
    span = (min([max(1 - view.margin, 0.1), *values]), max([1 + view.margin, *values]))

    def chart(workload: str, found: list[ComparisonRow]) -> Forest:
        groups: defaultdict[tuple[str, str], list[ComparisonRow]] = defaultdict(list)
        for row in found[:_MOST_ROWS]:
            groups[row.metric, row.baseline].append(row)
        ratios = tuple(
            Ratios(metric, better[workload, metric], baseline, tuple(members))
            for (metric, baseline), members in groups.items()
        )
        part = f" (the first {_MOST_ROWS} of {len(found)})" * (len(found) > _MOST_ROWS)
        return Forest(workload + part, ratios, view.margin, span)

    page.figure(
        (chart(*item) for item in by_workload.items()),
        "The median ratio of the rounds and its 95% interval, on a log scale. The band is the "
        f"margin, ±{view.margin * 100:g}%: an interval inside it is a tie.",
    )
