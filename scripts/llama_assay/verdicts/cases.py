"""What one case says of an arm, from how far it and its baseline are from what is expected.

An error is relative to the usual size of a result, and is what is left when all that rounding can
explain has been taken off. So a kernel that only adds in another order has none.
"""

from typing import Literal, get_args

from llama_assay.records import Record

Finding = Literal["undefined", "same", "corrected", "approximate", "unrepeated", "wrong"]
"""The gravest comes last."""
Fault = Literal["", "crash", "hang", "overrun", "shape"]

FAILED: tuple[Finding, ...] = ("approximate", "unrepeated", "wrong")
WRONG_ERROR, _NEGLIGIBLE = 0.1, 1e-6
# Where the baseline has an error of its own, as from quantizing, the arm's may be so many times it.
_AT_WORST, _ON_AVERAGE = 4, 1.25
# Fewer values, or a smaller error, do not give an average to go by.
_FEWEST_VALUES, _LEAST_AVERAGE = 4096, 5e-5
FAILURES_TO_ACCUSE = 3


class Errors(Record):
    fault: Fault = ""
    worst: float = 0
    average: float = 0
    """The root of the mean square."""


class Trial(Record):
    arm: Errors
    baseline: Errors
    """Its worst is over several draws of the values, once the arm is under suspicion."""
    values: int = 0
    leeway: float = 0
    """The error that the case's own types can cause, as where its result is in F16."""
    coarse: float = 0
    """The error that 7 bits in place of 8 can cause, where the case amplifies that."""
    is_exact: bool = False
    """Whether a formula gave what is expected. If not, the baseline did, on one thread."""
    is_quantized: bool = False
    """Whether its result is. Then a large error is no fault."""
    runs: int = 0
    failed_runs: int = 0
    """With `runs`, of the arm's repeats. The baseline has run after each."""
    baseline_failed_runs: int = 0


def gravity(found: Finding) -> int:
    return get_args(Finding).index(found)


def allowed(trial: Trial) -> float:
    return max(trial.leeway, _NEGLIGIBLE, _AT_WORST * trial.baseline.worst)


def is_off(errors: Errors, trial: Trial) -> bool:
    return bool(errors.fault) or (errors.worst > WRONG_ERROR and not trial.is_quantized)


def finding(trial: Trial) -> Finding:
    arm, baseline = trial.arm, trial.baseline
    if trial.baseline_failed_runs:
        return "undefined"
    if is_off(baseline, trial):
        is_right = (
            not arm.fault and arm.worst <= max(trial.leeway, _NEGLIGIBLE) and bool(trial.values)
        )
        return "corrected" if is_right else "undefined"
    is_unrepeated = trial.runs > 0 and trial.failed_runs < FAILURES_TO_ACCUSE
    if not (arm.fault or arm.worst > allowed(trial)):
        # An average that is only just too large in one draw is no race.
        return "approximate" if _is_worse_on_average(trial) and not is_unrepeated else "same"
    if is_unrepeated:
        return "unrepeated"
    is_far = arm.worst > max(WRONG_ERROR, _AT_WORST * trial.coarse)
    return "wrong" if arm.fault or is_far else "approximate"


def _is_worse_on_average(trial: Trial) -> bool:
    theirs = trial.baseline.average
    telling = trial.is_exact and trial.values >= _FEWEST_VALUES and theirs > _LEAST_AVERAGE
    return telling and trial.arm.average > _ON_AVERAGE * theirs
