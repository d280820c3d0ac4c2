"""An arm's speed as evidence for the judge, and the rows of its gate."""

import functools
from collections.abc import Collection, Iterator

from llama_assay.drivers import driver_of
from llama_assay.plan.metrics import MetricView
from llama_assay.plan.views import MetricQuestion, TimedView
from llama_assay.stages.output.outputs import Outputs
from llama_assay.stages.speed import GateRow
from llama_assay.stages.speed.timings import Timings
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
    # A ceiling on speed says nothing about how slow the arm may be.
    gated = {
        check.metric
        for check, result in zip(checks, limits, strict=True)
        if result.limit.is_floor == (check.metric.better == "higher")
    }
    return Speed(step, limits, tuple(_ratios(arm, timings, gated)), lost_requests=timings.lost(arm))


def _ratios(arm: int, timings: Timings, gated: Collection[MetricView]) -> Iterator[UngatedRatio]:
    """Against its baselines, and against the arms for which it is the baseline."""
    view, values = timings.view, timings.measurement.values
    for each in (each for each in view.comparisons if each.metric not in gated):
        metric, question, rival = each.metric, each.question, ""
        if question.baseline == arm and not view.arms[arm].baselines:
            rival = view.arms[question.arm].name
            question = question.model_copy(update={"arm": arm, "baseline": question.arm})
        elif question.arm != arm or question.baseline not in view.arms[arm].baselines:
            continue
        assert question.baseline is not None
        if not metric.primary and timings.work.against_a_ratio(metric.run, arm, question.baseline):
            continue
        ours, theirs = (values(metric.run, metric.slot, n) for n in (arm, question.baseline))
        found = timings.answer(question)
        # A small program has no peak memory, and counts of zero have no ratio.
        if found or (ours != theirs and ours) or (metric.primary and not ours):
            better, name = metric.better or "higher", _name(metric)
            yield UngatedRatio(name, better, view.margin, found, rival, metric.primary)


def _name(metric: MetricView) -> str:
    return f"{metric.workload} {metric.name}"


def _limit(check: MetricQuestion, timings: Timings | None, absence: str) -> LimitResult:
    limit, name = check.question.limit, _name(check.metric)
    assert limit
    if timings is None:
        return LimitResult(name, limit, unusable=absence)
    unusable = ""
    if limit.absolute and check.metric.primary and timings.measurement.mode == "lockstep":
        unusable = "arms that take turns on the CPU run a little slower; set mode: process"
    if limit.absolute and timings.overflowed(check.metric.run, check.question.arm):
        unusable = "some requests did not fit in a slot's context; raise -c, or lower -np"
    other = check.question.baseline
    if other is not None:
        pair = (check.metric.run, check.question.arm, other)
        flaw = timings.work.against_a_ratio(*pair) or timings.work.against_a_verdict(*pair)
        unusable = flaw.text if flaw else ""
    baseline = "" if other is None else timings.view.arms[other].name
    return LimitResult(name, limit, timings.answer(check.question), unusable, baseline)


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
        output = outputs.of_arm(arm) if baseline is None else outputs.of_pair(arm, baseline)
        yield row(
            workload=check.metric.workload,
            metric=check.metric.name,
            limit=f"{limit} {check.metric.unit}".strip() if limit.absolute else str(limit),
            outcome=outcome,
            reason=reason,
            limit_reason=reason,
            baseline="" if baseline is None else view.arms[baseline].name,
            value=found.value if found else None,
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
            limit_reason="counted over all rounds",
            value=speed.lost_requests,
            output=output,
        )
