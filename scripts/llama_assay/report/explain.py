"""Following a table's cell to its samples, commands, logs, builds, patches and pins."""

from collections.abc import Iterable, Iterator, Sequence

from llama_assay.errors import InputError
from llama_assay.plan.metrics import PlannedMetric
from llama_assay.plan.planned import Job, Plan, PlannedArm, PlannedExperiment, TimedExperiment
from llama_assay.report import terminal
from llama_assay.report.markup import Page, interval, number
from llama_assay.stages.findings import Findings
from llama_assay.stages.measure.starts import heading
from llama_assay.stages.speed import ComparisonRow, SampleRow, SupersededRow
from llama_assay.stages.tables import ExperimentRow
from llama_assay.store.keys import Ref, find
from llama_assay.store.results import MEASURE, Results
from llama_assay.system.log import command_after
from llama_assay.text import cell_name, redact, suggestion

_SHORTEST_KEY = 6


def explain(words: Sequence[str], findings: Findings) -> str:
    """The words name an experiment, a workload, an arm and a metric, or some of them."""
    plan, results, page = findings.plan, findings.stored.results, Page()
    cells = [
        (planned, metric, arm)
        for planned in plan.experiments
        for metric in planned.metrics
        for arm in planned.arms
        if set(words) <= {planned.name, metric.workload, metric.name, arm.name}
        and (metric.primary or metric.name in words)
    ]
    for row in findings.tables[SupersededRow]:
        if len(words) == 1 and len(words[0]) >= _SHORTEST_KEY and row.set.startswith(words[0]):
            return _superseded(row, results)
    if not cells:
        return _ancestry(_artifacts(words, plan), plan, results)
    if len(cells) > 1 and not any(arm.name in words for *_, arm in cells):
        page.line("Name an arm too, and any more of these that you need:")
        names = dict.fromkeys((v.name, m.workload, arm.name, m.name) for v, m, arm in cells)
        page.table(("experiment", "workload", "arm", "metric"), names)
        return terminal.render(page)
    refs: list[Ref] = []
    for planned, metric, arm in cells:
        cell = cell_name(metric.workload, metric.name)
        page.heading(2, f"{planned.name}: {cell} of {arm.name} on {planned.cpu}")
        if isinstance(planned, TimedExperiment):
            _figures(page, planned, metric, arm, findings)
            refs.append(planned.measurement)
        refs += find(Ref, arm.stage_plans)
    page.heading(2, "Made from")
    return f"{terminal.render(page)}\n{_ancestry(refs, plan, results)}"


def _superseded(row: SupersededRow, results: Results) -> str:
    page, label = Page(), f", under the label {row.label}" if row.label else ""
    page.line(f"An earlier set of {row.experiment}, measured at {row.measured}{label}.")
    inputs = results.manifest(Ref(stage=MEASURE, key=row.set)).inputs
    page.bullets(
        [
            f"verdicts: {row.verdicts or 'none, since its arms or workloads were others'}",
            f"samples: {row.path}",
            f"log: {row.log}",
            *(f"made from {results.artifact(each)}" for each in inputs),
        ]
    )
    return terminal.render(page)


def _artifacts(words: Sequence[str], plan: Plan) -> list[Ref]:
    def is_named(job: Job, word: str) -> bool:
        by_key = len(word) >= _SHORTEST_KEY and job.ref.key.startswith(word)
        return by_key or word in (job.ref.stage, *job.names)

    if found := [job.ref for job in plan.jobs if all(is_named(job, word) for word in words)]:
        return found[::-1]
    known = {name for job in plan.jobs for name in (job.ref.stage, *job.names)}
    known |= {name for planned in plan.experiments for name in _names(planned)}
    if unknown := [word for word in words if word not in known]:
        hint = suggestion(unknown[0], known)
        raise InputError(f"nothing in the last study is named '{unknown[0]}'; {hint}")
    raise InputError("no cell has all these names; llama-assay explain lists the cells")


def _names(planned: PlannedExperiment) -> Iterator[str]:
    yield from (planned.name, *(arm.name for arm in planned.arms))
    yield from (name for metric in planned.metrics for name in (metric.workload, metric.name))


def _figures(
    page: Page, planned: TimedExperiment, metric: PlannedMetric, arm: PlannedArm, findings: Findings
) -> None:
    tables, place = findings.tables, (metric.workload, metric.name)
    (state,) = tables.of(ExperimentRow, planned.name)
    page.line(f"Set {state.set}, {state.mode or state.status}. {state.reason}.")
    pairs = [
        row
        for row in tables.of(ComparisonRow, planned.name)
        if (row.workload, row.metric, row.arm) == (*place, arm.name)
    ]
    page.bullets(
        f"against {row.baseline}: {row.verdict}. The ratio is "
        f"{number(row.ratio, '.3f') or 'unknown'} "
        f"({interval(row.low, row.high, '.3f') or row.note}), and the output is {row.output}"
        for row in pairs
    )
    samples = [
        row for row in tables.of(SampleRow, planned.name) if (row.workload, row.metric) == place
    ]
    values = {(row.arm, row.round): row.value for row in samples}
    others = [row.baseline for row in pairs]

    def beside(other: str, turn: int) -> tuple[str, str]:
        theirs = values.get((other, turn))
        return number(theirs), number(values[arm.name, turn] / theirs, ".3f") if theirs else ""

    page.table(
        ("round", "position", arm.name, *(t for o in others for t in (o, "ratio")), "other CPUs"),
        (
            (
                str(row.round),
                str(row.position),
                number(row.value),
                *(text for other in others for text in beside(other, row.round)),
                f"{row.other_cpus:.2f}",
            )
            for row in samples
            if row.arm == arm.name
        ),
    )
    for position, each in enumerate(planned.arms):
        if each.name in (arm.name, *others):
            command = command_after(
                findings.stored.results.log(planned.measurement), heading(position, metric.run)
            )
            page.line(
                f"{each.name} ran as: {command}" if command else f"{each.name}: not in the log"
            )


def _ancestry(refs: Iterable[Ref], plan: Plan, results: Results) -> str:
    lines: list[str] = []
    seen: set[Ref] = set()

    def visit(ref: Ref, indent: str) -> None:
        if ref in seen:
            return
        seen.add(ref)
        job = plan.by_ref[ref]
        where = str(results.artifact(ref)) if results.has(ref) else "not made"
        lines.append(f"{indent}{job.title}: {where}")
        details = (*job.recipe.origin(), f"log {results.log(ref)}")
        lines.extend(f"{indent}    {redact(text)}" for text in details)
        for need in job.needs:
            visit(need, f"{indent}  ")

    for ref in refs:
        visit(ref, "")
    return "".join(f"{line}\n" for line in lines)
