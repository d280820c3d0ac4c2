"""The judge: from all the evidence about an arm to its decision, with every reason.

The tables, the report, the exit code and a sweep's best arm all read this one answer.
"""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from llama_assay.errors import BROKEN, PASSED, REJECTED, UNDETERMINED
from llama_assay.verdicts import gate
from llama_assay.verdicts.evidence import OUTPUT, QUALITY, STABILITY, Check, Evidence, LimitResult
from llama_assay.verdicts.gate import Outcome
from llama_assay.verdicts.verdict import verdict

Decision = Literal["KEEP_CANDIDATE", "ROLLBACK_TO_BASELINE", "UNDETERMINED"]

# A loss of this size is in doubt even where the interval is too wide to prove it.
_GRAVE = 2
_DECISIONS: dict[Outcome, Decision] = {
    "pass": "KEEP_CANDIDATE",
    "fail": "ROLLBACK_TO_BASELINE",
    "undetermined": "UNDETERMINED",
}


@dataclass(frozen=True, order=True)
class Reason:
    experiment: str
    check: Check


@dataclass(frozen=True)
class Judgement:
    reasons: tuple[Reason, ...]
    gated: bool

    @property
    def outcome(self) -> Outcome:
        checks = (reason.check for reason in self.reasons)
        return worst(check.outcome for check in checks if self.gated or not check.only_to_keep)

    @property
    def decision(self) -> Decision | None:
        """An arm that no gate judges is neither kept nor rolled back."""
        return _DECISIONS[self.outcome] if self.gated else None

    def of_step(self, step: str) -> str:
        checks = [reason.check for reason in self.reasons if reason.check.step == step]
        if not checks:
            return "not asked"
        if (outcome := worst(check.outcome for check in checks)) != "pass":
            return outcome
        return ", ".join(sorted({check.word for check in checks} - {""})) or "pass"

    def against_best(self) -> list[str]:
        """Why a sweep may not recommend this arm. A doubt about speed alone shows in its rivals."""
        checks = (reason.check for reason in self.reasons)
        return [
            check.text
            for check in checks
            if check.outcome == "fail"
            or (check.outcome != "pass" and check.step in (OUTPUT, QUALITY, STABILITY))
        ]

    def explanation(self) -> str:
        """Failures first, then doubts, then notes."""
        several = len({reason.experiment for reason in self.reasons}) > 1
        texts = [
            f"{reason.experiment}: " * several + reason.check.text
            for outcome in ("fail", "undetermined", "pass")
            for reason in self.reasons
            if reason.check.outcome == outcome and reason.check.text
        ]
        return "; ".join(["every limit is met"] * (self.outcome == "pass") + texts)


def judge(evidence: Collection[Evidence]) -> Judgement:
    """`evidence` has an entry for each experiment in which the arm stands."""
    gated = {each.speed.step for each in evidence if each.speed and each.speed.limits}
    baselines = {limit.baseline for each in evidence if each.speed for limit in each.speed.limits}
    reasons = {
        Reason(each.experiment, check)
        for each in evidence
        for check in (*_checks(each), *_of_speed(each, gated, baselines))
    }
    return Judgement(tuple(sorted(reasons)), gated=bool(gated))


def judge_limit(result: LimitResult) -> tuple[Outcome, str]:
    limit, found = result.limit, result.found
    if result.unusable or found is None:
        return "undetermined", result.unusable or "not every round has a usable value"
    outcome = gate.outcome(limit, found)
    if outcome != gate.interval_outcome(limit, found):
        return outcome, "the median misses the required uplift"
    if found.low is None:
        return outcome, "too few rounds for an interval"
    verb = {"pass": "meets", "fail": "misses"}.get(outcome)
    return (
        outcome,
        f"the whole interval {verb} the limit"
        if verb
        else "the interval spans the limit; more rounds may decide it",
    )


def worst(outcomes: Iterable[Outcome]) -> Outcome:
    seen = set(outcomes)
    return "fail" if "fail" in seen else "undetermined" if "undetermined" in seen else "pass"


def exit_code(outcomes: Iterable[Outcome], *, broken: bool) -> int:
    codes = {"pass": PASSED, "fail": REJECTED, "undetermined": UNDETERMINED}
    return BROKEN if broken else codes[worst(outcomes)]


def _checks(evidence: Evidence) -> Iterator[Check]:
    yield from evidence.checks
    for step in evidence.required - {check.step for check in evidence.checks}:
        yield Check(step, "undetermined", f"its {step} step gave no answer")


def _of_speed(
    evidence: Evidence, gated_steps: Collection[str], baselines: Collection[str]
) -> Iterator[Check]:
    if (speed := evidence.speed) is None:
        return

    def doubt(text: str) -> Check:
        return Check(speed.step, "undetermined", text, only_to_keep=True)

    if speed.lost_requests:
        yield Check(speed.step, "fail", f"{speed.lost_requests} of its requests were lost")
    if speed.unmeasured:
        yield doubt(f"it was not timed: {speed.unmeasured}")
        return
    flaws = [flaw for baseline in evidence.baselines for flaw in _flaws(baseline)]
    yield from (doubt(f"its baseline {flaw}") for flaw, _ in flaws)
    for result in speed.limits:
        outcome, why = judge_limit(result)
        # To lose against a baseline that skips its work is no failure.
        if any(proven for _, proven in flaws) and not result.limit.absolute:
            continue
        text = "" if outcome == "pass" else f"{result.metric}, {result.limit}: {why}"
        yield Check(speed.step, outcome, text)
    for ratio in (each for each in speed.ungated if not each.rival or each.rival in baselines):
        # Like a limit, this goes by the cell's own interval: the correction for many cells guards
        # against false claims, and must not help a candidate past a loss.
        found = verdict(ratio.found, ratio.margin, ratio.better)
        if ratio.found is None or ratio.found.low is None:
            yield doubt(f"{ratio.metric} has no interval, so it may be worse")
        elif found == "worse":
            yield doubt(
                f"{ratio.metric} is worse ({ratio.found.median:.3f} times the baseline's), and no "
                "limit of the gate allows that"
            )
        elif (loss := ratio.found.median ** (-1 if ratio.better == "higher" else 1)) >= _GRAVE:
            yield doubt(f"{ratio.metric} may be worse: its median is {loss:.3g} times as bad")
        elif speed.step not in gated_steps:
            yield Check(speed.step, "pass", word=found)


def _flaws(baseline: Evidence) -> Iterator[tuple[str, bool]]:
    """What makes an arm a poor yardstick, and whether that is proven."""
    outcome = worst(check.outcome for check in _checks(baseline) if check.step == OUTPUT)
    if outcome != "pass":
        yield f"has {'wrong' if outcome == 'fail' else 'unchecked'} output", outcome == "fail"
    if baseline.speed and baseline.speed.lost_requests:
        yield "lost requests", True
