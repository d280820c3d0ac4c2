"""An arm's speed as evidence for the judge, and the rows of its gate."""

import functools
from collections.abc import Collection, Iterator

from llama_assay.drivers import driver_of
from llama_assay.plan.metrics import PlannedMetric
from llama_assay.plan.planned import MetricQuantity, TimedExperiment
from llama_assay.stages.output.outputs import Outputs
from llama_assay.stages.speed import GateRow
from llama_assay.stages.speed.timings import Timings
from llama_assay.text import cell_name
from llama_assay.verdicts import gate
from llama_assay.verdicts.evidence import LimitResult, Speed, UngatedRatio
from llama_assay.verdicts.judge import Judgement, judge_limit


def speed_of(arm: int, planned: TimedExperiment, timings: Timings | None, absence: str) -> Speed:
    """`absence` says why there are no timings, if there are none."""
    checks = [check for check in planned.checks if check.quantity.arm == arm]
    limits = tuple(_limit(check, timings, absence) for check in checks)
    aspect = driver_of(planned.setup).aspect
    if timings is None:
        return Speed(aspect, limits, unmeasured=absence)
    # A ceiling on speed says nothing about how slow the arm may be.
    gated = {
        check.metric
        for check, result in zip(checks, limits, strict=True)
        if result.limit.is_floor == (check.metric.better == "higher")
    }
    return Speed(
        aspect, limits, tuple(_ratios(arm, timings, gated)), lost_requests=timings.lost(arm)
    )


def _ratios(arm: int, timings: Timings, gated: Collection[PlannedMetric]) -> Iterator[UngatedRatio]:
    """Against its baselines, and against the arms for which it is the baseline."""
    planned, values = timings.planned, timings.measurement.values
    for each in (each for each in planned.comparisons if each.metric not in gated):
        metric, quantity, rival = each.metric, each.quantity, ""
        if quantity.baseline == arm and not planned.arms[arm].baselines:
            rival = planned.arms[quantity.arm].name
            quantity = quantity.model_copy(update={"arm": arm, "baseline": quantity.arm})
        elif quantity.arm != arm or quantity.baseline not in planned.arms[arm].baselines:
            continue
        assert quantity.baseline is not None
        if not metric.primary and timings.work.against_a_ratio(metric.run, arm, quantity.baseline):
            continue
        ours, theirs = (values(metric.run, metric.value_name, n) for n in (arm, quantity.baseline))
        found = timings.estimate(quantity)
        # A small program has no peak memory, and counts of zero have no ratio.
        if found or (ours != theirs and ours) or (metric.primary and not ours):
            better, name = metric.better or "higher", _name(metric)
            yield UngatedRatio(name, better, planned.margin, found, rival, metric.primary)


def _name(metric: PlannedMetric) -> str:
    return cell_name(metric.workload, metric.name)


def _limit(check: MetricQuantity, timings: Timings | None, absence: str) -> LimitResult:
    limit, name = check.quantity.limit, _name(check.metric)
    assert limit
    if timings is None:
        return LimitResult(name, limit, unusable=absence)
    unusable = ""
    if limit.absolute and check.metric.primary and timings.measurement.mode == "lockstep":
        unusable = "arms that take turns on the CPU run a little slower; set mode: process"
    if limit.absolute and timings.overflowed(check.metric.run, check.quantity.arm):
        unusable = "some requests did not fit in a slot's context; raise -c, or lower -np"
    other = check.quantity.baseline
    if other is not None:
        pair = (check.metric.run, check.quantity.arm, other)
        flaw = timings.work.against_a_ratio(*pair) or timings.work.against_a_verdict(*pair)
        unusable = flaw.text if flaw else ""
    baseline = "" if other is None else timings.planned.arms[other].name
    return LimitResult(name, limit, timings.estimate(check.quantity), unusable, baseline)


def gate_rows(
    arm: int, planned: TimedExperiment, speed: Speed, outputs: Outputs, judgement: Judgement
) -> Iterator[GateRow]:
    if not (decision := judgement.decision) or not speed.limits:
        return
    row = functools.partial(
        GateRow, experiment=planned.name, arm=planned.arms[arm].name, decision=decision
    )
    checks = (check for check in planned.checks if check.quantity.arm == arm)
    for check, result in zip(checks, speed.limits, strict=True):
        limit, found, baseline = result.limit, result.found, check.quantity.baseline
        outcome, reason = judge_limit(result)
        output = outputs.of_arm(arm) if baseline is None else outputs.of_pair(arm, baseline)
        yield row(
            workload=check.metric.workload,
            metric=check.metric.name,
            limit=f"{limit} {check.metric.unit}".strip() if limit.absolute else str(limit),
            outcome=outcome,
            reason=reason,
            limit_reason=reason,
            baseline="" if baseline is None else planned.arms[baseline].name,
            value=found.value if found else None,
            low=found.low if found else None,
            high=found.high if found else None,
            headroom=gate.headroom(limit, found) if found else None,
            output=output,
        )
    if driver_of(planned.setup).sends_requests and not speed.unmeasured:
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
