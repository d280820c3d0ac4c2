"""Thread curves, through arms that differ in nothing else."""

from collections import defaultdict

from llama_assay.plan.launch import Launch
from llama_assay.plan.metrics import MetricView
from llama_assay.plan.views import ArmView, TimedView
from llama_assay.report.arms import Arms, metric_title
from llama_assay.report.charts import MOST_SERIES, Curves, Series
from llama_assay.report.markup import Page
from llama_assay.stages.findings import Findings

_Curve = dict[int, ArmView]


def write(page: Page, findings: Findings) -> None:
    measured = (view for view in findings.plan.timed if view.name in findings.hosts)
    found = [(view, curves) for view in measured if (curves := _curves(view))]
    if found:
        page.heading(2, "Threads")
    for view, curves in found:
        arms, drawn = Arms(view, findings.tables), curves[:MOST_SERIES]
        page.heading(3, view.name)
        page.figure(
            filter(None, (_chart(metric, drawn, arms) for metric in arms.metrics)),
            "Medians, with their 95% intervals where the rounds give one. Nothing between two "
            "marks was measured, and only a verdict says that two differ. The host let us use "
            f"{findings.hosts[view.name].usable_cpus} CPUs." + arms.remarks(curves),
            (_name(curve, arms) for curve in drawn),
        )


def _curves(view: TimedView) -> list[_Curve]:
    """Identical arms are never merged, so a repeated count starts a curve of its own."""
    alike: defaultdict[Launch, list[_Curve]] = defaultdict(list)
    for arm in view.arms:
        if threads := arm.launch.threads:
            curves = alike[arm.launch.model_copy(update={"threads": None})]
            if all(threads in curve for curve in curves):
                curves.append({})
            next(curve for curve in curves if threads not in curve)[threads] = arm
    return [dict(sorted(c.items())) for curves in alike.values() for c in curves if len(c) > 1]


def _name(curve: _Curve, arms: Arms) -> str:
    first, *_ = members = list(curve.values())
    if any(not arm.settings or arm.family != first.family for arm in members):
        return ", ".join(arms.title(arm.name) for arm in members)
    rest = [f"{s.name}={s.value or 'default'}" for s in first.settings if s.kind != "threads"]
    return " ".join([first.family, *rest]).strip() or "the sweep"


def _chart(metric: MetricView, curves: list[_Curve], arms: Arms) -> Curves | None:
    points = [
        tuple(filter(None, (arms.median(arm.name, metric, n) for n, arm in curve.items())))
        for curve in curves
    ]
    series = tuple(Series(style, each) for style, each in enumerate(points) if each)
    return Curves(metric_title(metric), "threads", series) if series else None
