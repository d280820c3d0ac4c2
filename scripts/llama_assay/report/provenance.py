"""Where the numbers come from: the command, the pins, the artifacts, and the sets left out."""

import re
import shlex
from pathlib import Path

from llama_assay.llamacpp import bench
from llama_assay.plan.planned import PlannedArm
from llama_assay.report.markup import Entry, Page, grouped, number
from llama_assay.stages.build import build_recipe
from llama_assay.stages.findings import Findings
from llama_assay.stages.model import ModelRecipe
from llama_assay.stages.speed import SupersededRow
from llama_assay.stages.tables import ArtifactRow, ExperimentRow
from llama_assay.store.manifest import MANIFEST
from llama_assay.system.devices import describe
from llama_assay.system.facts import HostRecord

# Those that choose among ggml's kernels.
_FEATURES = {"avx2": "AVX2", "avx_vnni": "AVX-VNNI", "avx512f": "AVX-512", "avx512_vnni": "VNNI"}
_FEATURES |= {"avx512_bf16": "BF16", "amx_int8": "AMX", "asimd": "NEON", "asimddp": "DOTPROD"}
_FEATURES |= {"i8mm": "I8MM", "sve": "SVE", "sve2": "SVE2", "sme": "SME", "sme2": "SME2"}
_PLAIN = re.compile(r"[\w ,;=+-]{0,24}|\d[\d./]{0,24}")


def write_command(page: Page, findings: Findings) -> None:
    study = findings.plan.study
    # A path that starts with a dash would be taken for an option.
    path = f"./{study.path}" if study.path.startswith("-") else study.path
    words = ["llama-assay", "run", *filter(None, [path])]
    page.heading(2, "Reproduce")
    page.code("sh", shlex.join([*words, "--label", study.label] if study.label else words))
    page.line("That is for the folder of these results. There, a new --label measures again.")
    if study.text:
        page.fold("The study").code("yaml", study.text)


def write_superseded(page: Page, findings: Findings) -> None:
    if not findings.tables[SupersededRow]:
        return
    page.heading(2, "Superseded measurements")
    page.line("Other measurements of these experiments. No number in this report comes from them.")
    page.table(
        ("experiment", "set", "label", "measured", "verdicts", "log"),
        (
            (r.experiment, _manifest(r.set, r.path), r.label, r.measured, r.verdicts, _log(r.log))
            for r in findings.tables[SupersededRow]
        ),
    )


def write_artifacts(page: Page, findings: Findings) -> None:
    tables = findings.tables
    page.table(
        ("experiment", "set", "label", "status", "seed", "log"),
        (
            (r.experiment, r.set, r.label, r.status, number(r.seed, "d"), _log(r.log))
            for r in tables[ExperimentRow]
        ),
    )
    page.fold("Every artifact, with its manifest and log").table(
        ("stage", "name", "manifest", "log", "SHA-256"),
        (
            (r.stage, r.name, _manifest(r.key, r.path), _log(r.log), r.sha256)
            for r in tables[ArtifactRow]
        ),
    )


def _manifest(key: str, folder: str) -> Entry:
    return Entry(key, file=Path(folder) / MANIFEST)


def _log(path: str) -> Entry:
    log = Path(path)
    return Entry("/".join(log.parts[-2:]), file=log) if log.is_file() else Entry("")


def write_pins(page: Page, findings: Findings) -> None:
    page.records(
        {
            "build": build.name,
            "commit": build.commit,
            "patches": ", ".join(build.patches),
            "options": " ".join(f"{name}={value}" for name, value in build.options.items()),
            "compiler": build.compiler,
        }
        for build in findings.plan.builds
    )
    hashes = {row.key: row.sha256 for row in findings.tables[ArtifactRow]}
    page.table(
        ("model or file", "origin", "SHA-256"),
        (
            (name, "; ".join(job.recipe.origin()), hashes.get(job.ref.key, "not made"))
            for job in findings.plan.jobs
            for name in job.names
            if isinstance(job.recipe, ModelRecipe) and job.recipe.origin()
        ),
    )
    emulators = {planned.cpu: planned.arms[0].launch.emulator for planned in findings.plan.untimed}
    page.table(
        ("emulated CPU", "QEMU", "model", "features"),
        (
            (name, each.version, each.cpu.model, " ".join(each.cpu.features))
            for name, each in emulators.items()
            if each
        ),
    )
    hosts = grouped((describe_host(host), name) for name, host in findings.hosts.items())
    page.bullets(f"{', '.join(names)}: measured on {host}" for host, names in hosts.items())


def hosts(findings: Findings) -> list[str]:
    """Those that have measured."""
    return list(dict.fromkeys(map(describe_host, findings.hosts.values())))


def gpus(findings: Findings) -> list[str]:
    arms = (arm for planned in findings.plan.experiments for arm in planned.arms)
    return list(dict.fromkeys(describe(gpu) for arm in arms for gpu in arm.launch.devices))


def compilers(findings: Findings) -> list[str]:
    own = (each.compiler for each in findings.plan.builds if each.commit)
    return list(dict.fromkeys(map(compiler_name, own)))


def flags(arm: PlannedArm, findings: Findings) -> list[str]:
    """Its arguments, variables and CMake's options, without values that could be private."""

    def shown(value: str) -> str:
        return value if _PLAIN.fullmatch(value) else "..."

    launch, build = arm.launch, build_recipe(arm.launch, findings.plan)
    return [
        *(" ".join(map(shown, (flag, *values))) for flag, values in bench.flags(launch.args)),
        *(f"{name}={shown(value)}" for name, value in launch.env),
        *(f"-D{name}={shown(value)}" for name, value in (build.options if build else {}).items()),
    ]


def common_flags(findings: Findings) -> list[str]:
    each = [flags(arm, findings) for planned in findings.plan.experiments for arm in planned.arms]
    return [flag for first in each[:1] for flag in first if all(flag in own for own in each)]


def compiler_name(version: str) -> str:
    """A distribution's gcc does not name itself."""
    is_named = any(name in version.lower() for name in ("clang", "gcc", "intel", "nvc"))
    return version if is_named else f"gcc {version}"


def describe_host(host: HostRecord) -> str:
    layout = host.layout
    facts = [
        f"{host.cpu.model} ({host.cpu.machine})",
        " ".join(name for feature, name in _FEATURES.items() if feature in host.cpu.features),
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
