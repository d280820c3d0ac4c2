"""Planning what is asked about models themselves: their fast paths and their quality."""

from collections.abc import Sequence
from pathlib import Path

from llama_assay.errors import InputError
from llama_assay.llamacpp import building
from llama_assay.llamacpp.fastpaths_cpu import TargetCpu
from llama_assay.plan import trials
from llama_assay.plan.builds import Builds
from llama_assay.plan.catalog import Catalog
from llama_assay.plan.models import DEFAULT_CORPORA, EVALUATION, Models
from llama_assay.plan.supplies import UserFile
from llama_assay.plan.views import AuditView, ProofView, QualityView, ScanView
from llama_assay.scan.lists import read_model_list
from llama_assay.scan.references import is_remote, label
from llama_assay.study.document import Place


def plan_scans(
    catalog: Catalog, builds: Builds, models: Models, untimed: Sequence[ProofView]
) -> tuple[ScanView, ...]:
    scan = catalog.study.scan
    if scan is None or not scan.enabled:
        return ()
    build_place = ("scan", "build")
    build = builds.view(scan.build, build_place) if scan.verify or scan.build else None
    views = []
    for name in scan.models or catalog.study.models:
        model, load = models.use(name, ("scan", "models")), None
        if scan.verify:
            loader = builds.use(scan.build, build_place, building.BENCH)
            load = catalog.add(
                trials.LoadRecipe(model=model, build=loader, cpu=catalog.host.cpu), name
            )
        header = catalog.add(trials.ScanRecipe(model=model), name)
        cpus = _cpus(scan.cpus, catalog, ("scan", "cpus"))
        views.append(ScanView(model=name, scan=header, build=build, load=load, cpus=cpus))
        views += _emulated_loads(views[-1], untimed, builds) if scan.verify else ()
    return tuple(views)


def _emulated_loads(scan: ScanView, untimed: Sequence[ProofView], builds: Builds) -> list[ScanView]:
    """An emulated arm's trace holds a real load, which counts where no flag can have changed it."""
    found: dict[tuple[str | None, str], ScanView] = {}
    for view, arm in ((each, arm) for each in untimed for arm in each.arms):
        launch, emulator = arm.launch, arm.launch.emulator
        flags = launch.args or launch.env or view.driver != "bench"
        if emulator and arm.model == scan.model and not flags and not arm.must_die:
            cpu = TargetCpu.from_features(view.machine, emulator.cpu.features, view.cpu)
            loaded = {"build": builds.view(arm.build, ()), "load": arm.trace, "emulated": cpu}
            found.setdefault((arm.build, view.cpu), scan.model_copy(update=loaded | {"cpus": ()}))
    return list(found.values())


def plan_audit(catalog: Catalog, builds: Builds, run_label: str) -> AuditView | None:
    audit, document = catalog.study.audit, catalog.document
    if audit is None:
        return None
    references = [text if is_remote(text) else str(document.locate(text)) for text in audit.models]
    try:
        references += read_model_list(document.locate(audit.list)) if audit.list else ()
    except InputError as error:
        raise document.error(("audit", "list"), str(error)) from None
    if not references:
        raise document.error(("audit",), "needs models or a list")
    files: list[UserFile] = []
    for path in (Path(text).expanduser() for text in references if not is_remote(text)):
        shards = map(path.with_name, building.split_shards(path.name))
        found = sorted(path.glob("*.gguf")) if path.is_dir() else filter(Path.exists, shards)
        files += [catalog.user_file(file, ("audit",)) for file in found]
    recipe = trials.AuditRecipe(
        references=tuple(references),
        names=tuple(label(text) if is_remote(text) else Path(text).name for text in references),
        files=tuple(files),
        label=audit.label + run_label,
    )
    return AuditView(
        audit=catalog.add(recipe, "models"),
        commit=builds.checkout(None, ()).commit if catalog.study.sources else None,
        cpus=_cpus(audit.cpus, catalog, ("audit", "cpus")),
    )


def plan_qualities(catalog: Catalog, builds: Builds, models: Models) -> tuple[QualityView, ...]:
    views = []
    for name, quality in catalog.study.quality.items():
        place = ("quality", name)
        build = builds.use(quality.build, (*place, "build"), building.PERPLEXITY)
        corpus = models.corpus(quality.corpus, EVALUATION, (*place, "corpus"))
        recipe = trials.ReferenceRecipe(
            model=models.use(quality.reference, (*place, "reference")),
            build=build,
            corpus=corpus,
            chunks=quality.chunks,
            context=quality.context,
        )
        reference = catalog.add(recipe, quality.reference)
        scores = []
        for model in (
            model for model in dict.fromkeys(quality.models) if model != quality.reference
        ):
            file = models.use(model, (*place, "models"))
            if models.calibrated_on.get(model) == corpus:
                problem = f"'{model}' was calibrated on this text, which flatters it; use another"
                raise catalog.document.error((*place, "corpus"), problem)
            scoring = trials.QualityRecipe(
                model=file, build=build, reference=reference, context=quality.context
            )
            scores.append((model, catalog.add(scoring, model)))
        views.append(
            QualityView(
                name=name,
                corpus=quality.corpus or DEFAULT_CORPORA[EVALUATION],
                context=quality.context,
                reference_name=quality.reference,
                reference=reference,
                models=tuple(scores),
            )
        )
    return tuple(views)


def _cpus(names: tuple[str, ...], catalog: Catalog, place: Place) -> tuple[str, ...]:
    try:
        return tuple(TargetCpu.named(name).name for name in names)
    except InputError as error:
        raise catalog.document.error(place, str(error)) from None
