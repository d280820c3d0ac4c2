"""The answer, ready to paste into a pull request. Every form of the report has it."""

import re
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from llama_assay.errors import PASSED
from llama_assay.llamacpp import bench
from llama_assay.plan.planned import StudyFile, TimedExperiment
from llama_assay.report import beside_speed, dispatch, models, provenance, reasons, shapes
from llama_assay.report.markup import Entry, Page, counted, grouped, interval, judged, number
from llama_assay.report.verdicts import primary_comparisons
from llama_assay.stages.findings import Findings
from llama_assay.stages.output import APPROXIMATE, WRONG
from llama_assay.stages.speed import CellRow, ComparisonRow, GateRow, OperationRow
from llama_assay.stages.tables import DecisionRow, ExpectationRow, ExperimentRow, WarningRow
from llama_assay.study.drafts.saving import command_for_others
from llama_assay.text import cell_name, some_of
from llama_assay.verdicts.evidence import NOTE, STABILITY, WORK
from llama_assay.verdicts.verdict import Verdict

_TELLING: tuple[Verdict, ...] = ("worse", "better", "inconclusive", "tie")
_OF_LIMITS = {"fail": "Limits missed", "undetermined": "Limits in doubt", "pass": "Limits met"}
LATENCIES = {"ttft_p50", "itl_p50"}
_MOST_NAMED, _MOST_ROWS, _MOST_WARNINGS, _MOST_LIMITS, _MOST_CLAIMS = 2, 64, 12, 4, 3
_LONGEST_COMMAND, _DETAILS = 300, "What was checked, and how"


def write(page: Page, findings: Findings) -> None:
    """What is wrong or in doubt comes first, where no cut for length can reach it."""
    tables, experiments, answer = findings.tables, findings.plan.timed, findings.answer
    claims = [claim for planned in experiments for claim in _claims(planned, findings)]
    claims += shapes.claims(findings)
    leading = answer.exit_code == PASSED and len(claims) <= _MOST_CLAIMS
    opening = claims if leading and claims else [_tally(findings)]
    page.line(reasons.first_line(answer, opening))
    page.bullets(reasons.particulars(answer))
    for planned in experiments:
        if len(experiments) > 1:
            page.heading(3, planned.name)
        if not leading:
            alone = "" if answer.exit_code == PASSED else "By speed alone: "
            page.bullets(alone + claim for claim in _claims(planned, findings)[:_MOST_ROWS])
        _experiment(page, planned, findings)
    for name in dict.fromkeys(planned.name for planned in findings.plan.untimed):
        _untimed(page, name, findings, with_heading=len(findings.plan.experiments) > 1)
    models.write_quality(page, findings)
    decisions = tables[DecisionRow][:_MOST_ROWS]
    page.bullets(
        [
            *_limits(tables[GateRow]),
            *((f"Decision on {row.candidate}:", judged(row.decision)) for row in decisions),
            *_circumstances(findings),
        ]
    )
    _command(page, findings.plan.study)


def _claims(planned: TimedExperiment, findings: Findings) -> list[str]:
    """A sentence for each pair of arms that has a ratio."""
    controls = {metric.workload for metric in planned.metrics if metric.is_control}
    rows = [r for r in primary_comparisons(planned, findings.tables) if r.workload not in controls]
    pairs = grouped(((row.arm, row.baseline), row) for row in rows if row.output != WRONG)
    return [_claim(planned, each) for each in pairs.values()]


def _tally(findings: Findings) -> str:
    """For a first line that has no room for every claim, or no claim to make."""
    experiments, tables = findings.plan.timed, findings.tables
    verdicts = Counter(
        row.verdict for planned in experiments for row in primary_comparisons(planned, tables)
    )
    if not verdicts:
        met = sum(row.outcome == "pass" for row in tables[ExpectationRow])
        expected = f" Expectations met: {met} of {len(tables[ExpectationRow])}." * bool(met)
        return ("No speeds were compared." if findings.hosts else "Nothing was timed.") + expected
    counts = ", ".join(f"{verdicts[each]} {each}" for each in _TELLING if verdicts[each])
    return f"Of {counted(verdicts.total(), 'comparison')}: {counts}."


