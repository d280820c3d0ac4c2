"""Recipes for the jobs that run or inspect builds and models."""

from typing import Literal

from llama_assay.plan.supplies import BuildUse, Fetched, UserFile
from llama_assay.records import Record
from llama_assay.stats.stopping import Question
from llama_assay.store.keys import Recipe, Ref, Unkeyed
from llama_assay.system.facts import Cpu

Mode = Literal["lockstep", "process"]


class Machine(Record):
    system: str
    cpu: Cpu
    logical_cpus: int
    usable_cpus: int


class Spread(Record):
    """Log-normal where it has a median, and otherwise even; always within its bounds."""

    min: int
    max: int
    median: int | None = None
    p95: int | None = None


class TrafficRecipe(Recipe):
    """The requests of a server's workload: a user's, or drawn."""

    stage: Literal["traffic"] = "traffic"
    given: str | None = None
    """The hash of the requests in the user's file."""
    file: Unkeyed[UserFile | None] = None
    requests: int = 0
    prompt: Spread | None = None
    generate: Spread | None = None
    shared_prefix: int = 0
    text: str = ""
    rate: float | None = None
    seed: int = 0


class Traffic(Record):
    requests: Ref
    concurrency: int | None
    """Without it, each request is sent at its own time."""
    deadline: float


class Run(Record):
    """The work of one process."""

    prompt: int = 0
    generate: int = 0
    text: str = ""
    args: tuple[str, ...] = ()
    files: tuple[UserFile, ...] = ()
    traffic: Traffic | None = None


class Emulator(Record):
    qemu: UserFile
    version: str
    cpu: Cpu


class Launch(Record):
    """How an arm starts. In its words, {study#N} stands for the Nth of `files`."""

    build: BuildUse | None = None
    model: Fetched | None = None
    threads: int | None = None
    command: tuple[str, ...] = ()
    args: tuple[str, ...] = ()
    env: tuple[tuple[str, str], ...] = ()
    prefix: tuple[str, ...] = ()
    cpus: tuple[int, ...] = ()
    files: tuple[UserFile, ...] = ()
    emulator: Emulator | None = None
    prompt_cache: bool = False


class Setup(Record):
    """What the arms of an experiment have in common."""

    driver: str
    program: str
    runs: tuple[Run, ...]
    machine: Machine
    metrics: tuple[str, ...] = ()
    counters: tuple[str, ...] = ()
    inputs: tuple[UserFile, ...] = ()
    timeout: Unkeyed[float]
    study_folder: Unkeyed[str]


class Expectation(Record):
    arm: str
    probe: Ref
    log: tuple[str, ...]
    not_log: tuple[str, ...]
    threads: int | None
    batch_threads: int | None


class ProbeRecipe(Recipe):
    stage: Literal["probe"] = "probe"
    setup: Setup
    launch: Launch
    label: str


class Stopping(Record):
    margin: float
    questions: tuple[Question, ...]
    budget: float | None = None


class MeasureRecipe(Recipe):
    stage: Literal["measure"] = "measure"
    setup: Setup
    launches: tuple[Launch, ...]
    rounds: int | Stopping
    mode: Mode | None
    warmup: int
    seed: int | None
    label: str
    arm_names: Unkeyed[tuple[str, ...]]
    run_names: Unkeyed[tuple[str, ...]]
    expectations: Unkeyed[tuple[Expectation, ...]]
    absolute: Unkeyed[bool]
    """A gate wants absolute speed. It only guides `mode: auto`: a new gate measures nothing."""


class DispatchRecipe(Recipe):
    stage: Literal["dispatch"] = "dispatch"
    setup: Setup
    launch: Launch
    symbols: tuple[str, ...]
    label: str


class OutputRecipe(Recipe):
    stage: Literal["output"] = "output"
    setup: Setup
    baseline: Launch
    launch: Launch
    plain: bool = False
    """Whether the baseline does without repacking and KleidiAI."""


class ScanRecipe(Recipe):
    stage: Literal["scan"] = "scan"
    model: Fetched


class LoadRecipe(Recipe):
    stage: Literal["load"] = "load"
    model: Fetched
    build: BuildUse
    cpu: Cpu


class AuditRecipe(Recipe):
    stage: Literal["audit"] = "audit"
    references: Unkeyed[tuple[str, ...]]
    names: tuple[str, ...]
    files: tuple[UserFile, ...]
    label: str


class ReferenceRecipe(Recipe):
    stage: Literal["reference"] = "reference"
    model: Fetched
    build: BuildUse
    corpus: Ref
    chunks: int
    context: int


class QualityRecipe(Recipe):
    stage: Literal["quality"] = "quality"
    model: Fetched
    build: BuildUse
    reference: Ref
    context: int
