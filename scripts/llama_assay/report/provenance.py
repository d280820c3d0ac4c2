"""Where the numbers come from: the command, the pins, the artifacts, and the sets left out."""

import shlex
from collections import defaultdict
from pathlib import Path

from llama_assay.analysis.findings import Findings
from llama_assay.plan import supplies
from llama_assay.plan.views import Job
from llama_assay.report.markup import Entry, Page
from llama_assay.store.manifest import MANIFEST
from llama_assay.system.facts import HostRecord
from llama_assay.text import redact


def write_command(page: Page, findings: Findings) -> None:
    study = findings.plan.study
    # A path that starts with a dash would be taken for an option.
    path = f"./{study.path}" if study.path.startswith("-") else study.path
    words = ["llama-assay", "run", *filter(None, [path])]
    page.heading(2, "Reproduce")
    page.code("sh", shlex.join([*words, "--label", study.label] if study.label else words))
    page.line("Where these results are stored, it takes a new --label to measure again.")
    if study.text:
        page.fold("The study").code("yaml", study.text)


def write_superseded(page: Page, findings: Findings) -> None:
    if not findings.tables.superseded:
        return
    page.heading(2, "Superseded sets")
    page.line("Other measurements of these experiments. No number in this report comes from them.")
    page.table(
        ("experiment", "set", "label", "measured", "log"),
        (
            (r.experiment, _manifest(r.set, r.path), r.label, r.measured, _log(r.log))
            for r in findings.tables.superseded
        ),
    )


def write_artifacts(page: Page, findings: Findings) -> None:
    tables = findings.tables
    page.table(
        ("experiment", "set", "label", "status", "seed", "log"),
        (
            (
                r.experiment,
                r.set,
                r.label,
                r.status,
                "" if r.seed is None else str(r.seed),
                _log(r.log),
            )
            for r in tables.experiments
        ),
    )
    page.fold("Every artifact, with its manifest and log").table(
        ("stage", "name", "manifest", "log", "SHA-256"),
        (
            (r.stage, r.name, _manifest(r.key, r.path), _log(r.log), r.sha256)
            for r in tables.artifacts
        ),
    )


def _manifest(key: str, folder: str) -> Entry:
    return Entry(key, file=Path(folder) / MANIFEST)


def _log(path: str) -> Entry:
    log = Path(path)
    return Entry("/".join(log.parts[-2:]), file=log) if log.is_file() else Entry("")


def write_pins(page: Page, findings: Findings) -> None:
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
