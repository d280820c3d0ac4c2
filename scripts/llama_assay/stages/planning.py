"""What a stage's `plan_study` and `plan_arm` are given."""

from collections.abc import Sequence
from dataclasses import dataclass

from llama_assay.drivers import driver_of
from llama_assay.drivers.base import Driver
from llama_assay.errors import InputError
from llama_assay.plan.arms import FullArm
from llama_assay.plan.catalog import Catalog
from llama_assay.plan.launch import Launch, Setup
from llama_assay.stages.build.plan import Builds
from llama_assay.stages.model.plan import Models
from llama_assay.store.keys import Recipe, Ref
from llama_assay.study.experiment import Expect, Experiment


@dataclass(frozen=True)
class Planning:
    catalog: Catalog
    builds: Builds
    models: Models
    label: str
    """That of --label."""


@dataclass(frozen=True)
class ArmPlanning:
    """One arm of an experiment, on one CPU."""

    study: Planning
    experiment: Experiment
    setup: Setup
    workloads: Sequence[str]
    label: str
    """A recipe that holds it is made again under a new label."""
    arm: FullArm
    number: int
    titles: Sequence[str]
    launches: Sequence[Launch]
    """With `titles`, of all the experiment's arms."""
    reference: Launch
    """The first arm without a sweep's settings; under emulation, on the first CPU."""
    emulated_cpu: str | None

    @property
    def launch(self) -> Launch:
        return self.launches[self.number]

    @property
    def driver(self) -> Driver:
        return driver_of(self.setup)

    @property
    def expect(self) -> Expect:
        return self.arm.arm.expect or Expect()

    @property
    def must_die(self) -> bool:
        return self.emulated_cpu in self.expect.dies_on

    def add(self, recipe: Recipe) -> Ref:
        return self.study.catalog.add(recipe, self.titles[self.number])

    def refuse(self, expectation: str, problem: str) -> InputError:
        return self.study.catalog.error((*self.arm.place("expect"), expectation), problem)
