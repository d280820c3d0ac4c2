"""What comes first, in the report and in the terminal: decisions, failures and verdicts."""

from pathlib import Path

from llama_assay.plan.planned import PlannedExperiment, TimedExperiment
from llama_assay.report import figures
from llama_assay.report.markup import Entry, Page, interval, judged, number
from llama_assay.stages.dispatch import DispatchRow
from llama_assay.stages.findings import Findings
from llama_assay.stages.speed import ComparisonRow, GateRow, SweepRow
from llama_assay.stages.tables import (
    ASPECTS,
    DecisionRow,
    ExpectationRow,
    ExperimentRow,
    FailureRow,
    Tables,
    WarningRow,
    kinds,
)
from llama_assay.stages.timing import TimingPlan
from llama_assay.text import cell_name

_TAILS = ("ttft_p99", "e2e_p99")
_MODES = {
    "steps": "Timed in short turns (lockstep, by steps)",
    "batches": "Timed in short turns (lockstep, between batches)",
    "time": "Timed in short turns on the CPU (lockstep, by time)",
    "": "Timed one process after another",
}


def primary_comparisons(planned: TimedExperiment, tables: Tables) -> list[ComparisonRow]:
    primary = {(metric.workload, metric.name) for metric in planned.metrics if metric.primary}
    return [r for r in tables.of(ComparisonRow, planned.name) if (r.workload, r.metric) in primary]


def write(page: Page, findings: Findings, *, brief: bool = False) -> None:
    """`brief` leaves out the rows that say no more than those of the summary."""
    tables = findings.tables
    if tables[DecisionRow]:
        page.heading(2, "Decisions")
        _decisions(page, tables[DecisionRow])
    if tables[FailureRow]:
        page.heading(2, "Failures")
        page.bullets(
            (
                f"{row.stage} {row.name}: {row.reason}",
                Entry(f"(log: {row.log})", file=Path(row.log)),
            )
            for row in tables[FailureRow]
        )
    page.bullets(f"Warning: {row.warning}" for row in tables.of(WarningRow, ""))
    experiments = {planned.name: planned for planned in findings.plan.experiments}
    if experiments:
        compares = any(len(planned.arms) > 1 for planned in experiments.values()) or tables[GateRow]
        page.heading(2, "Verdicts" if compares else "Experiments")
    for state in tables[ExperimentRow]:
        page.heading(3, (planned := experiments[state.experiment]).name)
        if any(arm.plan_of(TimingPlan) for arm in planned.arms):
            page.line(f"Timed operation by operation, with no model. {state.reason}")
        elif not isinstance(planned, TimedExperiment):
            page.line(
                f"{'Emulated, and so not' if planned.emulated else 'Not'} timed. {state.reason}"
            )
        elif len(planned.arms) == 1 and state.turns == "steps":
            page.line(f"Timed operation by operation. {state.reason}.")
        elif state.mode:
            mode = _MODES[state.turns]
            margin = f"A difference under {planned.margin * 100:g}% (the margin) does not count."
            page.line(
                f"{mode}: {state.mode_reason}. {state.reason}.", margin * (len(planned.arms) > 1)
            )
        else:
            page.line(f"No verdict ({state.status}): {state.reason}")
        _comparisons(page, planned, tables, brief=brief)
        _gates(page, planned, tables)
        page.bullets(_warnings(planned, tables))


def _decisions(page: Page, decisions: list[DecisionRow]) -> None:
    page.records(
        {"candidate": r.candidate, "decision": judged(r.decision), "reason": r.reason}
        for r in decisions
    )
    page.records(
        {
            "candidate": row.candidate,
            **{s.replace("_", " "): judged(getattr(row, s)) for s in ASPECTS},
        }
        for row in decisions
    )


def _comparisons(page: Page, planned: PlannedExperiment, tables: Tables, *, brief: bool) -> None:
    primary = {m.name for m in planned.metrics if m.primary or m.name in _TAILS}
    shown = [
        row
        for row in tables.of(ComparisonRow, planned.name)
        if row.metric in primary or row.verdict in ("better", "worse")
    ]
    if isinstance(planned, TimedExperiment):
        figures.write_forest(page, planned, shown)
    if brief:
        leading = {m.name for m in planned.metrics if m.primary}
        shown = [
            row
            for row in shown
            if row.metric not in leading or (row.note and row.verdict not in ("better", "worse"))
        ]
    page.records(
        {
            "workload": row.workload,
            "metric": row.metric,
            "arm": row.arm,
            "baseline": row.baseline,
            "ratio": number(row.ratio, ".3f"),
            "95% interval": interval(row.low, row.high, ".3f"),
            "verdict": judged(row.verdict),
            "output": judged(row.output),
            "precision": row.precision,
            "note": row.note,
        }
        for row in shown
    )
    page.table(
        ("workload", "metric", "best", "not shown better than", "knee", "flags to paste"),
        (
            (r.workload, r.metric, r.best, r.rivals, r.knee, r.flags)
            for r in tables.of(SweepRow, planned.name)
        ),
    )


def _gates(page: Page, planned: PlannedExperiment, tables: Tables) -> None:
    page.records(
        {
            "arm": row.arm,
            "check": f"{cell_name(row.workload, row.metric)}: {row.limit}"
            + (f" against {row.baseline}" if row.baseline else ""),
            "value": number(row.value),
            "95% interval": interval(row.low, row.high),
            "distance from the limit": ""
            if row.headroom is None or row.outcome == "undetermined"
            else f"{abs(row.headroom):.1f} times the noise",
            "outcome": judged(row.outcome),
            "reason": row.limit_reason,
        }
        for row in tables.of(GateRow, planned.name)
    )
    page.table(
        ("CPU", "arm", "expected", "outcome", "found"),
        (
            (row.cpu * planned.emulated, row.arm, row.expected, judged(row.outcome), row.found)
            for row in tables.of(ExpectationRow, planned.name)
        ),
    )


def write_plain_tables(page: Page, findings: Findings) -> None:
    """Those that have a title, and no section of their own."""
    for kind in (kind for kind in kinds().values() if kind.title and findings.tables[kind]):
        page.heading(2, kind.title)
        page.records(
            {name: _shown(value) for name, value in vars(row).items()}
            for row in findings.tables[kind]
        )


def _shown(value: object) -> str:
    return number(value) if value is None or isinstance(value, float) else str(value)


def _warnings(planned: PlannedExperiment, tables: Tables) -> list[str]:
    warnings = [row.warning for row in tables.of(WarningRow, planned.name)]
    for trace in tables.of(DispatchRow, planned.name):
        if trace.status == "untraceable":
            warnings.append(f"{trace.arm} could not be traced: {trace.reason} {trace.symbol}")
    return [f"Warning: {text}" for text in dict.fromkeys(warnings)]
