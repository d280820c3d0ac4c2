"""An arm's speed as evidence for the judge, and the rows of its gate."""

import functools
from collections.abc import Iterator

from llama_assay.drivers import driver_of
from llama_assay.plan.metrics import MetricView
from llama_assay.plan.views import MetricQuestion, TimedView
from llama_assay.stages.measure import GateRow
from llama_assay.stages.measure.timings import Timings
from llama_assay.stages.output.findings import Outputs
from llama_assay.verdicts import gate
from llama_assay.verdicts.evidence import LimitResult, Speed, UngatedRatio
from llama_assay.verdicts.judge import Judgement, judge_limit


def speed_of(arm: int, view: TimedView, timings: Timings | None, absence: str) -> Speed:
    """`absence` says why there are no timings, if there are none."""
    checks = [check for check in view.checks if check.question.arm == arm]
    limits = tuple(_limit(check, timings, absence) for check in checks)
    step = driver_of(view.setup).step
    if timings is None:
        return Speed(step, limits, unmeasured=absence)
    gated = {check.metric for check in checks}
    ungated = tuple(
        UngatedRatio(_name(each.metric), each.metric.better or "higher", view.margin, found)
        for each in view.comparisons
        if each.question.arm == arm and each.question.baseline in view.arms[arm].baselines
        # A minor metric, such as the peak memory of a small program, may not exist at all.
        if ((found := timings.answer(each.question)) or each.metric.primary)
        and each.metric not in gated
    )
    return Speed(step, limits, ungated, lost_requests=timings.lost(arm))


def _name(metric: MetricView) -> str:
    return f"{metric.workload} {metric.name}"


def _limit(check: MetricQuestion, timings: Timings | None, absence: str) -> LimitResult:
    limit, name = check.question.limit, _name(check.metric)
    assert limit
    if timings is None:
        return LimitResult(name, limit, unusable=absence)
    slowed = limit.absolute and check.metric.primary and timings.measurement.mode == "lockstep"
    unusable = "turns lower absolute speed a little; set mode: process" * slowed
    return LimitResult(name, limit, timings.answer(check.question), unusable)


def gate_rows(
    arm: int, view: TimedView, speed: Speed, outputs: Outputs, judgement: Judgement
) -> Iterator[GateRow]:
    if not (decision := judgement.decision) or not speed.limits:
        return
    row = functools.partial(
        GateRow, experiment=view.name, arm=view.arms[arm].name, decision=decision
    )
    checks = (check for check in view.checks if check.question.arm == arm)
    for check, result in zip(checks, speed.limits, strict=True):
        limit, found, baseline = result.limit, result.found, check.question.baseline
        outcome, reason = judge_limit(result)
        if outcome != judgement.outcome:
            reason += f"; but {judgement.explanation()}"
        output = outputs.of_arm(arm) if baseline is None else outputs.of_pair(arm, baseline)
        yield row(
            workload=check.metric.workload,
            metric=check.metric.name,
            limit=f"{limit} {check.metric.unit}".strip() if limit.absolute else str(limit),
            outcome=outcome,
            reason=reason,
            baseline="" if baseline is None else view.arms[baseline].name,
            value=found.median if found else None,
            low=found.low if found else None,
            high=found.high if found else None,
            headroom=gate.headroom(limit, found) if found else None,
            output=output,
        )
    if driver_of(view.setup).sends_requests and not speed.unmeasured:
        # Every server's gate has this check, and it is on the total: a median would hide a few.
        yield row(
            workload="all",
            metric="errors and cut-off replies",
            limit="max 0",
            outcome="fail" if speed.lost_requests else "pass",
            reason="counted over all rounds",
            value=speed.lost_requests,
            output=output,
        )
