"""What a measurement shows: ratios, verdicts and gates. This stage has no job."""

from llama_assay.stages.tables import Row
from llama_assay.verdicts.gate import Outcome
from llama_assay.verdicts.judge import Decision
from llama_assay.verdicts.verdict import Verdict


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
    stand_in: str = ""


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
    threads: int | None = None
    rounds: int | None = None
    rate: float | None = None
    limit: float | None = None
    unit: str = ""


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


class RankRow(Row, table="ranking"):
    experiment: str
    workload: str
    metric: str
    rank: int | None = None
    arm: str
    ratio: float | None = None
    level_with: str = ""
    reason: str = ""


class SupersededRow(Row, table="superseded"):
    experiment: str
    set: str
    label: str
    measured: str
    path: str
    log: str
    verdicts: str = ""
