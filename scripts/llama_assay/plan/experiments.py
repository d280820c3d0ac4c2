"""Planning an experiment: its measurement, and its proofs on each CPU."""

import re
from collections.abc import Mapping

from llama_assay.llamacpp import bench, building, server
from llama_assay.plan import trials
from llama_assay.plan.arms import FullArm, expand
from llama_assay.plan.builds import Builds
from llama_assay.plan.catalog import Catalog
from llama_assay.plan.launches import all_words, plan_launch
from llama_assay.plan.models import Models
from llama_assay.plan.proofs import Proofs
from llama_assay.plan.questions import Questions
from llama_assay.plan.slots import THROUGHPUT
from llama_assay.plan.views import ArmView, ExperimentView, ProofView
from llama_assay.plan.workloads import plan_work
from llama_assay.store.keys import Ref
from llama_assay.study.patches import touched_files

# Mean KL divergence from the baseline, in nats; docs/benchmarks.md has the measurements behind it.
DEFAULT_TOLERANCE = 0.02

_WHOLE_FOLDER = re.compile(r"\{study\}(?!/[^\s*?$\[])")
_PROGRAMS = {
    "bench": building.BENCH,
    "completion": building.COMPLETION,
    "server": building.SERVER,
    "command": "",
}
_ABOUT_TIMING = (
    "gate",
    "compare",
    "rounds",
    "budget",
    "mode",
    "margin",
    "warmup",
    "seed",
    "counters",
)
_ONLY_FOR = {
    "command": ("command",),
    "metrics": ("command",),
    "program": ("completion",),
    "text": ("completion", "server"),
    "emulate": ("bench", "completion", "command"),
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
        self._check_keys()
        program = experiment.program or _PROGRAMS[experiment.driver]
        self._arms = expand(experiment, catalog.document, place)
        self._work = plan_work(experiment, catalog, place)
        self._launches = [
            plan_launch(a, experiment, program, catalog, builds, models) for a in self._arms
        ]
        self._setup = self._plan_setup(program)
        self._proofs = Proofs(experiment, self._setup, self._work.metrics, self._label, catalog)
        self._check_untimed()

    def views(self, emulators: Mapping[str, trials.Emulator]) -> list[ProofView]:
        """One for this machine, timed unless the study says no, or one for each emulated CPU."""
        experiment, host = self._experiment, self._catalog.host
        if experiment.emulate:
            place, views, plain = (*self._place, "emulate"), [], None
            for cpu in dict.fromkeys(experiment.emulate):
                emulator = self._catalog.lookup(emulators, cpu, "emulator", place)
                launches = [a.model_copy(update={"emulator": emulator}) for a in self._launches]
                plain = plain or launches[0]
                arms = [
                    self._proofs.plan(arm, n, launches, f"{self._title(arm)} on {cpu}", cpu, plain)
                    for n, arm in enumerate(self._arms)
                ]
                views.append(self._proof_view(cpu, emulator.cpu.machine, arms))
            return views
        arms = [
            self._proofs.plan(arm, n, self._launches, self._title(arm))
            for n, arm in enumerate(self._arms)
        ]
        if experiment.timed is False:
            return [self._proof_view(host.cpu.model, host.cpu.machine, arms)]
        questions = Questions(experiment, self._arms, self._work.metrics, self._catalog)
        arms = [a.model_copy(update={"tie": t}) for a, t in zip(arms, questions.ties, strict=True)]
        timed = ExperimentView(
            **dict(self._proof_view(host.cpu.model, host.cpu.machine, arms)),
            measurement=self._plan_measurement(arms, questions),
            planned_looks=experiment.rounds == "auto",
            margin=experiment.margin,
            comparisons=tuple(questions.comparisons),
            checks=tuple(questions.checks),
        )
        return [timed]

    def _title(self, arm: FullArm) -> str:
        return f"{self._name}/{arm.name}"

    def _proof_view(self, cpu: str, machine: str, arms: list[ArmView]) -> ProofView:
        output = self._proofs.output
        return ProofView(
            name=self._name,
            cpu=cpu,
            machine=machine,
            driver=self._experiment.driver,
            label=self._label,
            arms=tuple(arms),
            metrics=tuple(self._work.metrics),
            own_symbols=bool(self._proofs.dispatch.symbols),
            tolerance=output.tolerance or DEFAULT_TOLERANCE,
            output_pattern=output.pattern if output.enabled else None,
            warnings=tuple(dict.fromkeys(w for arm in self._arms for w in self._warnings(arm))),
        )

    def _check_keys(self) -> None:
        experiment, place, error = self._experiment, self._place, self._catalog.document.error
        is_command = experiment.driver == "command"
        for key, drivers in _ONLY_FOR.items():
            if getattr(experiment, key) and experiment.driver not in drivers:
                raise error((*place, key), f"belongs to driver: {', '.join(drivers)}")
            if drivers == ("command",) and is_command and not getattr(experiment, key):
                raise error(place, f"driver: command needs '{key}'")
        if experiment.mode == "lockstep" and experiment.driver != "bench":
            reason = "other programs time themselves, and would count the other arms' turns"
            raise error((*place, "mode"), f"lockstep is for driver: bench alone; {reason}")
        if experiment.budget is not None and experiment.rounds != "auto":
            raise error((*place, "budget"), "goes with rounds: auto")
        output = experiment.output
        if output and output.enabled and is_command != (output.pattern is not None):
            raise error((*place, "output"), "takes a pattern with driver: command, and only there")

    def _check_untimed(self) -> None:
        experiment, place, error = self._experiment, self._place, self._catalog.document.error
        if not experiment.emulate and experiment.timed is not False:
            return
        why = "an emulated run is never timed" if experiment.emulate else "timed is false"
        if asked := [key for key in _ABOUT_TIMING if key in experiment.model_fields_set]:
            raise error((*place, asked[0]), f"has no meaning here: {why}")
        if experiment.timed:
            raise error((*place, "timed"), why)
        for full in (full for full in self._arms if full.arm.expect and full.arm.expect.tie):
            raise error((*full.place("expect"), "tie"), f"has no meaning here: {why}")
        if experiment.emulate and not self._proofs.dispatch.enabled:
            raise error((*place, "emulate"), "needs dispatch, which shows whether an arm runs")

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

    def _plan_measurement(self, arms: list[ArmView], questions: Questions) -> Ref:
        experiment = self._experiment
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

    def _warnings(self, full: FullArm) -> list[str]:
        arm, experiment = full.arm, self._experiment
        text, warnings = " ".join(all_words(full, experiment)), []
        if _WHOLE_FOLDER.search(text) and not experiment.inputs:
            warnings.append(
                "{study} is used as a folder, and editing a file there will measure nothing "
                "again: list the files that are read in 'inputs'"
            )
        if arm.prefix and self._proofs.dispatch.enabled:
            warnings.append("a prefix is left off when tracing, so dispatch shows the run without")
        if experiment.driver == "server" and self._proofs.output.enabled:
            warnings += [
                f"the output check runs without {flag}, which only the server has"
                for flag, _ in bench.flags(arm.args)
                if server.is_about_serving(flag)
            ]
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
