"""The rest of the report: cells and pins."""

from collections import defaultdict

from llama_assay.analysis import rows
from llama_assay.analysis.findings import Findings
from llama_assay.plan import supplies
from llama_assay.plan.views import Job
from llama_assay.report.markup import Page, interval, number
from llama_assay.report.verdicts import of
from llama_assay.system.facts import HostRecord
from llama_assay.text import redact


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
        body: list[tuple[str, ...]] = []
        for (workload, arm), cell in {(cell.workload, cell.arm): cell for cell in cells}.items():
            values = [_cell(by_place.get((workload, arm, metric))) for metric in titles]
            body.append((workload, arm, *values, "wrong" if cell.output == "wrong" else ""))
        header = ("workload", "arm", *titles.values(), "output")
        if view.driver == "server":
            # It has more metrics than fit side by side.
            header, *body = zip(header, *body, strict=True)
            body = [line for line in body if any(line[1:])]
        page.table(header, body)
    if findings.tables.cells:
        page.line("Each is a median, with its 95% interval.")


def _cell(cell: rows.Cell | None) -> str:
    if cell is None:
        return ""
    bounds = interval(cell.low, cell.high) if cell.min != cell.max else ""
    return f"{number(cell.median)} ({bounds})" if bounds else number(cell.median)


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
    emulators = {view.cpu: view.arms[0].launch.emulator for view in findings.plan.untimed}
    page.table(
        ("emulated CPU", "QEMU", "model", "features"),
        (
            (name, each.version, each.cpu.model, " ".join(each.cpu.features))
            for name, each in emulators.items()
            if each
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
        case supplies.RandomRecipe(seed=seed):
            return f"random weights, seed {seed}"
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
