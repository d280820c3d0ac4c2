"""The summary of an experiment that has cases and no model, and the table of timed operations."""

from collections.abc import Sequence

from llama_assay.plan.planned import TimedExperiment
from llama_assay.report.markup import Entry, Page, counted, grouped, interval, judged, number
from llama_assay.stages.cases import CaseRow, CasesPlan
from llama_assay.stages.findings import Findings
from llama_assay.stages.speed import OperationRow
from llama_assay.stages.timing import TimingPlan

_MOST_ROWS = 64
_WORDS = {
    "better": "is faster in",
    "worse": "is slower in",
    "tie": "ties in",
    "inconclusive": "has no clear result in",
}


def _experiments(findings: Findings) -> list[str]:
    untimed = findings.plan.untimed
    return [each.name for each in untimed if any(arm.plan_of(CasesPlan) for arm in each.arms)]


def claims(findings: Findings) -> list[str]:
    """A sentence or two for each arm that has passed its cases."""
    found = []
    for name in _experiments(findings):
        timed = findings.tables.of(OperationRow, name)
        for arm, own in grouped(
            (row.arm, row) for row in findings.tables.of(CaseRow, name)
        ).items():
            if not any(row.failed for row in own):
                passed = f"{arm} passes all {sum(row.cases for row in own):,} cases."
                found.append(passed + _of_speed([row for row in timed if row.arm == arm]))
    return found


def _of_speed(rows: Sequence[OperationRow]) -> str:
    clauses = []
    for verdict, words in _WORDS.items():
        if gains := sorted(1 / (r.ratio or 1) - 1 for r in rows if r.verdict == verdict):
            ends = dict.fromkeys(f"{each:+.1%}" for each in (gains[0], gains[-1]))
            size = f" ({' to '.join(ends)})" if verdict in ("better", "worse") else ""
            clauses.append(f"{words} {len(gains)}{size}")
    listed = ", ".join(clauses[:-1]) + (", and " if clauses[1:] else "") + "".join(clauses[-1:])
    return f" Of {counted(len(rows), 'timed shape')}, it {listed}." if rows else ""


def table(page: Page, rows: Sequence[OperationRow]) -> None:
    several = len({row.arm for row in rows}) > 1
    # A table that is cut short must not hide a loss.
    kept = sorted(rows, key=lambda row: row.verdict != "worse")[:_MOST_ROWS]
    page.records(record(row, row.arm if several else "") for row in rows if row in kept)
    if left := len(rows) - len(kept):
        page.line(f"operations.tsv has {counted(left, 'more row')}. Losses are left out last.")


def record(row: OperationRow, arm: str) -> dict[str, str | Entry]:
    return {
        "Arm": arm,
        "Operation": f"{row.op} {row.type}",
        "Shape": row.shape,
        "Model": row.workload,
        "Threads": number(row.threads, "d"),
        "us before": number(1000 * (row.baseline_ms or 0)),
        "us after": number(1000 * row.ms),
        **speedup(row),
        "After, of the limit": _rate(row),
    }


def speedup(row: OperationRow) -> dict[str, str | Entry]:
    return {
        "Speedup": number(row.ratio and 1 / row.ratio, ".3f"),
        "95% interval": interval(row.high and 1 / row.high, row.low and 1 / row.low, ".3f"),
        "Verdict": judged(row.verdict),
    }


def by_themselves(planned: TimedExperiment, findings: Findings) -> list[OperationRow]:
    """The operations that were timed beside a model, and not in it."""
    sets = {own.job.key for arm in planned.arms for own in arm.plans_of(TimingPlan)}
    return [row for row in findings.tables.of(OperationRow, planned.name) if row.set in sets]


def _rate(row: OperationRow) -> str:
    amounts = (f"{each:,.{0 if each >= 100 else 1}f}" for each in (row.rate, row.limit) if each)
    return f"{' of '.join(amounts)} {row.unit}".strip()
