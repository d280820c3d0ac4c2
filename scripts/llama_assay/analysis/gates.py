"""An experiment's gate, and its expectations."""

from collections.abc import Iterator
from dataclasses import replace

from llama_assay.analysis import rows
from llama_assay.analysis.outputs import WRONG, Outputs
from llama_assay.analysis.stock import Stock
from llama_assay.analysis.timings import Timings
from llama_assay.measure.probe import findings
from llama_assay.plan.views import Comparison, ExperimentView, ProofView
from llama_assay.stats import gate
from llama_assay.stats.interval import Estimate

_TIES: dict[str, gate.Outcome] = {"tie": "pass", "inconclusive": "undetermined"}


def gates(
    view: ExperimentView, timings: Timings | None, outputs: Outputs, absence: str
) -> Iterator[rows.Gate]:
    """`absence` says why there are no timings, if there are none."""
    for arm in dict.fromkeys(check.question.arm for check in view.checks):
        checks = [check for check in view.checks if check.question.arm == arm]
        made = [_check(check, view, timings, outputs, absence) for check in checks]
        if timings and view.driver == "server":
            made.append(_all_answered(made[0], timings.lost(arm)))
        decision, doubt = gate.decision(row.outcome for row in made), ""
        against = {check.question.baseline for check in checks} - {None}
        if outputs.of_arm(arm) == WRONG:
            decision, doubt = "ROLLBACK_TO_BASELINE", "its output is wrong"
        elif any(outputs.of_arm(other) == WRONG for other in against if other is not None):
            decision, doubt = "UNDETERMINED", "its baseline's output is wrong"
        elif (
            timings
            and not timings.lost(arm)
            and any(timings.lost(n) for n in against if n is not None)
        ):
            decision, doubt = "UNDETERMINED", "its baseline lost requests"
        elif outputs.broken & {arm, *against} and decision == "KEEP_CANDIDATE":
            decision, doubt = "UNDETERMINED", "the check of its output gave no answer"
        for row in made:
            yield replace(
                row, decision=decision, reason="; ".join(filter(None, (doubt, row.reason)))
            )


def _all_answered(like: rows.Gate, lost: int) -> rows.Gate:
    """Every server's gate has this check, and it is on the total: a median would hide a few."""
    return replace(
        like,
        workload="all",
        metric="errors and cut-off replies",
        limit="max 0",
        outcome="fail" if lost else "pass",
        reason="counted over all rounds",
        baseline="",
        value=lost,
        low=None,
        high=None,
        headroom=None,
    )


def _check(
    check: Comparison, view: ExperimentView, timings: Timings | None, outputs: Outputs, absence: str
) -> rows.Gate:
    question, limit = check.question, check.question.limit
    assert limit
    found = timings.answer(question) if timings else None
    outcome = gate.outcome(limit, found)
    reason = _reason(limit, found, outcome) if timings else absence
    if (
        timings
        and limit.absolute
        and check.metric.primary
        and timings.measurement.mode == "lockstep"
    ):
        outcome, reason = "undetermined", "turns lower absolute speed a little; set mode: process"
    baseline = question.baseline
    return rows.Gate(
        experiment=view.name,
        arm=view.arms[question.arm].name,
        workload=check.metric.workload,
        metric=check.metric.name,
        limit=f"{limit} {check.metric.unit}".strip() if limit.absolute else str(limit),
        outcome=outcome,
        decision="UNDETERMINED",
        reason=reason,
        baseline="" if baseline is None else view.arms[baseline].name,
        value=found.median if found else None,
        low=found.low if found else None,
        high=found.high if found else None,
        headroom=gate.headroom(limit, found) if found else None,
        output=outputs.of_arm(question.arm)
        if baseline is None
        else outputs.of_pair(question.arm, baseline),
    )


def _reason(limit: gate.Limit, found: Estimate | None, outcome: gate.Outcome) -> str:
    if found is None:
        return "not every round has a usable value"
    if outcome == "fail" and gate.interval_outcome(limit, found) != "fail":
        return "the median misses the required uplift"
    if found.low is None:
        return "too few rounds for an interval"
    return {
        "pass": "the whole interval meets the limit",
        "fail": "the whole interval misses the limit",
        "undetermined": "the interval spans the limit",
    }[outcome]


def log_expectations(view: ProofView, stock: Stock) -> Iterator[rows.Expectation]:
    for expectation in filter(None, (arm.expectation for arm in view.arms)):
        state = stock[expectation.probe]
        blank = rows.Expectation(
            experiment=view.name,
            arm=expectation.arm,
            expected="its log",
            outcome="undetermined",
            found=state.reason,
            cpu=view.cpu,
        )
        if not state.ok:
            yield blank
            continue
        for finding in findings(expectation, stock.results):
            outcome: gate.Outcome = "pass" if finding.met else "fail"
            yield replace(blank, expected=finding.expected, outcome=outcome, found=finding.found)


def tie_expectations(
    view: ExperimentView, comparisons: list[rows.Comparison], absence: str
) -> Iterator[rows.Expectation]:
    by_place = {(c.arm, c.baseline, c.workload, c.metric): c for c in comparisons}
    for arm in view.arms:
        for metric in (metric for metric in view.metrics if metric.primary and arm.tie is not None):
            other = view.arms[arm.tie or 0].name
            found = by_place.get((arm.name, other, metric.workload, metric.name))
            yield rows.Expectation(
                experiment=view.name,
                arm=arm.name,
                expected=f"tie with {other} in {metric.workload} {metric.name}",
                outcome=_TIES.get(found.verdict, "fail") if found else "undetermined",
                found="; ".join(filter(None, (found.verdict, found.note))) if found else absence,
                cpu=view.cpu,
            )
