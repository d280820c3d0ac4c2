"""The report on kernels: which were selected and which ran, compatibility, and the counts."""

from collections import Counter, defaultdict

from llama_assay.plan.planned import PlannedExperiment
from llama_assay.report.markup import Entry, Page, grouped, judged, number
from llama_assay.stages.dispatch import CompatibilityRow, DispatchRow, LevelsRow, TracePlan
from llama_assay.stages.dispatch.levels import DISPATCHED
from llama_assay.stages.findings import Findings
from llama_assay.stages.output import WRONG
from llama_assay.stages.speed import CellRow, ComparisonRow
from llama_assay.stages.tables import Tables

_MOST_SYMBOLS = 30


def write_levels(page: Page, findings: Findings) -> None:
    tables = findings.tables
    for name, planned in {planned.name: planned for planned in findings.plan.experiments}.items():
        if levels := tables.of(LevelsRow, name):
            page.heading(2, f"Kernels: {name}")
            _levels(page, planned, levels, tables)


def write_answer(page: Page, name: str, findings: Findings) -> None:
    """Of an experiment that times nothing."""
    if cells := findings.tables.of(CompatibilityRow, name):
        _matrix(page, cells)
    page.records(
        {"Arm": row.arm, "CPU": row.cpu, "Workload": row.workload, "Kernels": _verdict(row)}
        for row in findings.tables.of(LevelsRow, name)[:_MOST_SYMBOLS]
    )


def _verdict(row: LevelsRow) -> str:
    word = "its kernels ran" if row.verdict == DISPATCHED else row.verdict
    return ": ".join(filter(None, (row.subject, word))) + (f" ({row.reason})" if row.reason else "")


def _levels(
    page: Page, planned: PlannedExperiment, levels: list[LevelsRow], tables: Tables
) -> None:
    """A kernel that runs is not thereby faster, so speed stands beside it."""
    speeds: defaultdict[tuple[str, str], str] = defaultdict(str)
    for cell in tables.of(CellRow, planned.name):
        if cell.metric == planned.workloads.get(cell.workload, planned.metrics[0]).name:
            speeds[cell.workload, cell.arm] = f"{number(cell.median)} {cell.unit}"
    for row in tables.of(ComparisonRow, planned.name):
        if row.baseline == planned.arms[0].name and row.metric == planned.metrics[0].name:
            speed = f"{number(row.value)} {planned.metrics[0].unit}"
            speeds[row.workload, row.arm] = f"{speed} ({number(row.ratio, '.2f')}x, {row.verdict})"
    page.records(
        {
            "CPU": row.cpu if planned.emulated else "",
            "workload": row.workload,
            "arm": f"{row.arm} (wrong output)" if row.output == WRONG else row.arm,
            "selected": row.selected,
            "kernels that ran": row.entered,
            "speed": speeds[row.workload, row.arm],
            "verdict": _verdict(row),
        }
        for row in levels
    )
    holders = grouped(dict.fromkeys((row.built, row.arm) for row in levels if row.built))
    page.bullets(f"Built into {', '.join(arms)}: {built}" for built, arms in holders.items())


def _matrix(page: Page, cells: list[CompatibilityRow]) -> None:
    cpus, arms = dict.fromkeys(c.cpu for c in cells), dict.fromkeys(c.arm for c in cells)
    results = {(cell.arm, cell.cpu): cell.result for cell in cells}
    page.table(
        ("arm", *cpus), ((arm, *(judged(results[arm, cpu]) for cpu in cpus)) for arm in arms)
    )
    page.bullets(f"{c.arm} on {c.cpu}: {c.result} ({c.reason})" for c in cells if c.reason)


def write_counts(page: Page, findings: Findings, *, with_bars: bool = False) -> None:
    if not findings.tables[DispatchRow]:
        return
    page.heading(2, "Dispatch map")
    page.line(
        "Exact entries, from runs that were not timed. An entry is a row or a chunk, not an amount "
        "of work: counts do not compare across families."
        + (" Each bar is drawn against the greatest count of its own row." if with_bars else "")
    )
    for planned in findings.plan.experiments:
        traced = (
            row for row in findings.tables.of(DispatchRow, planned.name) if row.cpu == planned.cpu
        )
        for workload, rows in grouped((row.workload, row) for row in traced).items():
            page.heading(
                3,
                f"{planned.name}: {workload}" + (f" on {planned.cpu}" if planned.emulated else ""),
            )
            _changes(page, planned, rows)


def _changes(page: Page, planned: PlannedExperiment, traced: list[DispatchRow]) -> None:
    unknown = {(row.arm, row.symbol): row.status for row in traced if row.hits is None}
    symbols: defaultdict[str, Counter[str]] = defaultdict(Counter)
    families: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for row in (row for row in traced if row.symbol):
        symbols[row.symbol][row.arm] += row.hits or 0
        families[row.family][row.arm] += row.hits or 0
        if row.hits is None:
            unknown[row.arm, row.family] = row.status
    arms = [arm.name for arm in planned.arms]
    own_symbols = any(stage_plan.own_symbols for stage_plan in planned.arms[0].plans_of(TracePlan))

    def cell(arm: str, name: str, hits: Counter[str]) -> Entry:
        """Shaded against the greatest count of its own row, since rows do not compare."""
        absent = "no symbol" if own_symbols and arm not in hits else ""
        if reason := unknown.get((arm, "")) or unknown.get((arm, name)) or absent:
            return Entry(reason, tone="unknown")
        return Entry(f"{hits[arm]:,}", fill=hits[arm] / max([1, *hits.values()]))

    def line(name: str, hits: Counter[str]) -> list[str | Entry]:
        return [name, *(cell(arm, name, hits) for arm in arms)]

    wrong = {row.arm for row in traced if row.output == WRONG}
    titles = [f"{arm} (wrong output)" if arm in wrong else arm for arm in arms]
    page.table(
        ("family", *titles), [line(*item) for item in families.items()] or [line("any", Counter())]
    )
    counted = [arm for arm in arms if (arm, "") not in unknown]
    changed = [
        line(name, hits)
        for name, hits in symbols.items()
        if len({cell(a, name, hits) for a in counted}) > 1
    ]
    detail = page.fold("Symbols")
    detail.table(("symbol whose count differs", *titles), changed[:_MOST_SYMBOLS])
    if len(changed) > _MOST_SYMBOLS:
        detail.line(f"{len(changed) - _MOST_SYMBOLS} more are in tables/dispatch.tsv.")
    elif not changed and not unknown and len(arms) > 1:
        page.line("Every arm enters the same kernels equally often.")
