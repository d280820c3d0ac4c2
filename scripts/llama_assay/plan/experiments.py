"""Planning an experiment: its measurement, and each arm's probe, trace and output check."""

import re

from llama_assay.llamacpp import building, kernels
from llama_assay.plan import trials
from llama_assay.plan.arms import FullArm, expand
from llama_assay.plan.builds import Builds
from llama_assay.plan.catalog import Catalog
from llama_assay.plan.launches import all_words, plan_launch
from llama_assay.plan.models import Models
from llama_assay.plan.questions import Questions
from llama_assay.plan.slots import THROUGHPUT
from llama_assay.plan.views import ArmView, ExperimentView
from llama_assay.plan.workloads import plan_work
from llama_assay.store.keys import Ref, keyed
from llama_assay.study.experiment import Dispatch, Expect, Output
from llama_assay.study.patches import touched_files

# Mean KL divergence from the baseline, in nats; docs/models.md has the measurements behind it.
DEFAULT_TOLERANCE = 0.02

_WHOLE_FOLDER = re.compile(r"\{study\}(?!/[^\s*?$\[])")
_PROGRAMS = {"bench": building.BENCH, "completion": building.COMPLETION, "command": ""}
_ONLY_FOR = {
    "command": "command",
    "metrics": "command",
    "program": "completion",
    "text": "completion",
}


