"""The report on kernels: the three levels beside speed, compatibility, and the counts."""

from collections import Counter, defaultdict

from llama_assay.analysis import rows
from llama_assay.analysis.findings import Findings
from llama_assay.analysis.rows import of
from llama_assay.plan.views import ProofView
from llama_assay.report.markup import Entry, Page, judged, number

_MOST_SYMBOLS = 30


def write_levels(page: Page, findings: Findings) -> None:
    tables = findings.tables
    for name, view in {view.name: view for view in findings.plan.proofs}.items():
        if levels := of(name, tables.levels):
            page.heading(2, f"Kernels: {name}")
            _levels(page, view, levels, tables)
        if cells := of(name, tables.compatibility):
            page.heading(2, f"Compatibility: {name}")
            _matrix(page, cells)


def _levels(page: Page, view: ProofView, levels: list[rows.Levels], tables: rows.Tables) -> None:
    """A kernel that runs is not thereby faster, so speed stands beside it."""
    speeds: defaultdict[tuple[str, str], str] = defaultdict(str)
    for cell in of(view.name, tables.cells):
        if cell.metric == view.workloads.get(cell.workload, view.metrics[0]).name:
            speeds[cell.workload, cell.arm] = f"{number(cell.median)} {cell.unit}"
    for row in of(view.name, tables.comparisons):
        if row.baseline == view.arms[0].name and row.metric == view.metrics[0].name:
            speeds[row.workload, row.arm] += f" ({number(row.ratio, '.2f')}x, {row.verdict})"
    page.table(
        ("CPU", "workload", "arm", "L2 selected", "L3 entered", "speed", "verdict"),
        (
            (
                row.cpu if view.emulated else "",
                row.workload,
                f"{row.arm} (wrong output)" if row.output == "wrong" else row.arm,
                row.selected,
                row.entered,
                speeds[row.workload, row.arm],
                ": ".join(filter(None, (row.subject, row.verdict)))
                + (f" ({row.reason})" if row.reason else ""),
            )
            for row in levels
        ),
    )
    holders: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for each in (row for row in levels if row.built):
        holders[each.built][each.arm] = None
    page.bullets(f"L1 built into {', '.join(arms)}: {built}" for built, arms in holders.items())


def _matrix(page: Page, cells: list[rows.Compatibility]) -> None:
    cpus, arms = dict.fromkeys(c.cpu for c in cells), dict.fromkeys(c.arm for c in cells)
    results = {(cell.arm, cell.cpu): cell.result for cell in cells}
    page.table(
        ("arm", *cpus), ((arm, *(judged(results[arm, cpu]) for cpu in cpus)) for arm in arms)
    )
    page.bullets(f"{c.arm} on {c.cpu}: {c.result} ({c.reason})" for c in cells if c.reason)


def write_map(page: Page, findings: Findings) -> None:
    write_counts(page, findings, " Each bar is drawn against the greatest count of its own row.")


def write_counts(page: Page, findings: Findings, key: str = "") -> None:
    if not findings.tables.dispatch:
        return
    page.heading(2, "Dispatch map")
    page.line(
        "Exact entries, from runs that were not timed. An entry is a row or a chunk, not an amount "
        "of work: counts do not compare across families." + key
    )
    for view in findings.plan.proofs:
        traced = [row for row in of(view.name, findings.tables.dispatch) if row.cpu == view.cpu]
        for workload in dict.fromkeys(row.workload for row in traced):
            page.heading(3, f"{view.name}: {workload}" + f" on {view.cpu}" * view.emulated)
            _changes(page, view, [row for row in traced if row.workload == workload])


def _changes(page: Page, view: ProofView, traced: list[rows.Dispatch]) -> None:
    unknown = {(row.arm, row.symbol): row.status for row in traced if row.hits is None}
    symbols: defaultdict[str, Counter[str]] = defaultdict(Counter)
    families: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for row in (row for row in traced if row.symbol):
        symbols[row.symbol][row.arm] += row.hits or 0
        families[row.family][row.arm] += row.hits or 0
        if row.hits is None:
            unknown[row.arm, row.family] = row.status
    arms = [arm.name for arm in view.arms]

    def cell(arm: str, name: str, hits: Counter[str]) -> str:
        absent = "no symbol" if view.own_symbols and arm not in hits else ""
        return unknown.get((arm, "")) or unknown.get((arm, name)) or absent or f"{hits[arm]:,}"

    def shaded(arm: str, name: str, hits: Counter[str]) -> Entry:
        """Against the most of its own row, since rows do not compare."""
        if (text := cell(arm, name, hits)) != f"{hits[arm]:,}":
            return Entry(text, tone="unknown")
        return Entry(text, fill=hits[arm] / max(1, *hits.values()) if hits else 0)

    def line(name: str, hits: Counter[str]) -> list[str | Entry]:
        return [name, *(shaded(arm, name, hits) for arm in arms)]

    wrong = {row.arm for row in traced if row.output == "wrong"}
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
