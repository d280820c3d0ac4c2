"""What comes first, in the report and in the terminal: decisions, failures and verdicts."""

from dataclasses import fields
from pathlib import Path

from llama_assay.analysis import rows
from llama_assay.analysis.findings import Findings
from llama_assay.analysis.outputs import SAME, UNCHECKED
from llama_assay.analysis.rows import of
from llama_assay.plan.views import ExperimentView, ProofView
from llama_assay.report import forest
from llama_assay.report.markup import Entry, Page, interval, judged, number

_TAILS = ("ttft_p99", "e2e_p99")


def write(page: Page, findings: Findings) -> None:
    tables = findings.tables
    if tables.decisions:
        page.heading(2, "Decisions")
        _promotions(page, tables.decisions)
    if tables.failures:
        page.heading(2, "Failures")
        page.bullets(
            (
                f"{row.stage} {row.name}: {row.reason}",
                Entry(f"(log: {row.log})", file=Path(row.log)),
            )
            for row in tables.failures
        )
    page.bullets(f"Warning: {row.warning}" for row in of("", tables.warnings))
    views = {view.name: view for view in findings.plan.proofs}
    if views:
        page.heading(2, "Verdicts")
    for state in tables.experiments:
        page.heading(3, (view := views[state.experiment]).name)
        if not isinstance(view, ExperimentView):
            page.line(f"{'Emulated, and so not' if view.emulated else 'Not'} timed. {state.reason}")
        elif state.mode:
            mode = "In lockstep" if state.mode == "lockstep" else "As whole processes"
            page.line(
                f"{mode}: {state.mode_reason}. {state.reason}. Margin {view.margin * 100:g}%."
            )
        else:
            page.line(f"No verdict ({state.status}): {state.reason}")
        _comparisons(page, view, tables)
        _decisions(page, view, tables)
        page.bullets(_warnings(view, tables))


def _promotions(page: Page, decisions: list[rows.Promotion]) -> None:
    names = [field.name for field in fields(rows.Promotion)]
    steps = [name for name in names if name not in ("candidate", "decision", "reason")]
    page.table(
        ("candidate", "decision", "reason"),
        ((row.candidate, judged(row.decision), row.reason) for row in decisions),
    )
    page.table(
        ("candidate", *(step.replace("_", " ") for step in steps)),
        ((row.candidate, *(judged(getattr(row, step)) for step in steps)) for row in decisions),
    )


def _comparisons(page: Page, view: ProofView, tables: rows.Tables) -> None:
    primary = {m.name for m in view.metrics if m.primary or m.name in _TAILS}
    shown = [
        row
        for row in of(view.name, tables.comparisons)
        if row.metric in primary or row.verdict in ("better", "worse")
    ]
    if isinstance(view, ExperimentView):
        forest.write(page, view, shown)
    page.table(
        (
            "workload",
            "metric",
            "arm",
            "baseline",
            "ratio",
            "95% interval",
            "verdict",
            "output",
            "note",
        ),
        (
            (
                row.workload,
                row.metric,
                row.arm,
                row.baseline,
                number(row.ratio, ".3f"),
                interval(row.low, row.high, ".3f"),
                judged(row.verdict),
                judged(row.output),
                row.note,
            )
            for row in shown
        ),
    )
    page.table(
        ("workload", "metric", "best", "not shown better than", "knee", "flags to paste"),
        (
            (r.workload, r.metric, r.best, r.rivals, r.knee, r.flags)
            for r in of(view.name, tables.sweeps)
        ),
    )


def _decisions(page: Page, view: ProofView, tables: rows.Tables) -> None:
    page.table(
        ("arm", "decision", "check", "value", "95% interval", "headroom", "outcome", "reason"),
        (
            (
                row.arm,
                judged(row.decision),
                f"{row.workload} {row.metric}: {row.limit}"
                + (f" against {row.baseline}" if row.baseline else ""),
                number(row.value),
                interval(row.low, row.high),
                "" if row.headroom is None else f"{row.headroom:+.1f} noise floors",
                judged(row.outcome),
                row.reason,
            )
            for row in of(view.name, tables.gates)
        ),
    )
    page.table(
        ("CPU", "arm", "expected", "outcome", "found"),
        (
            (row.cpu * view.emulated, row.arm, row.expected, judged(row.outcome), row.found)
            for row in of(view.name, tables.expectations)
        ),
    )


def _warnings(view: ProofView, tables: rows.Tables) -> list[str]:
    warnings = [row.warning for row in of(view.name, tables.warnings)]
    for row in of(view.name, tables.outputs):
        if row.output != SAME:
            advice = "; output: false goes without the check" if row.output == UNCHECKED else ""
            arm = f"{row.arm} on {row.cpu}" if view.emulated else row.arm
            warnings.append(f"the output of {arm} is {row.output}: {row.reason}{advice}")
    for trace in of(view.name, tables.dispatch):
        if trace.status == "untraceable":
            warnings.append(f"{trace.arm} could not be traced: {trace.reason} {trace.symbol}")
    return [f"Warning: {text}" for text in dict.fromkeys(warnings)]
