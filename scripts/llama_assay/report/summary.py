"""The answer, ready to paste into a pull request. Every form of the report has it."""

import re
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from llama_assay.errors import PASSED
from llama_assay.llamacpp import bench
from llama_assay.plan.views import StudyView, TimedView
from llama_assay.report import reasons
from llama_assay.report.markup import Entry, Page, counted, grouped, interval, judged, number
from llama_assay.report.provenance import describe_host
from llama_assay.report.verdicts import primary_comparisons
from llama_assay.stages.findings import Findings
from llama_assay.stages.output import APPROXIMATE, WRONG
from llama_assay.stages.speed import CellRow, ComparisonRow, GateRow
from llama_assay.stages.tables import DecisionRow, ExperimentRow, WarningRow
from llama_assay.study.drafts.saving import command_for_others
from llama_assay.system.devices import describe
from llama_assay.text import some_of
from llama_assay.verdicts.evidence import NOTE, STABILITY, WORK
from llama_assay.verdicts.verdict import Verdict

_TELLING: tuple[Verdict, ...] = ("worse", "better", "inconclusive", "tie")
_OF_LIMITS = {"fail": "Limits missed", "undetermined": "Limits in doubt", "pass": "Limits met"}
_MOST_NAMED, _MOST_ROWS, _MOST_WARNINGS, _MOST_LIMITS, _MOST_CLAIMS = 2, 64, 12, 4, 3


def write(page: Page, findings: Findings) -> None:
    """What is wrong or in doubt comes first, where no cut for length can reach it."""
    tables, views, answer = findings.tables, findings.plan.timed, findings.answer
    claims = [claim for view in views for claim in _claims(view, findings)]
    leading = answer.exit_code == PASSED and len(claims) <= _MOST_CLAIMS
    opening = claims if leading and claims else [_tally(findings)]
    page.line(reasons.first_line(answer, opening))
    page.bullets(reasons.particulars(answer))
    for view in views:
        if len(views) > 1:
            page.heading(3, view.name)
        if not leading:
            alone = "" if answer.exit_code == PASSED else "By speed alone: "
            page.bullets(alone + claim for claim in _claims(view, findings)[:_MOST_ROWS])
        _experiment(page, view, findings)
    decisions = tables[DecisionRow][:_MOST_ROWS]
    page.bullets(
        [
            *_limits(tables[GateRow]),
            *((f"Decision on {row.candidate}:", judged(row.decision)) for row in decisions),
            *_circumstances(findings),
        ]
    )
    _command(page, findings.plan.study)


def _claims(view: TimedView, findings: Findings) -> list[str]:
    """A sentence for each pair of arms that has a ratio."""
    rows = primary_comparisons(view, findings.tables)
    pairs = grouped(((row.arm, row.baseline), row) for row in rows if row.output != WRONG)
    return [_claim(view, each) for each in pairs.values()]


def _tally(findings: Findings) -> str:
    """For a first line that has no room for every claim, or no claim to make."""
    views, tables = findings.plan.timed, findings.tables
    verdicts = Counter(row.verdict for view in views for row in primary_comparisons(view, tables))
    if not verdicts:
        return "No speeds were compared." if findings.hosts else "Nothing was timed."
    counts = ", ".join(f"{verdicts[each]} {each}" for each in _TELLING if verdicts[each])
    return f"Of {counted(verdicts.total(), 'comparison')}: {counts}."


def _limits(rows: Sequence[GateRow]) -> Iterator[str]:
    """A gate that is met says little until the reader knows how strict it was."""
    several = len({row.arm for row in rows}) > 1
    missed = {(row.metric, row.limit) for row in rows if row.outcome != "pass"}

    def name(row: GateRow) -> str:
        where = f" in {row.workload}" + f" of {row.arm}" * several
        return f"{row.metric} {row.limit}" + where * ((row.metric, row.limit) in missed)

    for outcome, title in _OF_LIMITS.items():
        if names := dict.fromkeys(name(row) for row in rows if row.outcome == outcome):
            yield f"{title}: {some_of(names, _MOST_LIMITS)}."


def conditions(findings: Findings) -> list[str]:
    """What a search's answer has to tell of its last study: failures, warnings and the machine."""
    return [*reasons.particulars(findings.answer, NOTE, STABILITY, WORK), *_circumstances(findings)]


def _circumstances(findings: Findings) -> list[str]:
    tables, views = findings.tables, findings.plan.timed
    # Of those that differ only in a figure, one will do.
    alike = grouped((re.sub(r"\d+\.\d+", "", r.warning), r.warning) for r in tables[WarningRow])
    warnings = map(max, alike.values())
    notes = [f"Warning: {text}" for text in warnings if text not in findings.details]
    left = len(notes[_MOST_WARNINGS:])
    more = [f"The report has {counted(left, 'more warning')}."] if left else []
    hosts = dict.fromkeys(map(describe_host, findings.hosts.values()))
    gpus = dict.fromkeys(gpu for view in views for arm in view.arms for gpu in arm.launch.devices)
    return [
        *notes[:_MOST_WARNINGS],
        *more,
        *(f"Host: {host}." for host in hosts),
        *(f"GPU: {describe(gpu)}." for gpu in gpus),
    ]