def _limits(rows: Sequence[GateRow]) -> Iterator[str]:
    """A gate that is met says little until the reader knows how strict it was."""
    several = len({row.arm for row in rows}) > 1
    missed = {(row.metric, row.limit) for row in rows if row.outcome != "pass"}

    def name(row: GateRow) -> str:
        where = f" in {row.workload}" + (f" of {row.arm}" if several else "")
        return f"{row.metric} {row.limit}" + where * ((row.metric, row.limit) in missed)

    for outcome, title in _OF_LIMITS.items():
        if names := dict.fromkeys(name(row) for row in rows if row.outcome == outcome):
            yield f"{title}: {some_of(names, _MOST_LIMITS)}."


def conditions(findings: Findings) -> list[str]:
    """What a search's answer has to tell of its last study: failures, warnings and the machine."""
    return [*reasons.particulars(findings.answer, NOTE, STABILITY, WORK), *_circumstances(findings)]


def _circumstances(findings: Findings) -> list[str]:
    tables = findings.tables
    # Of those that differ only in a figure, one will do.
    alike = grouped((re.sub(r"\d+\.\d+", "", r.warning), r.warning) for r in tables[WarningRow])
    warnings = map(max, alike.values())
    notes = [f"Warning: {text}" for text in warnings if text not in findings.details]
    left = len(notes[_MOST_WARNINGS:])
    more = [f"The report has {counted(left, 'more warning')}."] if left else []
    compilers, flags = provenance.compilers(findings), provenance.common_flags(findings)
    return [
        *notes[:_MOST_WARNINGS],
        *more,
        *([f"Flags: {' '.join(flags)}"] if flags else []),
        *(f"Host: {host}." for host in provenance.hosts(findings)),
        *(f"GPU: {gpu}." for gpu in provenance.gpus(findings)),
        *([f"Compiler: {some_of(compilers)}."] if compilers else []),
    ]


def _experiment(page: Page, planned: TimedExperiment, findings: Findings) -> None:
    tables, rows = findings.tables, primary_comparisons(planned, findings.tables)
    (state,) = tables.of(ExperimentRow, planned.name)
    pairs = grouped(((row.arm, row.baseline), row) for row in rows)
    beside = (r for r in tables.of(ComparisonRow, planned.name) if r.metric in LATENCIES)
    if models.has_several(planned, findings):
        models.write_side_by_side(page, planned, findings)
        page = page.fold("Each ratio, with its interval")
    shown = _most_telling([*rows, *(row for row in beside if row not in rows)])
    page.records(_row(planned, row, alone=len(pairs) == 1) for row in shown)
    if not rows:
        primary = {metric.name for metric in planned.metrics if metric.primary} | LATENCIES
        cells = (cell for cell in tables.of(CellRow, planned.name) if cell.metric in primary)
        page.records(
            {
                "Test": c.workload,
                "Metric": c.metric if c.metric in LATENCIES else "",
                "Median": f"{number(c.median)} {c.unit}",
                "95% interval": interval(c.low, c.high),
            }
            for c in cells
        )
    shapes.table(page, shapes.by_themselves(planned, findings))
    beside_speed.write_ranking(page, planned.name, findings)
    beside_speed.write_operations(page, planned, findings)
    beside_speed.write_correctness(page, planned.name, findings)
    lines, details = beside_speed.remarks(planned.name, findings)
    if rows and "output" not in findings.remarks[planned.name].values():
        lines.insert(0, "Output: not checked.")
    unclear = (r for r in rows if r.verdict == "inconclusive" and r.note and r.output != WRONG)
    if first := next(unclear, None):
        whose = f" for {first.arm}" if len(pairs) > 1 else ""
        lines.insert(0, f"{first.workload} is inconclusive{whose}: {first.note}.")
    if rows[_MOST_ROWS:]:
        lines.insert(
            0, f"{len(rows) - _MOST_ROWS} more rows are in the tables. Ties are left out first."
        )
    if rows:
        least, most = min(row.rounds for row in rows), max(row.rounds for row in rows)
        rounds = (f"{least} to " if least < most else "") + counted(most, "round")
        turns = ", which took turns" if state.mode == "lockstep" else ""
        details.append(
            f"Method: {rounds} of fresh processes{turns}. A tie means that "
            f"the whole interval is within ±{planned.margin * 100:g}%."
        )
    page.bullets(lines)
    page.fold(_DETAILS).bullets(details)


def _untimed(page: Page, name: str, findings: Findings, *, with_heading: bool) -> None:
    shapes.table(own := Page(), findings.tables.of(OperationRow, name))
    beside_speed.write_correctness(own, name, findings)
    dispatch.write_answer(own, name, findings)
    lines, details = beside_speed.remarks(name, findings)
    own.bullets(lines)
    own.fold(_DETAILS).bullets(details)
    if with_heading and own.blocks:
        page.heading(3, name)
    page.extend(own)