class ExperimentPlanner:
    def __init__(
        self, name: str, label: str, catalog: Catalog, builds: Builds, models: Models
    ) -> None:
        self._name = name
        self._catalog = catalog
        self._builds = builds
        self._place = place = ("experiments", name)
        self._experiment = experiment = catalog.study.experiments[name]
        self._label = " ".join(filter(None, (experiment.label, label)))
        by_default = experiment.driver != "command"
        self._dispatch = experiment.dispatch or Dispatch(enabled=by_default)
        self._output = experiment.output or Output(enabled=by_default)
        self._check_keys()
        program = experiment.program or _PROGRAMS[experiment.driver]
        self._arms = expand(experiment, catalog.document, place)
        self._work = plan_work(experiment, catalog, place)
        self._launches = [
            plan_launch(a, experiment, program, catalog, builds, models) for a in self._arms
        ]
        self._questions = Questions(experiment, self._arms, self._work.metrics, catalog)
        self._setup = self._plan_setup(program)

    def view(self) -> ExperimentView:
        experiment = self._experiment
        arms = tuple(self._plan_arm(n) for n in range(len(self._arms)))
        return ExperimentView(
            name=self._name,
            driver=experiment.driver,
            label=self._label,
            measurement=self._plan_measurement(arms),
            planned_looks=experiment.rounds == "auto",
            margin=experiment.margin,
            run_names=tuple(self._work.run_names),
            arms=arms,
            metrics=tuple(self._work.metrics),
            comparisons=tuple(self._questions.comparisons),
            checks=tuple(self._questions.checks),
            own_symbols=bool(self._dispatch.symbols),
            tolerance=self._output.tolerance or DEFAULT_TOLERANCE,
            output_pattern=self._output.pattern if self._output.enabled else None,
            warnings=tuple(dict.fromkeys(w for arm in self._arms for w in self._warnings(arm))),
        )

    def _check_keys(self) -> None:
        experiment, place, error = self._experiment, self._place, self._catalog.document.error
        is_command = experiment.driver == "command"
        for key, driver in _ONLY_FOR.items():
            if getattr(experiment, key) and experiment.driver != driver:
                raise error((*place, key), f"belongs to driver: {driver}")
            if driver == "command" and is_command and not getattr(experiment, key):
                raise error(place, f"driver: command needs '{key}'")
        if experiment.mode == "lockstep" and experiment.driver != "bench":
            reason = "other programs time themselves, and would count the other arms' turns"
            raise error((*place, "mode"), f"lockstep is for driver: bench alone; {reason}")
        if experiment.budget is not None and experiment.rounds != "auto":
            raise error((*place, "budget"), "goes with rounds: auto")
        if self._output.enabled and is_command != (self._output.pattern is not None):
            raise error((*place, "output"), "takes a pattern with driver: command, and only there")

    def _plan_setup(self, program: str) -> trials.Setup:
        experiment, catalog, host = self._experiment, self._catalog, self._catalog.host
        paths = (
            catalog.document.locate(path.removeprefix("{study}/")) for path in experiment.inputs
        )
        return trials.Setup(
            driver=experiment.driver,
            program=program,
            runs=tuple(self._work.runs),
            machine=trials.Machine(
                system=host.system,
                cpu=host.cpu,
                logical_cpus=host.logical_cpus,
                usable_cpus=len(host.usable_cpus),
            ),
            metrics=tuple(metric.pattern for metric in experiment.metrics.values()),
            counters=tuple(experiment.counters.values()),
            inputs=tuple(
                catalog.user_file(p, (*self._place, "inputs", n)) for n, p in enumerate(paths)
            ),
            timeout=experiment.timeout,
            study_folder=str(catalog.document.locate(".")),
        )

    def _plan_measurement(self, arms: tuple[ArmView, ...]) -> Ref:
        experiment, questions = self._experiment, self._questions
        asked = [c for c in questions.comparisons if c.metric.primary] + questions.checks
        stopping = trials.Stopping(
            margin=experiment.margin,
            questions=(*(c.question for c in asked), *questions.rivalries()),
            budget=experiment.budget,
        )
        recipe = trials.MeasureRecipe(
            setup=self._setup,
            launches=tuple(self._launches),
            rounds=stopping if experiment.rounds == "auto" else experiment.rounds,
            mode=None if experiment.mode == "auto" else experiment.mode,
            warmup=experiment.warmup,
            seed=experiment.seed,
            label=self._label,
            arm_names=tuple(arm.name for arm in arms),
            run_names=tuple(self._work.run_names),
            expectations=tuple(arm.expectation for arm in arms if arm.expectation),
            absolute=any(
                c.question.baseline is None and c.metric.name == THROUGHPUT
                for c in questions.checks
            ),
        )
        if isinstance(twin := self._catalog.recipe(recipe.ref()), trials.MeasureRecipe):
            # Two experiments share this set. One's unmet expectation must not fail the other.
            shared = twin.expectations if twin.expectations == recipe.expectations else ()
            update = {"absolute": twin.absolute or recipe.absolute, "expectations": shared}
            self._catalog.replace(twin.model_copy(update=update))
        return self._catalog.add(recipe, self._name)

    def _plan_arm(self, number: int) -> ArmView:
        full, launch, catalog = self._arms[number], self._launches[number], self._catalog
        title = f"{self._name}/{full.name}"
        expect = full.arm.expect or Expect()
        self._check_expect(full, expect)
        probe = expectation = trace = output = None
        expects_log = bool(expect.model_fields_set - {"tie"})
        if expects_log or (self._output.enabled and self._output.pattern):
            probing = trials.ProbeRecipe(setup=self._setup, launch=launch, label=self._label)
            probe = catalog.add(probing, title)
        if expects_log:
            fields = expect.model_dump(exclude={"tie"})
            expectation = trials.Expectation(arm=full.name, probe=probe, **fields)
        if self._dispatch.enabled:
            symbols = self._dispatch.symbols or kernels.KERNELS
            tracing = trials.DispatchRecipe(
                setup=self._setup, launch=launch, symbols=symbols, label=self._label
            )
            trace = catalog.add(tracing, title)
        first, baseline = self._yardstick(launch)
        compared = self._output.enabled and first != number
        if compared and not self._output.pattern:
            for build in filter(None, (baseline.build, launch.build)):
                catalog.order(build, (), wishes=[building.PERPLEXITY])
            check = trials.OutputRecipe(setup=self._setup, baseline=baseline, launch=launch)
            output = catalog.add(check, title)
        return ArmView(
            name=full.name,
            build=full.arm.build,
            model=full.arm.model,
            launch=launch,
            family=full.family,
            settings=full.settings,
            probe=probe,
            expectation=expectation,
            tie=self._questions.ties[number],
            trace=trace,
            output_baseline=first if compared else None,
            output=output,
        )

    def _yardstick(self, launch: trials.Launch) -> tuple[int, trials.Launch]:
        """Whose output an arm's is held against: the first arm's, on this arm's model."""
        launches = self._launches
        if self._output.pattern:
            return next((n, o) for n, o in enumerate(launches) if _model(o) == _model(launch))
        wanted = launches[0].model_copy(update={"model": launch.model})
        return next((n for n, o in enumerate(launches) if keyed(o) == keyed(wanted)), 0), wanted

    def _check_expect(self, full: FullArm, expect: Expect) -> None:
        driver, error = self._experiment.driver, self._catalog.document.error
        if expect.batch_threads and driver != "completion":
            raise error((*full.place("expect"), "batch_threads"), "needs driver: completion")
        if expect.threads and driver == "command":
            raise error((*full.place("expect"), "threads"), "use log with driver: command")

    def _warnings(self, full: FullArm) -> list[str]:
        arm, experiment = full.arm, self._experiment
        text, warnings = " ".join(all_words(full, experiment)), []
        if _WHOLE_FOLDER.search(text) and not experiment.inputs:
            warnings.append(
                "{study} is used as a folder, and editing a file there will measure nothing "
                "again: list the files that are read in 'inputs'"
            )
        if arm.prefix and self._dispatch.enabled:
            warnings.append("a prefix is left off when tracing, so dispatch shows the run without")
        if experiment.driver == "command":
            return warnings + [
                f"'{key}' has no effect: the command does not use {{{key}}}"
                for key in ("build", "model", "threads")
                if getattr(arm, key) is not None and f"{{{key}}}" not in text
            ]
        patches = self._builds.patches[str(arm.build)] if experiment.driver == "bench" else ()
        return warnings + [
            f"{patch.name} changes {file}, where the tools get their default settings. llama-bench "
            "has defaults of its own and cannot see such a change: use driver: completion"
            for patch in patches
            for file in building.DEFAULTS_FILES
            if any(touched.endswith(file) for touched in touched_files(patch.diff))
        ]


def _model(launch: trials.Launch) -> Ref | None:
    return launch.model.artifact if launch.model else None
