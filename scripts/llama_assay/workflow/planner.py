"""The whole plan of a study."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from llama_assay import stages, workflow_files
from llama_assay.drivers import all_drivers
from llama_assay.errors import InputError
from llama_assay.plan.catalog import Catalog
from llama_assay.plan.planned import Plan, PlannedExperiment, StudyFile, TimedExperiment
from llama_assay.stages.build.plan import Builds, named_compilers
from llama_assay.stages.experiment.launches import plan_emulators
from llama_assay.stages.experiment.plan import ExperimentPlanner
from llama_assay.stages.model.plan import Models
from llama_assay.stages.planning import Planning
from llama_assay.store.keys import digest, keyed
from llama_assay.store.results import Results
from llama_assay.study import values
from llama_assay.study.document import Document
from llama_assay.study.load import load_study
from llama_assay.study.schema import Study
from llama_assay.system.host import HostFacts, probe_facts
from llama_assay.text import redact, some_of

_MOST_LEFT_OUT = 10


def plan_file(
    file: Path | Document,
    results: Results,
    label: str = "",
    granted: Mapping[str, object] | None = None,
    lost_models: Collection[str] = (),
) -> Plan:
    """`granted` has the host facts in which a job differs from this process."""
    try:
        values.public(label)
    except ValueError as error:
        raise InputError(f"the label: {error}") from None
    study, document = load_study(file)
    study = _without_cells(study, lost_models)
    host = probe_facts(named_compilers(study), with_default=bool(study.sources or study.builds))
    return plan_study(study, document, host.model_copy(update=granted), results, label)


def plan_study(
    study: Study, document: Document, host: HostFacts, results: Results, label: str
) -> Plan:
    catalog = Catalog(study, document, host, results)
    builds = Builds(catalog)
    planning = Planning(catalog, builds, Models(catalog, builds), label)
    emulators = plan_emulators(catalog)
    planners = (ExperimentPlanner(name, planning) for name in study.experiments)
    experiments = [
        _noting_left_out(v, study) for planner in planners for v in planner.experiments(emulators)
    ]
    timed = tuple(planned for planned in experiments if isinstance(planned, TimedExperiment))
    _refuse_twins(timed, document)
    stage_plans = [
        p for plan in stages.functions("plan", "plan_study") for p in plan(planning, experiments)
    ]
    built = builds.close()
    return Plan(
        study=_planned(document, label),
        host=host,
        jobs=catalog.jobs(built),
        built=built,
        builds=tuple(builds.planned.values()),
        timed=timed,
        untimed=tuple(
            planned for planned in experiments if not isinstance(planned, TimedExperiment)
        ),
        stage_plans=tuple(stage_plans),
        older_keys=catalog.older_keys.to_note,
    )


def study_schema() -> dict[str, Any]:
    """What `make schema` writes, for editors."""
    schema = Study.model_json_schema()
    schema["$defs"]["Experiment"]["properties"]["driver"]["enum"] = list(all_drivers())
    return schema


def _without_cells(study: Study, models: Collection[str]) -> Study:
    experiments = dict(study.experiments)
    for name, experiment in study.experiments.items() if models else ():
        if (matrix := experiment.matrix) and (left := [m for m in matrix.model if m not in models]):
            matrix = matrix.model_copy(update={"model": tuple(left)})
            experiments[name] = experiment.model_copy(update={"matrix": matrix})
    return study.model_copy(update={"experiments": experiments})


def _planned(document: Document, label: str) -> StudyFile:
    file, here = document.path.absolute(), Path.cwd()
    typed = file.relative_to(here) if file.is_relative_to(here) else file
    return StudyFile(
        path="" if file == workflow_files.DEFAULT_STUDY else str(typed),
        file=str(file),
        text=redact(document.text),
        label=label,
    )


def _noting_left_out(planned: PlannedExperiment, study: Study) -> PlannedExperiment:
    names = dict.fromkeys(arm.build for arm in planned.arms)
    warnings = [
        f"{name} was built without these files, which git does not track here: "
        f"{some_of(build.left_out, _MOST_LEFT_OUT)}"
        for name, build in study.builds.items()
        if name in names and build.left_out
    ]
    return planned.model_copy(update={"warnings": (*warnings, *planned.warnings)})


def _refuse_twins(experiments: tuple[TimedExperiment, ...], document: Document) -> None:
    """One set shown twice would pass for a replication."""
    seen: dict[str, str] = {}
    for planned in experiments:
        quantities = [c.quantity for c in planned.comparisons + planned.checks]
        of_arms = [[arm.stage_plans, arm.tie] for arm in planned.arms]
        content = digest(keyed([planned.measurement, planned.margin, of_arms, quantities]))
        if (twin := seen.setdefault(content, planned.name)) != planned.name:
            problem = f"is '{twin}' under another name; to measure it twice, give one a label"
            raise document.error(("experiments", planned.name), problem)
