"""The judge: from all the evidence to each arm's decision, and to the run's exit code.

The tables, the summary's first line and a sweep's best arm all read this one answer.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from llama_assay.errors import BROKEN, PASSED, REJECTED, UNDETERMINED
from llama_assay.verdicts import gate
from llama_assay.verdicts.evidence import (
    OUTPUT,
    QUALITY,
    STABILITY,
    WORK,
    Check,
    Evidence,
    Flaw,
    LimitResult,
    Waiver,
)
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
_EXIT_CODES: dict[Outcome, int] = {"pass": PASSED, "fail": REJECTED, "undetermined": UNDETERMINED}
_OF_LIMITS: dict[Outcome, Flaw] = {"pass": "", "fail": "missed_limit", "undetermined": "open_limit"}

_FAILURES: tuple[Flaw, ...] = (
    "bad_patch",
    "missed_expectation",
    "wrong_output",
    "broken_model",
    "over_max_kl",
    "wrong_prediction",
    "lost_requests",
    "missed_limit",
)
_NOTES: tuple[Flaw, ...] = (
    "",
    "approximate_settings",
    "output_not_asked",
    "logits_alone",
    "no_cases",
    "corrected",
    "worse_perplexity",
    "partly_untimed",
    "only_loading",
    "edits_measurer",
    "disturbed",
    "other_results",
    "measured_before",
)
"""Any other flaw is a doubt."""
_ONLY_TO_KEEP: tuple[Flaw, ...] = (
    "partly_unreached",
    "uncounted_lines",
    "idle_kernel",
    "idle_gpu",
    "over_max_kl",
    "lossy_model",
    "unscored_model",
    "baseline_crashed",
    "biased_turns",
    "unweighted",
    "tiny_model",
    "moved_control",
    "not_timed",
    "flawed_baseline",
    "worse",
    "worse_elsewhere",
    "maybe_worse",
    "no_interval",
)
"""These hold back a candidate, and set no exit code for an arm that has no gate."""
_WAIVED: dict[Waiver, tuple[Flaw, ...]] = {
    "tolerance": ("approximate_build",),
    "allow_unreached": (
        "never_ran",
        "ran_unchecked",
        "unknown_reach",
        "partly_unreached",
        "uncounted_lines",
        "idle_kernel",
    ),
}


@dataclass(frozen=True, order=True)
class Reason:
    experiment: str
    check: Check
    waived: bool = False

    @property
    def outcome(self) -> Outcome:
        if self.waived or self.check.flaw in _NOTES:
            return "pass"
        return "fail" if self.check.flaw in _FAILURES else "undetermined"

    @property
    def waiver(self) -> Waiver | None:
        """That by which a study can accept it."""
        return next((name for name, flaws in _WAIVED.items() if self.check.flaw in flaws), None)


@dataclass(frozen=True)
class Judgement:
    reasons: tuple[Reason, ...]
    gated: bool

    def weighs(self, reason: Reason) -> Outcome:
        """What one of its reasons does to the exit code."""
        return reason.outcome if self.gated or reason.check.flaw not in _ONLY_TO_KEEP else "pass"

    @property
    def outcome(self) -> Outcome:
        return worst(map(self.weighs, self.reasons))

    @property
    def decision(self) -> Decision | None:
        """An arm that no gate judges is neither kept nor rolled back."""
        return _DECISIONS[self.outcome] if self.gated else None

    def has(self, *flaws: Flaw) -> bool:
        return any(reason.check.flaw in flaws for reason in self.reasons)

    def of_aspect(self, aspect: str) -> str:
        reasons = [reason for reason in self.reasons if reason.check.aspect == aspect]
        if not reasons:
            return "not asked"
        if (outcome := worst(reason.outcome for reason in reasons)) != "pass":
            return outcome
        words = {r.check.word or ("waived" if r.waived else "") for r in reasons}
        return ", ".join(sorted(words - {""})) or "pass"

    def against_best(self, *but_for: Flaw) -> list[str]:
        """Why a sweep may not recommend this arm. A doubt about speed alone shows in its rivals."""
        return [
            r.check.text
            for r in self.reasons
            if r.check.flaw not in but_for
            if r.outcome == "fail"
            or (r.outcome != "pass" and r.check.aspect in (OUTPUT, QUALITY, STABILITY, WORK))
            or (r.outcome != "pass" and r.check.flaw == "ran_unchecked")
        ]


@dataclass(frozen=True)
class Answer:
    """That of a whole run."""

    arms: Mapping[str, Judgement]
    study: Judgement
    """Of all that is about no arm."""

    @property
    def exit_code(self) -> int:
        if self.study.has("failed_job"):
            return BROKEN
        return _EXIT_CODES[worst(each.outcome for each in (self.study, *self.arms.values()))]


def judge(evidence: Collection[Evidence]) -> Judgement:
    """`evidence` has an entry for each experiment in which the arm stands."""
    gated = {each.speed.aspect for each in evidence if each.speed and each.speed.limits}
    baselines = {limit.baseline for each in evidence if each.speed for limit in each.speed.limits}
    reasons = {
        _reason(each, check)
        for each in evidence
        for check in (*_checks(each), *_of_speed(each, gated, baselines))
    }
    return Judgement(tuple(sorted(reasons)), gated=bool(gated))


def answer(arms: Mapping[str, Judgement], checks: Iterable[tuple[str, Check]]) -> Answer:
    reasons = dict.fromkeys(Reason(experiment, check) for experiment, check in checks)
    return Answer(arms, Judgement(tuple(reasons), gated=False))


def judge_limit(result: LimitResult) -> tuple[Outcome, str]:
    limit, found = result.limit, result.found
    if result.unusable or found is None:
        return "undetermined", result.unusable or "not every round has a usable value"
    outcome = gate.outcome(limit, found)
    if outcome != gate.interval_outcome(limit, found):
        return outcome, "the ratio misses the required uplift"
    if found.stalled:
        return outcome, "a few slow rounds make up most of the time, so there is no interval"
    if found.low is None:
        return outcome, "too few rounds for an interval"
    if outcome == "undetermined":
        return outcome, "the interval spans the limit; more rounds may decide it"
    return outcome, f"the whole interval {'meets' if outcome == 'pass' else 'misses'} the limit"


def worst(outcomes: Iterable[Outcome]) -> Outcome:
    seen = set(outcomes)
    return "fail" if "fail" in seen else "undetermined" if "undetermined" in seen else "pass"


def _reason(evidence: Evidence, check: Check) -> Reason:
    waived = any(check.flaw in _WAIVED[waiver] for waiver in evidence.waivers)
    return Reason(evidence.experiment, check, waived)


def _checks(evidence: Evidence) -> Iterator[Check]:
    yield from evidence.checks
    for aspect in evidence.required - {check.aspect for check in evidence.checks}:
        yield Check(aspect, "no_answer", f"its {aspect} step gave no answer", aspect)


def _of_speed(
    evidence: Evidence, gated_aspects: Collection[str], baselines: Collection[str]
) -> Iterator[Check]:
    if (speed := evidence.speed) is None:
        return
    aspect = speed.aspect
    if speed.lost_requests:
        yield Check(aspect, "lost_requests", f"{speed.lost_requests} of its requests were lost")
    if speed.unmeasured:
        yield Check(aspect, "not_timed", f"it was not timed: {speed.unmeasured}")
        return
    flaws = [flaw for baseline in evidence.baselines for flaw in _flaws(baseline)]
    yield from (Check(aspect, "flawed_baseline", f"its baseline {flaw}") for flaw, _ in flaws)
    for result in speed.limits:
        outcome, why = judge_limit(result)
        # To lose against a baseline that skips its work is no failure.
        if any(proven for _, proven in flaws) and not result.limit.absolute:
            continue
        name = f"{result.metric}, {result.limit}"
        yield Check(
            aspect, _OF_LIMITS[outcome], "" if outcome == "pass" else f"{name}: {why}", name
        )
    for ratio in (each for each in speed.ungated if not each.rival or each.rival in baselines):
        # Like a limit, this goes by the cell's own interval: the correction for many cells guards
        # against false claims, and must not help a candidate past a loss.
        found, metric = verdict(ratio.found, ratio.margin, ratio.better), ratio.metric
        size = ratio.found.value if ratio.found else 1
        subject = f"{metric} ({size:.2f} times the baseline's)"
        if found == "worse":
            text = (
                f"{metric} is worse ({size:.3f} times the baseline's), and no limit of the gate "
                "allows that"
            )
            yield Check(aspect, "worse" if ratio.primary else "worse_elsewhere", text, subject)
        elif (loss := 1 / size if ratio.better == "higher" else size) >= _GRAVE:
            text = f"{metric} may be worse: it came out {loss:.3g} times as bad"
            yield Check(aspect, "maybe_worse", text, subject)
        elif ratio.found is None and not ratio.primary:
            # As when only this arm is large enough to have a peak of memory.
            yield Check(aspect, "maybe_worse", f"{metric} has no ratio, so it may be worse", metric)
        elif ratio.found is None or ratio.found.low is None:
            yield Check(
                aspect, "no_interval", f"{metric} has no interval, so it may be worse", metric
            )
        elif aspect not in gated_aspects:
            yield Check(aspect, word=found)


def _flaws(baseline: Evidence) -> Iterator[tuple[str, bool]]:
    """What makes an arm a poor yardstick, and whether that is proven."""
    reasons = (_reason(baseline, check) for check in _checks(baseline) if check.aspect == OUTPUT)
    if (outcome := worst(reason.outcome for reason in reasons)) != "pass":
        yield f"has {'wrong' if outcome == 'fail' else 'unchecked'} output", outcome == "fail"
    if baseline.speed and baseline.speed.lost_requests:
        yield "lost requests", True
