"""What a run is about to do, and roughly how long that takes."""

import contextlib
import json
import re
import statistics
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from llama_assay.errors import StageError
from llama_assay.plan.launch import Run
from llama_assay.plan.planned import Job, Plan
from llama_assay.stages.build import BuildRecipe, build_tree
from llama_assay.stages.cases.plan import GGML
from llama_assay.stages.measure import MeasureRecipe, OneNodeRecipe
from llama_assay.stages.measure.samples import SAMPLES, Measurement
from llama_assay.store.keys import Ref, find
from llama_assay.store.results import MEASURE, Results, size_of

# Guesses in seconds, for a store that has no such job to go by. Most are for one workload.
_USUAL = {"environment": 120.0, "hub": 20.0, "download": 60.0, "convert": 25.0, "source": 20.0}
_USUAL |= {"build": 15.0, "cases": 7.0, "counted": 5.0, "timing": 6.0, "output": 10.0, "reach": 5.0}
_USUAL |= {"stand_in": 8.0, "architectures": 25.0}
_OTHER, _ROUND, _USUAL_ROUNDS = 2.0, 0.4, 12
_CPU_SECONDS_OF_ALL, _CPU_SECONDS_OF_GGML = 600, 110
_TO_START_A_JOB, _TO_REPORT = 0.55, 2.0
_BESIDE_A_BUILD = ("check", "hook", "upstream", "harness")
_RECENT, _FOR_A_GB = 5, 1.2
_STAND_IN = re.compile(r'"key": "(\w+)", "stage": "stand_in"')
# What these bring may be a model of any size, and the paces are those of other models.
_NEW_FILES = ("hub", "download", "local")


def lines(plan: Plan, results: Results) -> Iterator[str]:
    if not (missing := [job for job in plan.jobs if not results.has(job.ref)]):
        return
    stages = Counter(job.ref.stage for job in missing)
    if builds := [job.names[0] for job in missing if isinstance(job.recipe, BuildRecipe)]:
        yield f"to build: {', '.join(builds)}"
    for planned in (planned for planned in plan.timed if not results.has(planned.measurement)):
        count = len(planned.workloads)
        arms = ", ".join(arm.name for arm in planned.arms)
        yield f"to measure: {arms}, in {count} workload{'s' if count > 1 else ''} ({planned.name})"
    paces = {stage: _pace(stage, results) for stage in stages}
    seconds = _TO_REPORT + _of_cold_trees(missing, results) / len(plan.host.usable_cpus)
    in_turn = (job for job in missing if not (builds and job.ref.stage in _BESIDE_A_BUILD))
    likely = {j.ref.key: getattr(j.recipe, "likely_bytes", 0) for j in plan.jobs}
    for job in in_turn:
        slower = _of_stand_ins(job.recipe.model_dump(), likely, results)
        seconds += _TO_START_A_JOB + _seconds(job, paces[job.ref.stage], slower)
    time = (
        f"{round(seconds / 60)} minutes" if seconds >= 90 else f"{max(5 * round(seconds / 5), 5)} s"
    )
    if not stages.keys().isdisjoint(_NEW_FILES):
        time += ", or longer with a large model"
    yield f"{len(missing)} job{'s' if len(missing) > 1 else ''} in all; roughly {time}"


def _of_cold_trees(missing: Sequence[Job], results: Results) -> float:
    """In CPU seconds."""
    costs: dict[Path, float] = {}
    for recipe in (job.recipe for job in missing if isinstance(job.recipe, BuildRecipe)):
        tree = build_tree.folders_of(recipe, results)[0]
        is_whole = {*recipe.targets, *recipe.optional_targets} != {GGML}
        if not any(tree.glob("build/**/*.o")) or (is_whole and _has_ggml_alone(tree)):
            cost = _CPU_SECONDS_OF_ALL if is_whole else _CPU_SECONDS_OF_GGML
            costs[tree] = max(costs.get(tree, 0), cost)
    return sum(costs.values())


def _has_ggml_alone(tree: Path) -> bool:
    return any(tree.glob("build/bin/libggml*")) and not any(tree.glob("build/bin/libllama*"))


def _of_stand_ins(
    recipe: Mapping[str, object], likely: Mapping[str, int], results: Results
) -> float:
    """How much longer a job takes with its stand-ins than with a small model."""
    keys = set(_STAND_IN.findall(json.dumps(recipe, sort_keys=True, default=str)))
    folders = {key: results.artifact(Ref(stage="stand_in", key=key)) for key in keys}
    sizes = [likely.get(key) or size_of(folder) for key, folder in folders.items()]
    return 1 + _FOR_A_GB * statistics.fmean(sizes or [0]) / 1e9


def _seconds(job: Job, pace: float | None, slower: float) -> float:
    recipe, runs = job.recipe, len(set(find(Run, job.recipe))) or 1
    if isinstance(recipe, BuildRecipe):
        # The latest may have been whole builds.
        return min(pace or _USUAL["build"], 2 * _USUAL["build"])
    if budget := getattr(recipe, "budget", None):
        return float(budget)
    if isinstance(recipe, OneNodeRecipe):
        # The set that gathers it counts its time.
        return 0
    if not isinstance(recipe, MeasureRecipe):
        return slower * runs * (pace or _USUAL.get(job.ref.stage, _OTHER))
    each = slower * runs * len(recipe.launches) * (pace or _ROUND)
    if isinstance(recipe.rounds, int):
        return each * (recipe.rounds + 1)
    return min(each * _USUAL_ROUNDS, recipe.rounds.budget or float("inf"))


def _pace(stage: str, results: Results) -> float | None:
    """The seconds for one workload in the store's latest jobs; if timed, for one process."""
    refs = sorted(results.stored(stage), key=lambda ref: results.artifact(ref).stat().st_mtime)
    paces = []
    for ref in refs[-_RECENT:]:
        with contextlib.suppress(StageError, OSError, ValueError):
            manifest = results.manifest(ref)
            setup = manifest.recipe.get("setup")
            runs = setup["runs"] if isinstance(setup, dict) else None
            work = len(runs) if isinstance(runs, list) else 1
            if stage == MEASURE:
                done = Measurement.read(results.artifact(ref) / SAMPLES).all_results()
                work = sum(len(result.readings) for result in done)
            paces.append(manifest.seconds / work / _of_stand_ins(manifest.recipe, {}, results))
    return statistics.median(paces) if paces else None
