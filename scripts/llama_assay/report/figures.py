"""The figures of the HTML report: what goes into each chart, and its caption."""

import math
from collections import defaultdict
from collections.abc import Iterator

from llama_assay.llamacpp import bench
from llama_assay.plan.launch import Launch
from llama_assay.plan.metrics import PlannedMetric
from llama_assay.plan.planned import PlannedArm, TimedExperiment
from llama_assay.report.charts import SERIES, Curves, Forest, Plot, Point, Rounds, Scatter, Shares
from llama_assay.report.markup import Page, counted, grouped
from llama_assay.stages.findings import Findings
from llama_assay.stages.output import WRONG
from llama_assay.stages.quality import QualityPlan, QualityRow
from llama_assay.stages.speed import CellRow, ComparisonRow, RequestRow, SampleRow
from llama_assay.stages.tables import Tables

_MOST_SERIES = len(SERIES)
_MOST_RATIOS = 16
_MOST_STEPS = 200
_LATENCIES = {"ttft": "time to the first token", "e2e": "time to the whole reply"}

_Curve = dict[int, PlannedArm]
_X = tuple[float, float | None]
"""A place on the x axis, and its error if it has one."""


class _Arms:
    """An experiment's medians, and which arms' speed is not to be trusted."""

    def __init__(self, planned: TimedExperiment, tables: Tables) -> None:
        cells = tables.of(CellRow, planned.name)
        self.drawn = [arm.name for arm in planned.arms[:_MOST_SERIES]]
        self.metrics = [metric for metric in planned.metrics if metric.primary and cells]
        self._cells = {(cell.arm, cell.workload, cell.metric): cell for cell in cells}
        self.flaws = {
            r.arm: "lost requests" for r in tables.of(RequestRow, planned.name) if r.fault
        }
        self.flaws |= {cell.arm: "wrong output" for cell in cells if cell.output == WRONG}

    def label(self, arm: str) -> str:
        return f"{arm} ({self.flaws[arm]})" if arm in self.flaws else arm

    def medians(
        self, kind: type[Plot], x_label: str, places: list[dict[str, _X]]
    ) -> Iterator[Plot]:
        """A plot for each metric. `places` has the arms of each series, and where each one goes."""
        for metric in self.metrics:
            series = [list(self.points(metric, arms)) for arms in places]
            if any(series):
                yield kind(_title(metric), x_label, series)

    def points(self, metric: PlannedMetric, arms: dict[str, _X]) -> Iterator[Point]:
        for arm, (x, error) in arms.items():
            if cell := self._cells.get((arm, metric.workload, metric.name)):
                x_range = None if error is None else (x - error, x + error)
                y_range = None if cell.low is None or cell.high is None else (cell.low, cell.high)
                yield Point(x, cell.median, x_range, y_range, flawed=arm in self.flaws)

    def remarks(self, series: int) -> str:
        """The end of a caption."""
        hollow = (
            " A hollow mark is an arm with wrong output or lost requests." if self.flaws else ""
        )
        cut = f" Only the first {_MOST_SERIES} of {series} are drawn."
        return hollow + cut * (series > _MOST_SERIES)


def _title(metric: PlannedMetric) -> str:
    unit = f"{metric.unit}, " if metric.unit else ""
    return f"{metric.workload}: {metric.name} ({unit}{metric.better} is better)"


def write_forest(page: Page, planned: TimedExperiment, shown: list[ComparisonRow]) -> None:
    """The rows of the table, with their verdicts, on one scale for all workloads."""
    by_workload = grouped((row.workload, row) for row in shown)
    drawn = [row for rows in by_workload.values() for row in rows[:_MOST_RATIOS]]
    values = [v for row in drawn for v in (row.ratio, row.low, row.high) if v]
    span = (min([max(1 - planned.margin, 0.1), *values]), max([1 + planned.margin, *values]))
    charts = []
    for workload, rows in by_workload.items():
        better = {m.name: str(m.better) for m in planned.metrics if m.workload == workload}
        stage_plan = (
            f" (the first {_MOST_RATIOS} of {len(rows)})" if len(rows) > _MOST_RATIOS else ""
        )
        charts.append(
            Forest(workload + stage_plan, rows[:_MOST_RATIOS], better, planned.margin, span)
        )
    page.figure(
        charts,
        "Each ratio and its 95% interval, on a log scale. The band is the "
        f"margin, ±{planned.margin * 100:g}%: an interval inside it is a tie.",
    )


