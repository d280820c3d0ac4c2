"""Planning an experiment: its arms, what each stage wants of them, and their measurement."""

import functools
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

from llama_assay import stages
from llama_assay.drivers import all_drivers
from llama_assay.plan import unkeyed
from llama_assay.plan.arms import FullArm, expand
from llama_assay.plan.launch import Emulator, Launch, Machine, Setup
from llama_assay.plan.planned import PlannedArm, PlannedExperiment
from llama_assay.stages.experiment.launches import (
    all_words,
    check_flags,
    outside_paths,
    plan_launch,
)
from llama_assay.stages.experiment.workloads import Work
from llama_assay.stages.measure.plan import plan_timing
from llama_assay.stages.planning import ArmPlanning, Planning
from llama_assay.study.experiment import ABOUT_TIMING, Matrix
from llama_assay.study.patches import touched_files
from llama_assay.system import devices

_WHOLE_FOLDER = re.compile(r"\{study\}(?!/[^\s*?$\[])")
_OF_CASES = {
    "why",
    "driver",
    "arms",
    "build",
    "env",
    "cases",
    "test_backend_ops",
    "output",
    "allow_unreached",
    "label",
    "timed",
    "shapes",
    "tokens",
    "types",
}
_OF_TIMED_CASES = {"rounds", "budget", "margin"}


