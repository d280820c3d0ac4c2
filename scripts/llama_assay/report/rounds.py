"""Every sample, round by round, over what else the host was doing."""

from llama_assay.plan.metrics import MetricView
from llama_assay.report.arms import Arms, metric_title
from llama_assay.report.charts import MOST_SERIES, Point, Rounds, Series
from llama_assay.report.markup import Page
from llama_assay.stages.findings import Findings
from llama_assay.stages.measure import SampleRow


def write(page: Page, findings: Findings) -> None:
    if findings.tables[SampleRow]:
        page.heading(2, "Round by round")
    for view in findings.plan.timed:
        if not (samples := findings.tables.of(SampleRow, view.name)):
            continue
        arms, names = Arms(view, findings.tables), [arm.name for arm in view.arms[:MOST_SERIES]]
        resumed = len({sample.hold for sample in samples}) > 1
        page.heading(3, view.name)
        page.figure(
            filter(None, (_chart(metric, samples, names, arms) for metric in arms.metrics)),
            "Arms are compared within a round, which cancels most of a drift. The axis need "
            "not start at zero. The bars are other processes and the hypervisor."
            + " A dashed line is a break, after which the set was resumed." * resumed
            + arms.remarks(view.arms),
            map(arms.title, names),
        )


def _chart(
    metric: MetricView, samples: list[SampleRow], names: list[str], arms: Arms
) -> Rounds | None:
    ours = [s for s in samples if (s.workload, s.metric) == (metric.workload, metric.name)]
    if not ours:
        return None
    points = [
        tuple(Point(s.round, s.value, flawed=name in arms.flaws) for s in ours if s.arm == name)
        for name in names
    ]
    load = {s.round: s.other_cpus + (s.steal_cpus or 0) for s in ours}
    firsts = {s.hold: s.round for s in reversed(ours)}
    return Rounds(
        title=metric_title(metric),
        x_label="round",
        series=tuple(Series(style, each) for style, each in enumerate(points) if each),
        load=tuple(Point(*item) for item in load.items()),
        breaks=tuple(sorted(firsts.values())[1:]),
    )
