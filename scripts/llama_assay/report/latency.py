"""The distribution of a server's latencies, over every request that it was sent."""

from llama_assay.report.arms import Arms
from llama_assay.report.charts import MOST_SERIES, Point, Series, Shares
from llama_assay.report.markup import Page
from llama_assay.stages.findings import Findings
from llama_assay.stages.measure import RequestRow

_LATENCIES = {"ttft": "time to the first token", "e2e": "time to the whole reply"}
_MOST_STEPS = 200


def write(page: Page, findings: Findings) -> None:
    if findings.tables[RequestRow]:
        page.heading(2, "Latency")
    for view in findings.plan.timed:
        if not (requests := findings.tables.of(RequestRow, view.name)):
            continue
        arms, names = Arms(view, findings.tables), [arm.name for arm in view.arms[:MOST_SERIES]]
        page.heading(3, view.name)
        page.figure(
            (
                _chart(w, field, requests, names, arms)
                for w in view.workloads
                for field in _LATENCIES
            ),
            "The share of requests that took at most so long, with all rounds pooled; further "
            "left is better. Verdicts come from paired rounds, not from these curves. A request "
            "that failed or was cut off never counts as done, and keeps its curve under 100%."
            + arms.remarks(view.arms),
            map(arms.title, names),
        )


def _chart(
    workload: str, field: str, requests: list[RequestRow], names: list[str], arms: Arms
) -> Shares:
    series = []
    for style, name in enumerate(names):
        sent = [row for row in requests if (row.workload, row.arm) == (workload, name)]
        times = sorted(t for r in sent if not r.fault and (t := getattr(r, field)) is not None)
        # Counted from the slowest, which thinning must not lose.
        ranks = reversed(range(len(times), 0, -1 - len(times) // _MOST_STEPS))
        if steps := [Point(times[n - 1], n / len(sent), flawed=name in arms.flaws) for n in ranks]:
            series.append(Series(style, tuple(steps)))
    return Shares(f"{workload}: {_LATENCIES[field]}", "seconds", tuple(series))