def _experiment(page: Page, view: TimedView, findings: Findings) -> None:
    tables, rows = findings.tables, primary_comparisons(view, findings.tables)
    (state,) = tables.of(ExperimentRow, view.name)
    pairs = grouped(((row.arm, row.baseline), row) for row in rows)
    page.records(_row(view, row, alone=len(pairs) == 1) for row in _most_telling(rows))
    if not rows:
        primary = {metric.name for metric in view.metrics if metric.primary}
        cells = (cell for cell in tables.of(CellRow, view.name) if cell.metric in primary)
        page.records(
            {
                "Test": c.workload,
                "Median": f"{number(c.median)} {c.unit}",
                "95% interval": interval(c.low, c.high),
            }
            for c in cells
        )
    remarks = findings.remarks[view.name]
    lines = sorted(remarks)[:_MOST_ROWS]
    if rows and "output" not in remarks.values():
        lines.insert(0, "Output: not checked.")
    unclear = (r for r in rows if r.verdict == "inconclusive" and r.note and r.output != WRONG)
    if first := next(unclear, None):
        whose = f" for {first.arm}" * (len(pairs) > 1)
        lines.insert(0, f"{first.workload} is inconclusive{whose}: {first.note}.")
    if rows[_MOST_ROWS:]:
        lines.insert(
            0, f"{len(rows) - _MOST_ROWS} more rows are in the tables. Ties are left out first."
        )
    if rows:
        least, most = min(row.rounds for row in rows), max(row.rounds for row in rows)
        lines.append(
            f"Method: {f'{least} to ' * (least < most)}{counted(most, 'round')} of fresh processes"
            f"{', which took turns on the CPU' * (state.mode == 'lockstep')}. A tie means that "
            f"the whole interval is within ±{view.margin * 100:g}%."
        )
    page.bullets(lines)


def _most_telling(rows: Sequence[ComparisonRow]) -> list[ComparisonRow]:
    """In their own order. A table that is cut short must not hide a loss."""
    ranked = sorted(rows, key=lambda row: (row.output != WRONG, _TELLING.index(row.verdict)))
    kept = set(map(id, ranked[:_MOST_ROWS]))
    return [row for row in rows if id(row) in kept]


def _claim(view: TimedView, rows: Sequence[ComparisonRow]) -> str:
    arm, baseline = rows[0].arm, rows[0].baseline
    of_speed = all(row.metric == "throughput" for row in rows)
    better, worse = ("faster", "slower") if of_speed else ("better", "worse")
    words = {
        "better": f"is {better} than",
        "worse": f"is {worse} than",
        "tie": "ties with",
        "inconclusive": "has no clear result against",
    }
    clauses: list[str] = []
    for verdict, word in words.items():
        if found := [row for row in rows if row.verdict == verdict]:
            who = "it" if clauses else baseline
            clauses.append(f"{word} {who} {_where(view, found, len(rows))}")
    listed = ", ".join(clauses[:-1]) + ", and " * (len(clauses) > 1) + clauses[-1]
    return f"{arm} {listed}."


def _where(view: TimedView, rows: Sequence[ComparisonRow], total: int) -> str:
    changes = sorted((row.ratio or 1) - 1 for row in rows)
    sized = rows[0].verdict in ("better", "worse")
    if len(rows) <= _MOST_NAMED:
        several = len({m.name for m in view.metrics if m.primary}) > 1
        return "in " + " and ".join(
            row.workload + f" {row.metric}" * several + f" ({(row.ratio or 1) - 1:+.1%})" * sized
            for row in rows
        )
    share = f"all {total}" if len(rows) == total else f"{len(rows)} of {total}"
    return f"in {share} tests" + f" ({changes[0]:+.1%} to {changes[-1]:+.1%})" * sized


def _row(view: TimedView, row: ComparisonRow, *, alone: bool) -> dict[str, str | Entry]:
    metric = next(m for m in view.metrics if (m.workload, m.name) == (row.workload, row.metric))
    run, units = view.setup.runs[metric.run], {(m.name, m.unit) for m in view.metrics if m.primary}
    unit = (
        {"tokens/s": "t/s"}.get(metric.unit, metric.unit or metric.name) if len(units) == 1 else ""
    )
    test = row.test + f"@d{row.depth}" * bool(row.depth)
    if view.setup.program:
        test = " ".join((test, *bench.without_depth(run.args)))
    sides = (
        (f"{unit} {row.baseline}", f"{unit} {row.arm}")
        if alone
        else (f"{unit} before", f"{unit} after")
    )
    flawed = f" ({row.output} output)" if row.output in (WRONG, APPROXIMATE) else ""
    return {
        "Arm": "" if alone else f"{row.arm} against {row.baseline}",
        "Model": row.model,
        "Threads": number(row.threads, "d"),
        "Test": test if view.setup.program else row.workload,
        "Metric": f"{metric.name} {metric.unit}".strip() * (len(units) > 1),
        sides[0].strip(): number(row.baseline_value, ".2f" if unit == "t/s" else ""),
        f"{sides[1].strip()} ": number(row.value, ".2f" if unit == "t/s" else ""),
        "Speedup" if units == {("throughput", "tokens/s")} else "Ratio": number(row.ratio, ".3f"),
        "95% interval": interval(row.low, row.high, ".3f"),
        "Verdict": judged(row.verdict, f"{row.verdict}{flawed}"),
    }


def _command(page: Page, study: StudyView) -> None:
    needs, command = command_for_others(study.text) or _of_study(study)
    page.line(f"To run this again with llama-assay{needs}:")
    page.code("sh", command)


def _of_study(study: StudyView) -> tuple[str, str]:
    name = Path(study.path).name
    # A name that starts with a dash would be taken for an option.
    words = ["llama-assay", "run", *filter(None, ["./" * name.startswith("-") + name])]
    return ", beside the study and the files that it names" * bool(name), shlex.join(words)
