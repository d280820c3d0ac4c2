"""The rest of the report: cells, what changed in dispatch, and the pins."""

from collections import Counter, defaultdict

from llama_assay.analysis import rows
from llama_assay.analysis.findings import Findings
from llama_assay.plan import supplies
from llama_assay.plan.views import ExperimentView, Job
from llama_assay.report.markup import Page, interval, number
from llama_assay.report.verdicts import of
from llama_assay.system.facts import HostRecord
from llama_assay.text import redact

_MOST_SYMBOLS = 30


def write_cells(page: Page, findings: Findings) -> None:
    if findings.tables.cells:
        page.heading(2, "Cells")
    for view in findings.plan.experiments:
        cells = of(view.name, findings.tables.cells)
        if not cells:
            continue
        page.heading(3, view.name)
        by_place = {(cell.workload, cell.arm, cell.metric): cell for cell in cells}
        titles = {
            cell.metric: f"{cell.metric} ({cell.unit})" if cell.unit else cell.metric
            for cell in cells
        }
        body = []
        for (workload, arm), cell in {(cell.workload, cell.arm): cell for cell in cells}.items():
            values = [_cell(by_place.get((workload, arm, metric))) for metric in titles]
            body.append((workload, arm, *values, "wrong" if cell.output == "wrong" else ""))
        page.table(("workload", "arm", *titles.values(), "output"), body)
    if findings.tables.cells:
        page.line("Each is a median, with its 95% interval.")


def _cell(cell: rows.Cell | None) -> str:
    if cell is None:
        return ""
    bounds = interval(cell.low, cell.high) if cell.min != cell.max else ""
    return f"{number(cell.median)} ({bounds})" if bounds else number(cell.median)


def write_dispatch(page: Page, findings: Findings) -> None:
    if not findings.tables.dispatch:
        return
    page.heading(2, "Dispatch")
    page.line(
        "Exact entries, from runs that were not timed. An entry is a row or a chunk, not an amount "
        "of work: counts do not compare across families."
    )
    for view in findings.plan.experiments:
        traced = of(view.name, findings.tables.dispatch)
        for workload in dict.fromkeys(row.workload for row in traced):
            page.heading(3, f"{view.name}: {workload}")
            _changes(page, view, [row for row in traced if row.workload == workload])


def _changes(page: Page, view: ExperimentView, traced: list[rows.Dispatch]) -> None:
    unknown = {(row.arm, row.symbol): row.status for row in traced if row.hits is None}
    symbols: defaultdict[str, Counter[str]] = defaultdict(Counter)
    families: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for row in (row for row in traced if row.symbol):
        symbols[row.symbol][row.arm] += row.hits or 0
        families[row.family][row.arm] += row.hits or 0
        if row.hits is None:
            unknown[row.arm, row.family] = row.status
    arms = [arm.name for arm in view.arms]

    def line(name: str, hits: Counter[str]) -> list[str]:
        return [
            name,
            *(unknown.get((a, "")) or unknown.get((a, name)) or f"{hits[a]:,}" for a in arms),
        ]

    wrong = {row.arm for row in traced if row.output == "wrong"}
    titles = [f"{arm} (wrong output)" if arm in wrong else arm for arm in arms]
    page.table(
        ("family", *titles), [line(*item) for item in families.items()] or [line("any", Counter())]
    )
    counted = [arm for arm in arms if (arm, "") not in unknown]
    changed = [
        line(name, hits) for name, hits in symbols.items() if len({hits[a] for a in counted}) > 1
    ]
    page.table(("symbol whose count differs", *titles), changed[:_MOST_SYMBOLS])
    if len(changed) > _MOST_SYMBOLS:
        page.line(f"{len(changed) - _MOST_SYMBOLS} more are in tables/dispatch.tsv.")
    elif not changed and not unknown and len(arms) > 1:
        page.line("Every arm enters the same kernels equally often.")


def write_pins(page: Page, findings: Findings) -> None:
    page.heading(2, "Pins")
    page.table(
        ("build", "commit", "patches", "options", "compiler"),
        (
            (
                b.name,
                b.commit,
                ", ".join(b.patches),
                " ".join(f"{k}={v}" for k, v in b.options.items()),
                b.compiler,
            )
            for b in findings.plan.builds
        ),
    )
    hashes = {(row.stage, row.key): row.sha256 for row in findings.tables.artifacts}
    page.table(
        ("model or file", "origin", "SHA-256"),
        (
            (name, origin, hashes.get((job.ref.stage, job.ref.key), "not made"))
            for job in findings.plan.jobs
            for name in job.names
            if (origin := _origin(job, findings))
        ),
    )
    hosts: defaultdict[str, list[str]] = defaultdict(list)
    for name, host in findings.hosts.items():
        hosts[_host(host)].append(name)
    page.bullets(f"{', '.join(names)}: measured on {host}" for host, names in hosts.items())


def _origin(job: Job, findings: Findings) -> str:
    jobs = findings.plan.by_ref
    match job.recipe:
        case supplies.LocalRecipe():
            return "a local file"
        case supplies.DownloadRecipe(url=url):
            return redact(url.partition("?")[0])
        case supplies.HubRecipe(repository=repository, revision=revision, file=str(file)):
            return f"{repository}/{file} at {revision}"
        case supplies.ConvertRecipe(weights=weights) if isinstance(
            hub := jobs[weights].recipe, supplies.HubRecipe
        ):
            return f"{hub.repository} at {hub.revision}, converted"
        case supplies.QuantizeRecipe(model=model, type=kind, imatrix=imatrix):
            return f"{jobs[model.artifact].names[0]} as {kind}" + (
                ", with an imatrix" if imatrix else ""
            )
    return ""


def _host(host: HostRecord) -> str:
    layout = host.layout
    facts = [
        f"{host.cpu.model} ({host.cpu.machine})",
        f"{host.usable_cpus} of {host.logical_cpus} CPUs",
        " and ".join(f"{n} of {kind}" for kind, n in layout.core_kinds.items())
        if len(layout.core_kinds) > 1
        else "",
        f"governor {'/'.join(layout.governors)}" if layout.governors else "",
        f"a cgroup limit of {layout.cpu_limit:g} CPUs" if layout.cpu_limit else "",
        f"{len(layout.numa_nodes)} NUMA nodes" if len(layout.numa_nodes) > 1 else "",
        f"{host.memory_bytes / 2**30:.0f} GiB",
        host.system,
    ]
    return ", ".join(filter(None, facts))
