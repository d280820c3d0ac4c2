"""The plan: the jobs, and the study's names and quantities for what they make."""

from functools import cached_property
from typing import ClassVar, TypeVar

from llama_assay import __version__
from llama_assay.plan.launch import Launch, Setup
from llama_assay.plan.metrics import PlannedMetric
from llama_assay.records import Record, Subclass, WithSecrets
from llama_assay.store.keys import Conditions, Recipe, Ref, Unkeyed, digest, find, keyed
from llama_assay.system.host import HostFacts
from llama_assay.verdicts.stopping import Quantity


class Job(Record):
    ref: Ref
    names: tuple[str, ...]
    needs: tuple[Ref, ...]
    recipe: Unkeyed[Subclass[Recipe]]

    @property
    def title(self) -> str:
        return f"{self.ref.stage} {self.names[0]}"


class StagePlan(Record):
    """What one stage planned for an arm or for the study. Its findings are made from this."""

    aspect: ClassVar[str] = ""
    """The aspect that judges an arm by it. Without a check of that aspect, the arm is not kept."""


_P = TypeVar("_P", bound=StagePlan)


class _WithStagePlans(Record):
    stage_plans: tuple[Subclass[StagePlan], ...] = ()

    def plans_of(self, kind: type[_P]) -> list[_P]:
        return [stage_plan for stage_plan in self.stage_plans if isinstance(stage_plan, kind)]

    def plan_of(self, kind: type[_P]) -> _P | None:
        return next(iter(self.plans_of(kind)), None)


class PlannedBuild(Record):
    name: str
    identity: str
    commit: str
    patches: tuple[str, ...]
    options: dict[str, str]
    compiler: str


class Setting(Record):
    """One swept value: kind is threads, args or env."""

    kind: str
    name: str
    value: str | None


class PlannedArm(_WithStagePlans):
    name: str
    build: str | None
    model: str | None
    launch: Launch
    family: str
    """The study's arm that a sweep made this one from."""
    settings: tuple[Setting, ...]
    baselines: tuple[int, ...] = ()
    """The arms that its speed is judged against."""
    tie: int | None = None


class MetricQuantity(Record):
    metric: PlannedMetric
    quantity: Quantity


class PlannedExperiment(Record):
    """An experiment on one CPU."""

    name: str
    cpu: str
    machine: str
    setup: Setup
    label: str
    arms: tuple[PlannedArm, ...]
    metrics: tuple[PlannedMetric, ...]
    warnings: tuple[str, ...]
    why: str = ""
    unkeyed: tuple[str, ...] = ()
    """The folders that its arms name and the files that they write, unless it lists its inputs."""
    last_edit: float = 0
    """To any of those, before this run."""

    @property
    def refs(self) -> list[Ref]:
        """The artifacts that the stages planned for it."""
        return [ref for arm in self.arms for ref in find(Ref, arm.stage_plans)]

    @property
    def emulated(self) -> bool:
        return self.arms[0].launch.emulator is not None

    @property
    def rates(self) -> tuple[str, ...]:
        """The names of the values of which more is better."""
        return tuple(dict.fromkeys(m.value_name for m in self.metrics if m.better == "higher"))

    @property
    def workloads(self) -> dict[str, PlannedMetric]:
        """Each with its first metric, which says where a trace holds it."""
        primary = [metric for metric in self.metrics if metric.primary]
        return {m.workload: next(o for o in primary if o.workload == m.workload) for m in primary}


class TimedExperiment(PlannedExperiment):
    measurement: Ref
    margin: float
    comparisons: tuple[MetricQuantity, ...]
    checks: tuple[MetricQuantity, ...]

    @property
    def refs(self) -> list[Ref]:
        return [self.measurement, *super().refs]


class StudyFile(Record):
    path: str
    """As a user would type it; empty for the default study."""
    file: Unkeyed[str]
    text: str
    label: str


class Plan(_WithStagePlans, WithSecrets):
    study: StudyFile
    host: HostFacts
    jobs: tuple[Job, ...]
    built: dict[str, Ref]
    """The artifact for each build's identity."""
    builds: tuple[PlannedBuild, ...]
    timed: tuple[TimedExperiment, ...]
    untimed: tuple[PlannedExperiment, ...]
    older_keys: dict[str, Conditions]
    """Those of format 1 that the store has yet to note the conditions of."""

    @cached_property
    def by_ref(self) -> dict[Ref, Job]:
        return {job.ref: job for job in self.jobs}

    @cached_property
    def by_key(self) -> dict[str, Job]:
        return {job.ref.key: job for job in self.jobs}

    @property
    def experiments(self) -> tuple[PlannedExperiment, ...]:
        return (*self.timed, *self.untimed)

    def tables_key(self) -> str:
        """Changes with anything that the tables show."""
        return digest(
            [__version__, keyed(self.model_copy(update={"host": None, "older_keys": {}}))]
        )
