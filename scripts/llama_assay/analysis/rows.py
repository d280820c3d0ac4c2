"""The tables: a class for each, a field for each column. A released column is never taken away."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Protocol, TypeVar

from llama_assay.stats.gate import Decision, Outcome
from llama_assay.stats.verdict import Verdict


@dataclass(frozen=True, kw_only=True)
class Experiment:
    experiment: str
    set: str
    mode: str = ""
    status: str
    reason: str
    log: str
    label: str
    mode_reason: str = ""
    rounds: int | None = None
    holds: int | None = None
    seed: int | None = None


@dataclass(frozen=True, kw_only=True)
class Sample:
    experiment: str
    set: str
    workload: str
    arm: str
    round: int
    position: int
    metric: str
    value: float
    output: str
    hold: int
    other_cpus: float
    steal_cpus: float | None
    throttled_seconds: float | None


@dataclass(frozen=True, kw_only=True)
class Cell:
    experiment: str
    set: str
    workload: str
    arm: str
    metric: str
    unit: str
    n: int
    median: float
    low: float | None
    high: float | None
    stdev: float | None
    min: float
    max: float
    output: str


@dataclass(frozen=True, kw_only=True)
class Comparison:
    experiment: str
    set: str
    workload: str
    metric: str
    arm: str
    baseline: str
    rounds: int
    ratio: float | None
    low: float | None
    high: float | None
    verdict: Verdict
    output: str
    margin: float
    noise_floor: float | None
    rounds_needed: int | None
    note: str


@dataclass(frozen=True, kw_only=True)
class Dispatch:
    experiment: str
    cpu: str
    workload: str
    arm: str
    status: str
    symbol: str = ""
    family: str = ""
    hits: int | None = None
    output: str
    reason: str = ""


@dataclass(frozen=True, kw_only=True)
class Levels:
    experiment: str
    cpu: str
    workload: str
    arm: str
    built: str = ""
    selected: str = ""
    entered: str = ""
    subject: str = ""
    verdict: str
    reason: str
    output: str


@dataclass(frozen=True, kw_only=True)
class Compatibility:
    experiment: str
    cpu: str
    arm: str
    build: str
    result: str
    function: str = ""
    reason: str = ""


@dataclass(frozen=True, kw_only=True)
class Gate:
    experiment: str
    arm: str
    workload: str
    metric: str
    limit: str
    outcome: Outcome
    decision: Decision
    reason: str
    baseline: str
    value: float | None
    low: float | None
    high: float | None
    headroom: float | None
    output: str


@dataclass(frozen=True, kw_only=True)
class Request:
    experiment: str
    set: str
    workload: str
    arm: str
    round: int
    request: int
    planned: float
    sent: float
    ttft: float | None
    e2e: float
    prompt_tokens: int | None
    asked: int
    tokens: int
    cached: int | None
    drafted: int | None
    accepted: int | None
    text_hash: str
    fault: str


@dataclass(frozen=True, kw_only=True)
class Promotion:
    candidate: str
    patch_check: str
    expectations: str
    dispatch: str
    output: str
    microbenchmark: str
    serving: str
    decision: Decision
    reason: str


@dataclass(frozen=True, kw_only=True)
class Expectation:
    experiment: str
    arm: str
    expected: str
    outcome: Outcome
    found: str
    cpu: str


@dataclass(frozen=True, kw_only=True)
class Output:
    experiment: str
    arm: str
    baseline: str
    phase: str = ""
    tokens: int | None = None
    output: str
    kl_divergence: float | None = None
    tolerance: float | None = None
    top_token_agreement: float | None = None
    reason: str = ""
    cpu: str


@dataclass(frozen=True, kw_only=True)
class Sweep:
    experiment: str
    workload: str
    metric: str
    best: str
    rivals: str
    knee: str
    flags: str


@dataclass(frozen=True, kw_only=True)
class Caution:
    experiment: str
    warning: str


@dataclass(frozen=True, kw_only=True)
class FastPaths:
    model: str
    cpu: str
    commit: str = ""
    bytes: int | None = None
    types: str = ""
    kleidiai: float | None = None
    amx: float | None = None
    repack: float | None = None
    neither: float | None = None
    evidence: str = ""
    verified: str = ""
    reason: str = ""
    advice: str = ""
    transferred: int | None = None


@dataclass(frozen=True, kw_only=True)
class Quality:
    quality: str
    model: str
    against: str
    chunks: int | None = None
    context: int
    perplexity: float | None = None
    perplexity_error: float | None = None
    difference: float | None = None
    low: float | None = None
    high: float | None = None
    verdict: str
    kl_divergence: float | None = None
    kl_divergence_error: float | None = None
    top_token_agreement: float | None = None


@dataclass(frozen=True, kw_only=True)
class Artifact:
    stage: str
    name: str
    key: str
    sha256: str
    path: str
    log: str


@dataclass(frozen=True, kw_only=True)
class Failure:
    stage: str
    name: str
    status: str
    reason: str
    log: str


@dataclass(frozen=True, kw_only=True)
class Superseded:
    experiment: str
    set: str
    label: str
    measured: str
    path: str
    log: str


@dataclass
class Tables:
    experiments: list[Experiment] = field(default_factory=list)
    samples: list[Sample] = field(default_factory=list)
    cells: list[Cell] = field(default_factory=list)
    comparisons: list[Comparison] = field(default_factory=list)
    dispatch: list[Dispatch] = field(default_factory=list)
    levels: list[Levels] = field(default_factory=list)
    compatibility: list[Compatibility] = field(default_factory=list)
    gates: list[Gate] = field(default_factory=list)
    decisions: list[Promotion] = field(default_factory=list)
    requests: list[Request] = field(default_factory=list)
    expectations: list[Expectation] = field(default_factory=list)
    outputs: list[Output] = field(default_factory=list)
    sweeps: list[Sweep] = field(default_factory=list)
    warnings: list[Caution] = field(default_factory=list)
    models: list[FastPaths] = field(default_factory=list)
    audit: list[FastPaths] = field(default_factory=list)
    quality: list[Quality] = field(default_factory=list)
    artifacts: list[Artifact] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    superseded: list[Superseded] = field(default_factory=list)


class _OfExperiment(Protocol):
    @property
    def experiment(self) -> str: ...


_Row = TypeVar("_Row", bound=_OfExperiment)


def of(name: str, table: Iterable[_Row]) -> list[_Row]:
    return [row for row in table if row.experiment == name]
