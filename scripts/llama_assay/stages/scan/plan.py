"""Planning the scans of the study's models, and the audit of others."""

from collections.abc import Sequence
from pathlib import Path

from llama_assay.llamacpp import building
from llama_assay.llamacpp.fastpaths_cpu import TargetCpu
from llama_assay.llamacpp.scan.references import is_remote, label, read_model_list
from llama_assay.plan.catalog import Catalog
from llama_assay.plan.inputs import UserFile
from llama_assay.plan.planned import PlannedExperiment, StagePlan
from llama_assay.stages.build.plan import Builds
from llama_assay.stages.dispatch import TracePlan
from llama_assay.stages.planning import Planning
from llama_assay.stages.scan import AuditPlan, AuditRecipe, LoadRecipe, ScanPlan, ScanRecipe
from llama_assay.study.document import Place


def plan_study(planning: Planning, experiments: Sequence[PlannedExperiment]) -> list[StagePlan]:
    return [*_scans(planning, experiments), *filter(None, [_audit(planning)])]


def _scans(planning: Planning, experiments: Sequence[PlannedExperiment]) -> tuple[ScanPlan, ...]:
    catalog, builds, models = planning.catalog, planning.builds, planning.models
    scan = catalog.study.scan
    if scan is None or not scan.enabled:
        return ()
    build_place = ("scan", "build")
    build = builds.named(scan.build, build_place) if scan.verify or scan.build else None
    scans = []
    for name in scan.models or catalog.study.models:
        model, load = models.use(name, ("scan", "models")), None
        if scan.verify:
            loader = builds.use(scan.build, build_place, building.BENCH)
            load = catalog.add(LoadRecipe(model=model, build=loader, cpu=catalog.host.cpu), name)
        header = catalog.add(ScanRecipe(model=model), name)
        cpus = _cpus(scan.cpus, catalog, ("scan", "cpus"))
        scans.append(ScanPlan(model=name, scan=header, build=build, load=load, cpus=cpus))
        scans += _emulated_loads(scans[-1], experiments, builds) if scan.verify else ()
    return tuple(scans)


def _emulated_loads(
    scan: ScanPlan, experiments: Sequence[PlannedExperiment], builds: Builds
) -> list[ScanPlan]:
    """An emulated arm's trace holds a real load, which counts where no flag can have changed it."""
    found: dict[tuple[str | None, str], ScanPlan] = {}
    for planned, arm in ((each, arm) for each in experiments for arm in each.arms):
        launch, emulator = arm.launch, arm.launch.emulator
        flags = launch.args or launch.env or planned.setup.program != building.BENCH
        stage_plan = arm.plan_of(TracePlan)
        if (
            emulator
            and arm.model == scan.model
            and not flags
            and stage_plan
            and not stage_plan.must_die
        ):
            cpu = TargetCpu.from_features(planned.machine, emulator.cpu.features, planned.cpu)
            loaded = {
                "build": builds.named(arm.build, ()),
                "load": stage_plan.trace,
                "emulated": cpu,
            }
            found.setdefault(
                (arm.build, planned.cpu), scan.model_copy(update=loaded | {"cpus": ()})
            )
    return list(found.values())


def _audit(planning: Planning) -> AuditPlan | None:
    catalog, sources = planning.catalog, planning.builds.sources
    if (audit := catalog.study.audit) is None:
        return None
    references = [text if is_remote(text) else str(catalog.locate(text)) for text in audit.models]
    with catalog.at("audit", "list"):
        references += read_model_list(catalog.locate(audit.list)) if audit.list else ()
    if not references:
        raise catalog.error(("audit",), "needs models or a list")
    files: list[UserFile] = []
    for path in (Path(text).expanduser() for text in references if not is_remote(text)):
        shards = map(path.with_name, building.split_shards(path.name))
        found = sorted(path.glob("*.gguf")) if path.is_dir() else filter(Path.exists, shards)
        files += [catalog.user_file(file, ("audit",)) for file in found]
    recipe = AuditRecipe(
        references=tuple(references),
        names=tuple(label(text) if is_remote(text) else Path(text).name for text in references),
        files=tuple(files),
        label=audit.label + planning.label,
    )
    return AuditPlan(
        audit=catalog.add(recipe, "models"),
        commit=sources.checkout(None, ()).commit if catalog.study.sources else None,
        cpus=_cpus(audit.cpus, catalog, ("audit", "cpus")),
    )


def _cpus(names: tuple[str, ...], catalog: Catalog, place: Place) -> tuple[str, ...]:
    with catalog.at(*place):
        return tuple(TargetCpu.named(name).name for name in names)
