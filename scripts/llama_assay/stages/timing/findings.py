"""A row and a verdict for each timed shape, and what the summary says beside them."""

import statistics
from collections.abc import Iterator, Sequence

from llama_assay.plan.planned import TimedExperiment
from llama_assay.stages.findings import ExperimentFindings
from llama_assay.stages.output import WRONG
from llama_assay.stages.output.outputs import Outputs
from llama_assay.stages.speed import OperationRow
from llama_assay.stages.timing import TimingPlan
from llama_assay.stages.timing.evidence import TIMES, Timed, TimingEvidence
from llama_assay.text import plus_minus, some_of
from llama_assay.verdicts.evidence import NOTE, OUTPUT, Check
from llama_assay.verdicts.verdict import corrected, verdict

_FLOATS = ("f32", "f16", "bf16")


def add_experiment(found: ExperimentFindings) -> None:
    for number, arm in enumerate(found.planned.arms):
        if not (stage_plan := arm.plan_of(TimingPlan)) or not found.stored[stage_plan.job].ok:
            continue
        evidence = found.stored.read(TimingEvidence, found.stored.file(stage_plan.job, TIMES))
        timed = [each for each in evidence.timed if each.rounds]
        is_wrong = found.once(Outputs).of_arm(number) == WRONG
        rows = [_row(found, arm.name, stage_plan, evidence, e, is_wrong=is_wrong) for e in timed]
        found.tables.add(*rows)
        for each in [each for each in timed if each.differs][:1]:
            text = f"its output is in doubt at {each.shape}: {each.differs}"
            found.add_check(number, Check(OUTPUT, "unchecked_output", text))
        if disturbed := [str(each.shape) for each in timed if each.is_disturbed]:
            text = f"other processes took the CPUs while {some_of(disturbed)} was timed"
            found.study.checks.append((found.planned.name, Check(NOTE, "disturbed", text)))
        if evidence.host:
            found.study.hosts[found.planned.name] = evidence.host
        advice = () if isinstance(found.planned, TimedExperiment) else _advice(rows)
        for text in (*_left_out(evidence), *_trade_offs(rows), *advice):
            found.remark("shapes", f"Time of {arm.name}: {text}.")
        if timed:
            found.remark("time", _method(evidence, timed, stage_plan.margin))


def _row(
    found: ExperimentFindings,
    arm: str,
    stage_plan: TimingPlan,
    evidence: TimingEvidence,
    timed: Timed,
    *,
    is_wrong: bool,
) -> OperationRow:
    shape, ratio = timed.shape, evidence.ratio(timed)
    joint = evidence.ratio(timed, len(evidence.timed) * stage_plan.arms)
    word = corrected(verdict(ratio, stage_plan.margin, "lower"), joint)
    before, after = (statistics.fmean(timed.seconds(side)) for side in range(2))
    rate, limit, unit = _rate(timed, after, evidence)
    return OperationRow(
        experiment=found.planned.name,
        set=stage_plan.job.key,
        workload=shape.model,
        arm=arm,
        baseline=found.planned.arms[0].name,
        op=shape.op,
        type=shape.type,
        shape=shape.size,
        ms=1000 * after,
        baseline_ms=1000 * before,
        ratio=after / before,
        low=ratio.low if ratio else None,
        high=ratio.high if ratio else None,
        verdict="inconclusive" if is_wrong or timed.differs else word,
        share=1,
        change=after / before - 1,
        threads=None if evidence.on_a_gpu else shape.threads,
        rounds=len(timed.rounds),
        rate=rate / 1e9 or None,
        limit=limit / 1e9 or None,
        unit=unit if rate else "",
    )


def _rate(timed: Timed, seconds: float, evidence: TimingEvidence) -> tuple[float, float, str]:
    """With the limit that it is nearest to, and their unit. What the caches hold has no limit."""
    shape, limits = timed.shape, evidence.limits[timed.shape.threads]
    if not shape.products:
        return (timed.read_bytes + timed.other_bytes) / seconds, 0, "GB/s"
    in_floats = shape.type in _FLOATS or not shape.op.startswith("MUL_MAT")
    most = limits.floats if in_floats else limits.integers
    reading, computing = timed.read_bytes / seconds, 2 * shape.products / seconds
    if computing / most > reading / limits.memory if most else shape.tokens > 8:
        return computing, most, "GFLOP/s"
    return reading, limits.memory, "GB/s"


def _left_out(evidence: TimingEvidence) -> Iterator[str]:
    if evidence.problem:
        yield f"not measured, since {evidence.problem}"
    if evidence.without_shapes:
        yield f"not measured for {some_of(evidence.without_shapes)}, whose sizes in a model we lack"
    if slow := [str(each.shape) for each in evidence.timed if each.is_too_slow]:
        yield f"one round of {some_of(slow)}, for which this GPU is slow. ops --budget gives more"
    if evidence.other_ops:
        others = some_of(evidence.other_ops)
        yield f"not measured for {others}, which enter the change too. ops -o times them"
    if evidence.other_types:
        others = some_of(evidence.other_types)
        yield f"not measured in {others}, which enter the change too. --types times them"
    for each in [each for each in evidence.timed if each.problem][:1]:
        yield f"not measured for {each.shape}, since {each.problem}"


def _trade_offs(rows: Sequence[OperationRow]) -> Iterator[str]:
    def named(row: OperationRow) -> str:
        return f"{row.op} {row.type} {row.shape} ({1 / (row.ratio or 1) - 1:+.1%})"

    ranked = sorted(rows, key=lambda row: row.ratio or 1)
    gains, losses = ([row for row in ranked if row.verdict == word] for word in ("better", "worse"))
    if gains and losses:
        yield f"a trade-off. It gains at {named(gains[0])}, and loses at {named(losses[-1])}"


def _advice(rows: Sequence[OperationRow]) -> Iterator[str]:
    unclear = [row for row in rows if row.verdict == "inconclusive" and row.low and row.high]
    if widths := [((row.high or 0) - (row.low or 0)) / 2 for row in unclear]:
        yield (
            f"its inconclusive rows are known to about {plus_minus(statistics.median(widths))}. "
            "To narrow that, give a larger --budget, or fewer rows with -o and --tokens"
        )


def _method(evidence: TimingEvidence, timed: Sequence[Timed], margin: float) -> str:
    counts = sorted({len(each.rounds) for each in timed})
    rounds = " to ".join(map(str, dict.fromkeys((counts[0], counts[-1]))))
    layout = {"varied": ", and the code at four addresses", "fixed": ", and one layout of the code"}
    return (
        f"Timing: {rounds} rounds of fresh processes in turns, with cold weights"
        f"{layout.get(evidence.layout, '')}. A tie means that the whole interval is within "
        f"±{margin * 100:g}%. These are single operations, and not a model's speed."
    )