class ExperimentPlanner:
    def __init__(self, name: str, planning: Planning) -> None:
        self._name = name
        self._planning = planning
        self._catalog = catalog = planning.catalog
        self._place = place = ("experiments", name)
        self._experiment = experiment = catalog.study.experiments[name]
        drivers = all_drivers()
        self._driver = catalog.lookup(drivers, experiment.driver, "driver", (*place, "driver"))
        self._label = " ".join(filter(None, (experiment.label, planning.label)))
        self._arms = expand(experiment, catalog.document, place)
        self._check_keys()
        self._check_untimed()
        self._arms = [self._in_matrix(arm) for arm in self._arms]
        self._work = Work(experiment, self._driver, planning, place)
        self._launches = [self._launch(arm) for arm in self._arms]
        self._reference = self._launch(replace(self._arms[0], arm=self._arms[0].unswept))
        self._setup = self._plan_setup()

    def experiments(self, emulators: Mapping[str, Emulator]) -> list[PlannedExperiment]:
        """One for this machine, timed unless the study says no, or one for each emulated CPU."""
        experiment, place = self._experiment, (*self._place, "emulate")
        cpus = {
            n: self._catalog.lookup(emulators, n, "emulator", place) for n in experiment.emulate
        }
        if cpus:
            return [self._planned(name, cpus) for name in cpus]
        planned = self._planned(None, {})
        if experiment.timed is False or not self._driver.starts_a_program:
            return [planned]
        return [plan_timing(planned, self._arms, self._work.run_names, self._planning)]

    def _launch(self, arm: FullArm) -> Launch:
        if self._driver.program:
            check_flags(arm, self._work.arguments, self._driver, self._catalog)
        return plan_launch(arm, self._experiment, self._driver, self._planning)

    def _in_matrix(self, full: FullArm) -> FullArm:
        """With the first cell's model and threads, where the matrix has those."""
        matrix = self._experiment.matrix or Matrix()
        first = {key: axis[0] for key in ("model", "threads") if (axis := getattr(matrix, key))}
        for key in (key for key in first if getattr(full.arm, key) is not None):
            raise self._catalog.error(full.place(key), "is in the matrix too; give it in one place")
        arm, unswept = (each.model_copy(update=first) for each in (full.arm, full.unswept))
        return replace(full, arm=arm, unswept=unswept)

    def _planned(self, cpu: str | None, emulators: Mapping[str, Emulator]) -> PlannedExperiment:
        emulator, first = emulators.get(cpu or ""), next(iter(emulators.values()), None)
        launches = [each.model_copy(update={"emulator": emulator}) for each in self._launches]
        planning = functools.partial(
            ArmPlanning,
            study=self._planning,
            experiment=self._experiment,
            setup=self._setup,
            workloads=list(dict.fromkeys(m.workload for m in self._work.metrics if m.primary)),
            label=self._label,
            titles=[
                f"{self._name}/{arm.name}" + (f" on {cpu}" if cpu else "") for arm in self._arms
            ],
            launches=launches,
            reference=self._reference.model_copy(update={"emulator": first}),
            emulated_cpu=cpu,
        )
        ours = [self._catalog.results.root, self._catalog.document.path]
        machine = (emulator or self._catalog.host).cpu
        return PlannedExperiment(
            name=self._name,
            cpu=cpu or machine.model,
            machine=machine.machine,
            setup=self._setup,
            label=self._label,
            why=self._experiment.why,
            unkeyed=(paths := self._unkeyed()),
            last_edit=max(unkeyed.edits(paths, ours).values(), default=0),
            arms=tuple(
                _planned_arm(planning(arm=arm, number=n)) for n, arm in enumerate(self._arms)
            ),
            metrics=tuple(self._work.metrics),
            warnings=tuple(dict.fromkeys(w for arm in self._arms for w in self._warnings(arm))),
        )

    def _unkeyed(self) -> tuple[str, ...]:
        if (experiment := self._experiment).inputs:
            return ()
        paths = [path for full in self._arms for path in outside_paths(full, experiment)]
        folders = [str(path) for path in paths if path.is_dir()]
        if any(_WHOLE_FOLDER.search(" ".join(all_words(full, experiment))) for full in self._arms):
            folders.append(self._setup.study_folder)
        written = (path for launch in self._launches for path in launch.written)
        return tuple(dict.fromkeys([*folders, *written]))

    def _check_keys(self) -> None:
        experiment, place, error = self._experiment, self._place, self._catalog.error
        for key in sorted({key for driver in all_drivers().values() for key in driver.keys}):
            places = [full.place(key) for full in self._arms if getattr(full.arm, key, None)]
            places += [(*place, key)] if getattr(experiment, key) else []
            if places and key not in self._driver.keys:
                takers = (name for name, driver in all_drivers().items() if key in driver.keys)
                raise error(places[0], f"belongs to driver: {', '.join(takers)}")
        for key in (key for key in self._driver.required_keys if not getattr(experiment, key)):
            raise error(place, f"driver: {experiment.driver} needs '{key}'")
        if experiment.mode == "lockstep" and (why := self._driver.why_not_lockstep):
            raise error((*place, "mode"), f"lockstep is not for driver: {experiment.driver}; {why}")
        can_be_profiled = self._driver.program and not self._arms[1:]
        if experiment.turns != "auto" and (
            experiment.mode == "process" or not (self._driver.in_steps or can_be_profiled)
        ):
            raise error((*place, "turns"), "is for driver: bench in lockstep, or for one arm")
        if experiment.budget is not None and experiment.rounds != "auto":
            raise error((*place, "budget"), "goes with rounds: auto")

    def _check_untimed(self) -> None:
        experiment, place, error = self._experiment, self._place, self._catalog.error
        if (
            not experiment.emulate
            and experiment.timed is not False
            and self._driver.starts_a_program
        ):
            return
        why = "an emulated run is never timed" if experiment.emulate else "timed is false"
        if not self._driver.starts_a_program:
            why = f"driver: {experiment.driver} runs only cases"
            self._check_only_cases(why)
        times_cases = not self._driver.starts_a_program and experiment.timed is not False
        idle = ABOUT_TIMING - _OF_TIMED_CASES if times_cases else ABOUT_TIMING
        if asked := sorted(idle & experiment.model_fields_set):
            raise error((*place, asked[0]), f"has no meaning here: {why}")
        if experiment.timed and not times_cases:
            raise error((*place, "timed"), why)
        for full in (full for full in self._arms if full.arm.expect and full.arm.expect.tie):
            raise error((*full.place("expect"), "tie"), f"has no meaning here: {why}")

    def _check_only_cases(self, why: str) -> None:
        experiment, error = self._experiment, self._catalog.error
        for key in sorted(experiment.model_fields_set - _OF_CASES - ABOUT_TIMING):
            raise error((*self._place, key), f"has no meaning here: {why}")
        for full in self._arms:
            for key in sorted(full.own - _OF_CASES):
                raise error(full.place(key), f"has no meaning here: {why}")
        if len(self._arms) < 2 or (experiment.cases and not experiment.cases.enabled):
            raise error(self._place, f"needs two arms and their cases: {why}")

    def _plan_setup(self) -> Setup:
        experiment, catalog, host = self._experiment, self._catalog, self._catalog.host
        paths = (catalog.locate(path.removeprefix("{study}/")) for path in experiment.inputs)
        inputs = (catalog.user_file(p, (*self._place, "inputs", n)) for n, p in enumerate(paths))
        return Setup(
            driver=experiment.driver,
            program=experiment.program or self._driver.program,
            runs=tuple(self._work.runs),
            machine=Machine(
                system=host.system,
                cpu=host.cpu,
                logical_cpus=host.logical_cpus,
                usable_cpus=len(host.usable_cpus),
            ),
            metrics=tuple(metric.pattern for metric in experiment.metrics.values()),
            counters=tuple(experiment.counters.values()),
            inputs=tuple(inputs),
            timeout=experiment.timeout,
            study_folder=str(catalog.locate(".")),
        )

    def _warnings(self, full: FullArm) -> Iterator[str]:
        experiment = self._experiment
        yield from self._work.warnings
        words = " ".join(all_words(full, experiment))
        for device in self._launches[self._arms.index(full)].devices:
            if device.name == devices.UNKNOWN:
                how = f" by {tool}" if (tool := devices.PROBED.get(device.backend)) else ""
                yield (
                    f"a build has {device.backend}, and no card for it was found{how}, so another "
                    "card or driver will not make it measure again"
                )
        patches = self._planning.builds.patches.get(full.arm.build or "", ())
        patched = {file: patch.name for patch in patches for file in touched_files(patch.diff)}
        yield from self._driver.warnings(full.arm, words, patched)


def _planned_arm(planning: ArmPlanning) -> PlannedArm:
    full, stage_plans = (
        planning.arm,
        (plan(planning) for plan in stages.functions("plan", "plan_arm")),
    )
    return PlannedArm(
        name=full.name,
        build=full.arm.build,
        model=full.arm.model,
        launch=planning.launch,
        family=full.family,
        settings=full.settings,
        stage_plans=tuple(filter(None, stage_plans)),
    )
