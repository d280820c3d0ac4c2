"""Where the time went."""

import itertools

from llama_assay.report.charts import Bar, Bars
from llama_assay.report.markup import Page, grouped, interval, judged, number
from llama_assay.report.shapes import by_themselves
from llama_assay.stages.findings import Findings
from llama_assay.stages.speed import OperationRow

_MOST_ROWS = 8


def write(page: Page, findings: Findings, *, every: bool = False) -> None:
    if findings.tables[OperationRow]:
        page.heading(2, "Operations")
    for planned in findings.plan.timed:
        apart = by_themselves(planned, findings)
        rows = [row for row in findings.tables.of(OperationRow, planned.name) if row not in apart]
        groups = grouped(((row.workload, row.arm, row.baseline), row) for row in rows)
        # A page has room for few charts, so those with a proven change come first.
        tops = sorted((each[:_MOST_ROWS] for each in groups.values()), key=_is_plain)
        if not tops:
            continue
        page.heading(3, planned.name)
        page.figure(
            map(_chart, tops),
            "The time that each operation gained or lost, as a share of the baseline's whole time, "
            "with its 95% interval. Further left is faster."
            if rows[0].baseline
            else "Each operation's share of the whole time.",
        )
        page.fold("Every operation" if every else "The leading operations").records(
            {
                "workload": row.workload,
                "arm": row.arm,
                "operation": _name(row),
                "share": f"{row.share:.1%}",
                "baseline ms": number(row.baseline_ms),
                "ms": number(row.ms),
                "95% interval of the ratio": interval(row.low, row.high, ".3f"),
                "verdict": judged(row.verdict),
            }
            for row in (rows if every else itertools.chain(*tops))
        )


def write_profiles(page: Page, findings: Findings) -> None:
    """Of the experiments that have one arm."""
    rows = (row for row in findings.tables[OperationRow] if not row.baseline)
    for (name, workload), each in grouped(((r.experiment, r.workload), r) for r in rows).items():
        page.heading(2, f"Operations: {name}, {workload}")
        page.records(
            {"operation": _name(row), "ms": number(row.ms), "share": f"{row.share:.1%}"}
            for row in each[: 2 * _MOST_ROWS]
        )


def _is_plain(rows: list[OperationRow]) -> bool:
    return rows[0].verdict not in ("better", "worse")


def _name(row: OperationRow) -> str:
    return " ".join(filter(None, (row.op, row.type, row.shape)))


def _chart(rows: list[OperationRow]) -> Bars:
    def bar(row: OperationRow) -> Bar:
        ends = row.low and row.high and ((row.low - 1) * row.share, (row.high - 1) * row.share)
        size = row.share if row.change is None else row.change
        return Bar(_name(row), size, ends or None, row.verdict or "tie")

    against = f" against {rows[0].baseline}" if rows[0].baseline else ""
    return Bars(f"{rows[0].workload}: {rows[0].arm}{against}", list(map(bar, rows)))
