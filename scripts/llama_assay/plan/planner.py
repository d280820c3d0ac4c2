"""The whole plan of a study."""

from collections.abc import Mapping
from pathlib import Path

from llama_assay import workflow_files
from llama_assay.llamacpp import building
from llama_assay.plan import inspections
from llama_assay.plan.builds import Builds, named_compilers
from llama_assay.plan.catalog import Catalog
from llama_assay.plan.emulators import plan_emulators
from llama_assay.plan.experiments import ExperimentPlanner
from llama_assay.plan.models import Models
from llama_assay.plan.views import ExperimentView, Plan, StudyView
from llama_assay.store.digests import Digests
from llama_assay.store.keys import digest, keyed
from llama_assay.study.document import Document
from llama_assay.study.load import load_study
from llama_assay.study.schema import Study
from llama_assay.system.host import HostFacts, probe_facts
from llama_assay.text import hide_tokens_of, redact


def plan_file(
    path: Path, digests: Digests, label: str = "", granted: Mapping[str, object] | None = None
) -> Plan:
    """`granted` has the host facts in which a job differs from this process."""
    study, document = load_study(path)
    host = probe_facts(named_compilers(study), with_default=bool(study.sources))
    return plan_study(study, document, host.model_copy(update=granted), digests, label)


def plan_study(
    study: Study, document: Document, host: HostFacts, digests: Digests, label: str
) -> Plan:
    catalog = Catalog(study, document, host, digests)
    builds = Builds(catalog)
    models = Models(catalog, builds)
    emulators = plan_emulators(catalog)
    views = [
        view
        for name in study.experiments
        for view in ExperimentPlanner(name, label, catalog, builds, models).views(emulators)
    ]
    experiments = tuple(view for view in views if isinstance(view, ExperimentView))
    untimed = tuple(view for view in views if not isinstance(view, ExperimentView))
    _refuse_twins(experiments, document)
    scans = inspections.plan_scans(catalog, builds, models, untimed)
    audit = inspections.plan_audit(catalog, builds, label)
    qualities = inspections.plan_qualities(catalog, builds, models)
    jobs, built = catalog.close(idle_target=building.BENCH)
    return Plan(
        study=_view(document, label),
        host=host,
        jobs=jobs,
        built=built,
        builds=tuple(builds.views.values()),
        experiments=experiments,
        untimed=untimed,
        scans=scans,
        audit=audit,
        qualities=qualities,
    )


def _view(document: Document, label: str) -> StudyView:
    hide_tokens_of(document.content)
    file, here = document.path.absolute(), Path.cwd()
    typed = file.relative_to(here) if file.is_relative_to(here) else file
    return StudyView(
        path="" if file == workflow_files.DEFAULT_STUDY else str(typed),
        file=str(file),
        text=redact(document.text),
        label=label,
    )


def _refuse_twins(experiments: tuple[ExperimentView, ...], document: Document) -> None:
    """One set shown twice would pass for a replication."""
    seen: dict[str, str] = {}
    for experiment in experiments:
        questions = [c.question.model_dump() for c in experiment.comparisons + experiment.checks]
        proofs = [
            keyed(
                [
                    a.trace,
                    a.output,
                    a.tie,
                    a.kernels,
                    a.expectation and a.expectation.model_copy(update={"arm": ""}),
                ]
            )
            for a in experiment.arms
        ]
        limits = keyed([experiment.margin, experiment.tolerance, experiment.output_pattern])
        content = digest([experiment.measurement.key, limits, proofs, list(questions)])
        if (twin := seen.setdefault(content, experiment.name)) != experiment.name:
            problem = f"is '{twin}' under another name; to measure it twice, give one a label"
            raise document.error(("experiments", experiment.name), problem)