def write_rounds(page: Page, findings: Findings) -> None:
    """Every sample, round by round, over what else the host was doing."""
    if findings.tables[SampleRow]:
        page.heading(2, "Round by round")
    for planned in findings.plan.timed:
        if not (samples := findings.tables.of(SampleRow, planned.name)):
            continue
        arms = _Arms(planned, findings.tables)
        by_metric = grouped(((s.workload, s.metric), s) for s in samples)
        ours = [(m, by_metric.get((m.workload, m.name))) for m in arms.metrics]
        resumed = len({sample.hold for sample in samples}) > 1
        page.heading(3, planned.name)
        page.figure(
            (_rounds(metric, rows, arms) for metric, rows in ours if rows),
            "Arms are compared within a round, which cancels most of a drift. The axis need "
            "not start at zero. The bars are other processes and the hypervisor."
            + (" A dashed line is a break, after which the set was resumed." if resumed else "")
            + arms.remarks(len(planned.arms)),
            map(arms.label, arms.drawn),
        )


def _rounds(metric: PlannedMetric, samples: list[SampleRow], arms: _Arms) -> Rounds:
    series = [
        [Point(s.round, s.value, flawed=name in arms.flaws) for s in samples if s.arm == name]
        for name in arms.drawn
    ]
    load = {s.round: s.other_cpus + (s.steal_cpus or 0) for s in samples}
    firsts = {s.hold: s.round for s in reversed(samples)}
    return Rounds(_title(metric), "round", series, load, breaks=sorted(firsts.values())[1:])


def write_latency(page: Page, findings: Findings) -> None:
    """The distribution of a server's latencies, over every request that it was sent."""
    if findings.tables[RequestRow]:
        page.heading(2, "Latency")
    for planned in findings.plan.timed:
        if not (requests := findings.tables.of(RequestRow, planned.name)):
            continue
        arms = _Arms(planned, findings.tables)
        page.heading(3, planned.name)
        page.figure(
            (_shares(w, field, requests, arms) for w in planned.workloads for field in _LATENCIES),
            "The share of requests that took at most so long, with all rounds pooled; further "
            "left is better. Verdicts come from paired rounds, not from these curves. A request "
            "that failed or was cut off never counts as done, and keeps its curve under 100%."
            + arms.remarks(len(planned.arms)),
            map(arms.label, arms.drawn),
        )


