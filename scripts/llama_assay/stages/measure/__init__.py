"""Timing the arms of an experiment, round after round."""

from typing import Literal

from llama_assay.plan.launch import Launch, Setup
from llama_assay.records import Record
from llama_assay.stages.probe import LogExpectation
from llama_assay.stages.tables import Row
from llama_assay.store.keys import Conditions, Recipe, Ref, Unkeyed
from llama_assay.verdicts.gate import Outcome
from llama_assay.verdicts.judge import Decision
from llama_assay.verdicts.stopping import Question
from llama_assay.verdicts.verdict import Verdict

Mode = Literal["lockstep", "process"]
Method = Literal["steps", "process", "time"]
"""Only a stored set has turns by time."""


class Stopping(Record):
    margin: float
    questions: tuple[Question, ...]
    budget: float | None = None
    cells: Unkeyed[tuple[Question, ...]] = ()
    """All that get a verdict. They follow from the questions and the driver."""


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
    expectations: Unkeyed[tuple[LogExpectation, ...]]
    absolute: Unkeyed[bool]
    """A gate wants absolute speed. It only guides `mode: auto`: a new gate measures nothing."""
    conditions: Conditions | None = None
    turns: Literal["steps"] | None = None
    hooks: Unkeyed[tuple[Ref | None, ...]] = ()
    """Each arm's. A set says how it was timed, and stays valid when the hook changes."""
    rates: Unkeyed[tuple[str, ...]] = ()
    """The slots of which more is better."""
    pattern: Unkeyed[str] = ""
    """That of the output check, for a driver that has one."""
    layouts: Unkeyed[tuple[Ref, ...]] = ()
    cells: Unkeyed[tuple[Ref, ...]] = ()
    """On a cluster, the jobs that time one run each. This one then only gathers their rounds."""

    @property
    def is_timed(self) -> bool:
        return not self.cells


class CellRecipe(Recipe):
    """One run of a set, with all its arms, on a node of its own."""

    maker = "run:make_cell"
    stage: Literal["cell"] = "cell"
    whole: MeasureRecipe
    run: int

    @property
    def is_timed(self) -> bool:
        return True


class SampleRow(Row, table="samples"):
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
    counted: bool


class CellRow(Row, table="cells"):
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


class ComparisonRow(Row, table="comparisons"):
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
    precision: str
    value: float | None
    baseline_value: float
    model: str
    threads: int | None
    depth: int | None
    test: str


class OperationRow(Row, table="operations"):
    experiment: str
    set: str
    workload: str
    arm: str
    baseline: str = ""
    op: str
    type: str
    shape: str
    ms: float
    baseline_ms: float | None = None
    ratio: float | None = None
    low: float | None = None
    high: float | None = None
    verdict: str = ""
    share: float
    change: float | None = None


class GateRow(Row, table="gates"):
    experiment: str
    arm: str
    workload: str
    metric: str
    limit: str
    outcome: Outcome
    decision: Decision
    reason: str
    baseline: str = ""
    value: float | None
    low: float | None = None
    high: float | None = None
    headroom: float | None = None
    output: str
    limit_reason: str


class RequestRow(Row, table="requests"):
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


class SweepRow(Row, table="sweeps"):
    experiment: str
    workload: str
    metric: str
    best: str
    rivals: str
    knee: str
    flags: str


class SupersededRow(Row, table="superseded"):
    experiment: str
    set: str
    label: str
    measured: str
    path: str
    log: str
    verdicts: str = ""