def _most_telling(rows: Sequence[ComparisonRow]) -> list[ComparisonRow]:
    """In their own order. A table that is cut short must not hide a loss."""
    ranked = sorted(rows, key=lambda row: (row.output != WRONG, _TELLING.index(row.verdict)))
    kept = set(map(id, ranked[:_MOST_ROWS]))
    return [row for row in rows if id(row) in kept]


def _claim(planned: TimedExperiment, rows: Sequence[ComparisonRow]) -> str:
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
            clauses.append(f"{word} {who} {_where(planned, found, len(rows))}")
    listed = ", ".join(clauses[:-1]) + (", and " if len(clauses) > 1 else "") + clauses[-1]
    like = some_of(dict.fromkeys(row.stand_in for row in rows if row.stand_in))
    return f"{arm} {listed}{like and f', on a stand-in for {like}'}."


def _where(planned: TimedExperiment, rows: Sequence[ComparisonRow], total: int) -> str:
    changes = sorted((row.ratio or 1) - 1 for row in rows)
    sized = rows[0].verdict in ("better", "worse")
    if len(rows) <= _MOST_NAMED:
        several = len({m.name for m in planned.metrics if m.primary}) > 1
        return "in " + " and ".join(
            (cell_name(row.workload, row.metric) if several else row.workload)
            + (f" ({(row.ratio or 1) - 1:+.1%})" if sized else "")
            for row in rows
        )
    share = f"all {total}" if len(rows) == total else f"{len(rows)} of {total}"
    return f"in {share} tests" + (f" ({changes[0]:+.1%} to {changes[-1]:+.1%})" if sized else "")


def _row(planned: TimedExperiment, row: ComparisonRow, *, alone: bool) -> dict[str, str | Entry]:
    metric = next(m for m in planned.metrics if (m.workload, m.name) == (row.workload, row.metric))
    run, units = (
        planned.setup.runs[metric.run],
        {(m.name, m.unit) for m in planned.metrics if m.primary or m.name in LATENCIES},
    )
    unit = (
        {"tokens/s": "t/s"}.get(metric.unit, metric.unit or metric.name) if len(units) == 1 else ""
    )
    test = row.test + (f"@d{row.depth}" if row.depth else "")
    if planned.setup.program:
        test = " ".join((test, *bench.without_depth(run.args)))
    test += " (control)" if metric.is_control else ""
    sides = (
        (f"{unit} {row.baseline}", f"{unit} {row.arm}")
        if alone
        else (f"{unit} before", f"{unit} after")
    )
    form = ".2f" if metric.unit == "tokens/s" else ""
    return {
        "Arm": "" if alone else f"{row.arm} against {row.baseline}",
        "Model": row.model + (" (stand-in)" if row.stand_in else ""),
        "Threads": number(row.threads, "d"),
        "Test": test if planned.setup.program else row.workload,
        "Metric": f"{metric.name} {metric.unit}".strip() * (len(units) > 1),
        sides[0].strip(): number(row.baseline_value, form),
        f"{sides[1].strip()} ": number(row.value, form),
        "Speedup" if units == {("throughput", "tokens/s")} else "Ratio": number(row.ratio, ".3f"),
        "95% interval": interval(row.low, row.high, ".3f"),
        "Verdict": verdict_with_output(row),
    }


def verdict_with_output(row: ComparisonRow) -> Entry:
    flawed = f" ({row.output} output)" if row.output in (WRONG, APPROXIMATE) else ""
    return judged(row.verdict, f"{row.verdict}{flawed}")


def _command(page: Page, study: StudyFile) -> None:
    needs, command = command_for_others(study.text) or _of_study(study)
    if len(command) > _LONGEST_COMMAND:
        short = "The command that runs this again elsewhere is at the end of summary.md."
        page = page.fold("To run this again", short)
    page.line(f"To run this again with llama-assay{needs}:")
    page.code("sh", command)


def _of_study(study: StudyFile) -> tuple[str, str]:
    name = Path(study.path).name
    # A name that starts with a dash would be taken for an option.
    words = ["llama-assay", "run", *filter(None, [("./" if name.startswith("-") else "") + name])]
    return (", beside the study and the files that it names" if name else ""), shlex.join(words)
