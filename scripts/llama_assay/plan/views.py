"""The plan: the jobs, and the study's names and questions for what they make."""

from functools import cached_property
from typing import Annotated

from pydantic import Field

from llama_assay import __version__
from llama_assay.llamacpp.fastpaths_cpu import TargetCpu
from llama_assay.plan import supplies, trials
from llama_assay.records import Record
from llama_assay.stats.stopping import Question
from llama_assay.stats.verdict import Better
from llama_assay.store.keys import Ref, Unkeyed, digest, keyed
from llama_assay.system.host import HostFacts

AnyRecipe = Annotated[
    supplies.SourceRecipe
    | supplies.PatchRecipe
    | supplies.CheckRecipe
    | supplies.BuildRecipe
    | supplies.LocalRecipe
    | supplies.DownloadRecipe
    | supplies.HubRecipe
    | supplies.EnvironmentRecipe
    | supplies.ConvertRecipe
    | supplies.RandomRecipe
    | supplies.CorpusRecipe
    | supplies.ImatrixRecipe
    | supplies.QuantizeRecipe
    | trials.ScanRecipe
    | trials.LoadRecipe
    | trials.AuditRecipe
    | trials.ReferenceRecipe
    | trials.QualityRecipe
    | trials.TrafficRecipe
    | trials.ProbeRecipe
    | trials.MeasureRecipe
    | trials.DispatchRecipe
    | trials.OutputRecipe,
    Field(discriminator="stage"),
]


class Job(Record):
    ref: Ref
    names: tuple[str, ...]
    needs: tuple[Ref, ...]
    recipe: Unkeyed[AnyRecipe]

    @property
    def title(self) -> str:
        return f"{self.ref.stage} {self.names[0]}"


class BuildView(Record):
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


class KernelExpectation(Record):
    workload: str
    group: str
    entered: bool


class ArmView(Record):
    name: str
    build: str | None
    model: str | None
    launch: trials.Launch
    family: str
    """The study's arm that a sweep made this one from."""
    settings: tuple[Setting, ...]
    probe: Ref | None
    expectation: trials.Expectation | None
    tie: int | None
    trace: Ref | None
    kernels: tuple[KernelExpectation, ...]
    must_die: bool
    output_baseline: int | None
    """The arm that this one is held against; under emulation none is, and `output` is enough."""
    output: Ref | None


class MetricView(Record):
    """A workload's metric, and where the samples hold it. A counter is neither better nor worse."""

    workload: str
    name: str
    unit: str
    run: int
    slot: str
    better: Better | None
    phase: str | None = None
    primary: bool = False
    """Primary metrics decide when to stop, and lead the report."""


class Comparison(Record):
    metric: MetricView
    question: Question


class ProofView(Record):
    """An experiment on one CPU, but for its timings."""

    name: str
    cpu: str
    machine: str
    driver: str
    label: str
    arms: tuple[ArmView, ...]
    metrics: tuple[MetricView, ...]
    own_symbols: bool
    tolerance: float
    output_pattern: str | None
    warnings: tuple[str, ...]

    @property
    def emulated(self) -> bool:
        return self.arms[0].launch.emulator is not None

    @property
    def workloads(self) -> dict[str, MetricView]:
        """Each with its first metric, which says where a trace holds it."""
        primary = [metric for metric in self.metrics if metric.primary]
        return {m.workload: next(o for o in primary if o.workload == m.workload) for m in primary}


class ExperimentView(ProofView):
    measurement: Ref
    planned_looks: bool
    margin: float
    comparisons: tuple[Comparison, ...]
    checks: tuple[Comparison, ...]


class ScanView(Record):
    model: str
    scan: Ref
    build: BuildView | None
    load: Ref | None
    cpus: tuple[str, ...]
    emulated: TargetCpu | None = None


class AuditView(Record):
    audit: Ref
    commit: str | None
    cpus: tuple[str, ...]


class QualityView(Record):
    name: str
    corpus: str
    context: int
    reference_name: str
    reference: Ref
    models: tuple[tuple[str, Ref], ...]


class StudyView(Record):
    path: str
    """As a user would type it; empty for the default study."""
    file: Unkeyed[str]
    text: str
    label: str


class Plan(Record):
    study: StudyView
    host: HostFacts
    jobs: tuple[Job, ...]
    built: dict[str, Ref]
    """The artifact for each build's identity."""
    builds: tuple[BuildView, ...]
    experiments: tuple[ExperimentView, ...]
    untimed: tuple[ProofView, ...]
    scans: tuple[ScanView, ...]
    audit: AuditView | None
    qualities: tuple[QualityView, ...]

    @cached_property
    def by_ref(self) -> dict[Ref, Job]:
        return {job.ref: job for job in self.jobs}

    @property
    def proofs(self) -> tuple[ProofView, ...]:
        return (*self.experiments, *self.untimed)

    def tables_key(self) -> str:
        """Changes with anything that the tables show."""
        return digest([__version__, keyed(self.model_copy(update={"host": None}))])
