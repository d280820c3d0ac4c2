"""Planning the untimed runs of an experiment's arms: probes, traces and output checks."""

from collections.abc import Sequence

from llama_assay.llamacpp import building, kernels
from llama_assay.plan import trials
from llama_assay.plan.arms import FullArm
from llama_assay.plan.catalog import Catalog
from llama_assay.plan.views import ArmView, KernelExpectation, MetricView
from llama_assay.store.keys import Ref, keyed
from llama_assay.study.experiment import EVERY_WORKLOAD, Dispatch, Expect, Experiment, Output

_OF_THE_LOG = {"log", "not_log", "threads", "batch_threads"}


class Proofs:
    def __init__(
        self,
        experiment: Experiment,
        setup: trials.Setup,
        metrics: Sequence[MetricView],
        label: str,
        catalog: Catalog,
    ) -> None:
        self._experiment = experiment
        self._setup = setup
        self._workloads = dict.fromkeys(metric.workload for metric in metrics if metric.primary)
        self._label = label
        self._catalog = catalog
        by_default = experiment.driver != "command"
        self.dispatch = experiment.dispatch or Dispatch(enabled=by_default)
        self.output = experiment.output or Output(enabled=by_default)

    def plan(
        self,
        full: FullArm,
        number: int,
        launches: Sequence[trials.Launch],
        title: str,
        cpu: str | None = None,
        plain: trials.Launch | None = None,
    ) -> ArmView:
        """Under emulation, `plain` is the first arm on the first CPU."""
        launch, catalog, expect = launches[number], self._catalog, full.arm.expect or Expect()
        self._check(full, expect)
        probe = expectation = trace = None
        of_log = expect.model_dump(include=_OF_THE_LOG)
        must_die = cpu in expect.dies_on
        if not must_die and (any(of_log.values()) or (self.output.enabled and self.output.pattern)):
            probing = trials.ProbeRecipe(setup=self._setup, launch=launch, label=self._label)
            probe = catalog.add(probing, title)
        if probe and any(of_log.values()):
            expectation = trials.Expectation(arm=full.name, probe=probe, **of_log)
        if self.dispatch.enabled:
            symbols = self.dispatch.symbols or kernels.KERNELS
            tracing = trials.DispatchRecipe(
                setup=self._setup, launch=launch, symbols=symbols, label=self._label
            )
            trace = catalog.add(tracing, title)
        baseline, output = (
            (None, None) if must_die else self._output(number, launches, title, plain)
        )
        return ArmView(
            name=full.name,
            build=full.arm.build,
            model=full.arm.model,
            launch=launch,
            family=full.family,
            settings=full.settings,
            probe=probe,
            expectation=expectation,
            tie=None,
            trace=trace,
            kernels=() if must_die else self._kernels(full, expect),
            must_die=must_die,
            output_baseline=baseline,
            output=output,
        )

    def _output(
        self,
        number: int,
        launches: Sequence[trials.Launch],
        title: str,
        plain: trials.Launch | None,
    ) -> tuple[int | None, Ref | None]:
        """An arm's output is held against the first arm's, on this arm's model."""
        launch = launches[number]
        if not self.output.enabled:
            return None, None
        if self.output.pattern:
            first = next(n for n, o in enumerate(launches) if keyed(o.model) == keyed(launch.model))
            return (None if first == number else first), None
        wanted = (plain or launches[0]).model_copy(update={"model": launch.model})
        first = next((n for n, other in enumerate(launches) if keyed(other) == keyed(wanted)), 0)
        if first == number and not plain:
            return None, None
        for build in filter(None, (wanted.build, launch.build)):
            self._catalog.order(build, (), wishes=[building.PERPLEXITY])
        check = trials.OutputRecipe(
            setup=self._setup, baseline=wanted, launch=launch, plain=plain is not None
        )
        return (None if plain else first), self._catalog.add(check, title)

    def _kernels(self, full: FullArm, expect: Expect) -> tuple[KernelExpectation, ...]:
        made = []
        for key, entered in (("enters", True), ("never_enters", False)):
            for name, groups in getattr(expect, key).items():
                if name != EVERY_WORKLOAD:
                    place = (*full.place("expect"), key, name)
                    self._catalog.lookup(self._workloads, name, "workload", place)
                made += [
                    KernelExpectation(workload=workload, group=group, entered=entered)
                    for workload in self._workloads
                    for group in groups
                    if name in (workload, EVERY_WORKLOAD)
                ]
        return tuple(made)

    def _check(self, full: FullArm, expect: Expect) -> None:
        experiment, place = self._experiment, full.place("expect")
        by_family = self.dispatch.enabled and not self.dispatch.symbols
        needs = {
            "batch_threads": (
                experiment.driver in ("completion", "server"),
                "needs driver: completion",
            ),
            "threads": (experiment.driver != "command", "use log with driver: command"),
            "enters": (by_family, "needs dispatch: true"),
            "never_enters": (by_family, "needs dispatch: true"),
            "dies_on": (self.dispatch.enabled, "needs dispatch"),
        }
        for key, (met, problem) in needs.items():
            if getattr(expect, key) and not met:
                raise self._catalog.document.error((*place, key), problem)
        for name in expect.dies_on:
            emulated = dict.fromkeys(experiment.emulate)
            self._catalog.lookup(emulated, name, "emulated CPU", (*place, "dies_on"))