def _shares(workload: str, field: str, requests: list[RequestRow], arms: _Arms) -> Shares:
    series = []
    for name in arms.drawn:
        sent = [row for row in requests if (row.workload, row.arm) == (workload, name)]
        times = sorted(t for r in sent if not r.fault and (t := getattr(r, field)) is not None)
        # Counted from the slowest, which thinning must not lose.
        ranks = reversed(range(len(times), 0, -1 - len(times) // _MOST_STEPS))
        series.append(
            [Point(times[n - 1], n / len(sent), flawed=name in arms.flaws) for n in ranks]
        )
    return Shares(f"{workload}: {_LATENCIES[field]}", "seconds", series)


def write_depths(page: Page, findings: Findings) -> None:
    """Curves through the workloads that differ in nothing but their depth."""
    for planned in findings.plan.timed:
        arms, runs = _Arms(planned, findings.tables), planned.setup.runs
        alike = grouped(
            ((m.name, run.model_copy(update={"args": bench.without_depth(run.args)})), m)
            for m in arms.metrics
            if (run := runs[m.run])
        )
        charts = []
        for (_, run), metrics in alike.items():
            depths = {bench.depth(runs[metric.run].args): metric for metric in metrics}
            if len(depths) > 1:
                threads = counted(run.threads, "thread") if run.threads else ""
                facts = (run.model_name, threads, " ".join(run.args))
                title = ", ".join(filter(None, (bench.test_name(run.prompt, run.generate), *facts)))
                series = [
                    [p for d in sorted(depths) for p in arms.points(depths[d], {arm: (d, None)})]
                    for arm in arms.drawn
                ]
                charts.append(Curves(f"{title} ({metrics[0].unit})", "depth", series))
        if charts:
            page.heading(2, f"Speed against depth: {planned.name}")
        page.figure(
            charts,
            "Medians, with their 95% intervals. Nothing between two marks was measured. The arms "
            "drift together, so their ratio is known better than these bars show."
            + arms.remarks(len(planned.arms)),
            map(arms.label, arms.drawn),
        )


def write_threads(page: Page, findings: Findings) -> None:
    """Curves through arms that differ in nothing but their threads."""
    measured = (planned for planned in findings.plan.timed if planned.name in findings.hosts)
    found = [(planned, curves) for planned in measured if (curves := _curves(planned))]
    if found:
        page.heading(2, "Threads")
    for planned, curves in found:
        arms, drawn = _Arms(planned, findings.tables), curves[:_MOST_SERIES]
        places: list[dict[str, _X]] = [
            {arm.name: (count, None) for count, arm in c.items()} for c in drawn
        ]
        page.heading(3, planned.name)
        page.figure(
            arms.medians(Curves, "threads", places),
            "Medians, with their 95% intervals where the rounds give one. Nothing between two "
            "marks was measured, and only a verdict says that two differ. The host let us use "
            f"{findings.hosts[planned.name].usable_cpus} CPUs." + arms.remarks(len(curves)),
            (_curve_name(curve, arms) for curve in drawn),
        )


def _curves(planned: TimedExperiment) -> list[_Curve]:
    """Identical arms are never merged, so a repeated count starts a curve of its own."""
    alike: defaultdict[Launch, list[_Curve]] = defaultdict(list)
    for arm in planned.arms:
        if threads := arm.launch.threads:
            curves = alike[arm.launch.model_copy(update={"threads": None})]
            if all(threads in curve for curve in curves):
                curves.append({})
            next(curve for curve in curves if threads not in curve)[threads] = arm
    return [dict(sorted(c.items())) for curves in alike.values() for c in curves if len(c) > 1]


def _curve_name(curve: _Curve, arms: _Arms) -> str:
    first, *_ = members = list(curve.values())
    if any(not arm.settings or arm.family != first.family for arm in members):
        return ", ".join(arms.label(arm.name) for arm in members)
    rest = [f"{s.name}={s.value or 'default'}" for s in first.settings if s.kind != "threads"]
    return " ".join([first.family, *rest]).strip() or "the sweep"


def write_tradeoff(page: Page, planned: TimedExperiment, findings: Findings) -> None:
    """Speed against quality, for each quality run, as scores from two corpora share no scale."""
    arms = _Arms(planned, findings.tables)
    for quality in findings.plan.plans_of(QualityPlan):
        losses = _losses(quality, findings.tables[QualityRow])
        scored = [arm for arm in planned.arms if arm.model in losses]
        if len({arm.model for arm in scored}) < 2:
            continue
        drawn = scored[:_MOST_SERIES]
        places = [{arm.name: losses[arm.model]} for arm in drawn]
        missing = ", ".join(arm.name for arm in planned.arms if arm.model not in losses)
        page.figure(
            arms.medians(Scatter, "KL divergence (lower is better)", places),
            "Speed against quality. Upright bars are 95% intervals of the median; level bars are "
            f"one standard error of the divergence from {quality.reference_name}, which was "
            f"measured for the model ({quality.name}), not with each arm's build and flags."
            + (f" Without a score, and not drawn: {missing}." if missing else "")
            + arms.remarks(len(scored)),
            (arms.label(arm.name) for arm in drawn),
        )


def _losses(quality: QualityPlan, scores: list[QualityRow]) -> dict[str | None, _X]:
    losses: dict[str | None, _X] = {}
    for row in scores:
        if (row.quality, row.against) != (quality.name, quality.reference_name):
            continue
        if row.verdict == "reference":
            losses[row.model] = (0, 0)
        elif row.kl_divergence is not None and math.isfinite(row.kl_divergence):
            losses[row.model] = (row.kl_divergence, row.kl_divergence_error or 0)
    return losses
