"""One case on both builds: how far each is from what is expected, and whether that repeats."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from llama_assay.stages.cases import reference
from llama_assay.stages.cases.case import Case
from llama_assay.stages.cases.reference import Array, Expected, Node
from llama_assay.stages.cases.sides import Answer, Harness
from llama_assay.verdicts import cases
from llama_assay.verdicts.cases import FAILED, FAILURES_TO_ACCUSE, Errors, Finding, Trial

_CLOSE, _TINY, _HUGE = 5e-6, 1e-30, 1e30
_CONTROLS, _MOST_REPEATS, _REPEAT_SECONDS = 6, 400, 2.0
_COARSE_LEVELS, _SMALLEST_HALF = 63, 2**-24
# The source that a kernel may quantize for itself.
_QUANTIZED = {"FLASH_ATTN_EXT": 0, "MUL_MAT": 1, "MUL_MAT_ID": 1}
_TO_HANG, _TIMES_THE_BASELINE = 2.0, 100
# A case for which a driver compiles longer is not worth the time of many others.
_OF_A_DRIVER = 6.0
# What a rounding to these types can do to a result.
_OF_HALVES, _OF_QUANTIZING = {"f16": 2e-3, "bf16": 1.6e-2}, 0.05


@dataclass(frozen=True)
class Outcome:
    case: Case
    """As it was built."""
    arm: Answer
    baseline: Answer
    trial: Trial | None = None
    """None where the results are so close that nothing else was asked, or there are none."""
    expected: Expected | None = None
    is_compared: bool = True

    @property
    def finding(self) -> Finding:
        if not self.is_compared:
            return "undefined"
        return cases.finding(self.trial) if self.trial else "same"

    @property
    def is_identical(self) -> bool:
        return self.arm.floats == self.baseline.floats and not self.arm.fault


class Pair:
    def __init__(
        self, baseline: Harness, arm: Harness, slowness: float, to_compile: float = 0
    ) -> None:
        self.baseline, self.arm = baseline, arm
        self.patience = 10 * _TO_HANG * slowness + to_compile
        """In seconds, for an answer that is not suspected of anything."""
        self._to_hang, self._to_compile = _TO_HANG * slowness + to_compile, to_compile

    def compare(self, case: Case, *, patience: float = 1) -> Outcome:
        """With the baseline's own error over several draws, if the arm's is larger."""
        if self._to_compile:
            # The arm then finds in the driver's cache what it has not changed.
            theirs = self.baseline.ask(str(case), _OF_A_DRIVER)
            if theirs.fault == "hang":
                return Outcome(case, theirs, theirs, is_compared=False)
        self.arm.send(f"{case} @times=2")
        theirs = theirs if self._to_compile else self._of_baseline(case)
        seconds = self._to_hang + _TIMES_THE_BASELINE * theirs.said.get("seconds", 0)
        ours = self.arm.receive(patience * seconds)
        if built := next((a.said for a in (ours, theirs) if "parameters" in a.said), None):
            case = case.as_built(built["parameters"]) if built is ours.said else case
        outcome = Outcome(case, ours, theirs)
        other_inputs = len({a.said["inputs"] for a in (ours, theirs) if "inputs" in a.said}) > 1
        if (
            ours.is_declined
            or other_inputs
            or (ours.fault and (theirs.fault or theirs.is_declined))
        ):
            return replace(outcome, is_compared=False)
        if not (ours.fault or theirs.fault or theirs.is_declined) and _are_close(ours, theirs):
            return outcome
        with np.errstate(all="ignore"):
            outcome = self._weighed(outcome)
            return self._controlled(outcome) if outcome.finding in FAILED else outcome

    def repeated(self, outcome: Outcome) -> Outcome:
        """Until the arm has failed often enough, with the baseline after each of its runs."""
        assert outcome.trial
        runs, failed, theirs, end = 1, 1, 0, time.monotonic() + _REPEAT_SECONDS
        if outcome.arm.fault == "hang":
            # Once more with much more time says as much, and a busy machine cannot cause it.
            again = self.compare(outcome.case, patience=4)
            if again.arm.fault != "hang":
                return again if again.finding not in FAILED else self.repeated(again)
            outcome, runs, failed = again, FAILURES_TO_ACCUSE, FAILURES_TO_ACCUSE
        while (
            failed < FAILURES_TO_ACCUSE
            and runs < _MOST_REPEATS
            and (runs < 8 or time.monotonic() < end)
        ):
            ours = self.arm.ask(f"{outcome.case} @times=8", self.patience)
            runs, failed = runs + 1, failed + self._fails(ours, outcome)
        for _ in range(runs + 1):
            theirs += self._fails(self._of_baseline(outcome.case, "@times=16"), outcome)
        counts = {"runs": runs, "failed_runs": failed, "baseline_failed_runs": theirs}
        assert outcome.trial
        return replace(outcome, trial=outcome.trial.model_copy(update=counts))

    def _fails(self, answer: Answer, outcome: Outcome) -> bool:
        assert outcome.trial
        with np.errstate(all="ignore"):
            errors = _errors(answer, outcome.expected, outcome.baseline)
        return cases.finding(outcome.trial.model_copy(update={"arm": errors})) in FAILED

    def _of_baseline(self, case: Case, orders: str = "") -> Answer:
        """An arm may pack weights that the baseline leaves as they are."""
        answer = self.baseline.ask(f"{case} {orders}", self.patience)
        if answer.is_declined and "buffer" in case.parameters:
            return self.baseline.ask(
                f"{case} buffer={case.parameters['buffer']} @unpacked {orders}", self.patience
            )
        return answer

    def _nodes(self, case: Case) -> list[Node]:
        graph = self._of_baseline(case, "@graph")
        if graph.is_declined:
            graph = self.arm.ask(f"{case} @graph", self.patience)
        return reference.read_nodes(graph.said.get("nodes", ()), graph.values)

    def _plain(self, case: Case, nodes: Sequence[Node]) -> Expected | None:
        plain = self._of_baseline(case, "@plain")
        return (
            reference.like(plain.results[0].astype(float), nodes)
            if plain.results and not plain.fault
            else None
        )

    def _weighed(self, outcome: Outcome) -> Outcome:
        case, ours, theirs = outcome.case, outcome.arm, outcome.baseline
        if not (nodes := self._nodes(case)):
            return replace(outcome, is_compared=False)

        def against(expected: Expected | None, *, is_exact: bool) -> Outcome:
            trial = Trial(
                arm=_errors(ours, expected, theirs),
                baseline=Errors() if theirs.is_declined else _errors(theirs, expected, ours),
                values=int(np.count_nonzero(~np.isnan(expected.values))) if expected else 0,
                leeway=_leeway(case, nodes, is_exact=is_exact),
                is_exact=is_exact,
                is_quantized=is_exact
                and any(node.is_quantized and node.is_result for node in nodes),
            )
            return replace(outcome, trial=trial, expected=expected, is_compared=bool(expected))

        found = against(reference.exact(nodes), is_exact=True)
        if theirs.is_declined:
            # Without a control, a formula can only speak for the arm.
            return found if found.finding == "same" else replace(found, is_compared=False)
        # If both are far from the formula, this commit may mean something else by the operation.
        return (
            found
            if found.finding != "undefined"
            else against(self._plain(case, nodes), is_exact=False)
        )

    def _controlled(self, outcome: Outcome) -> Outcome:
        """How far off is the baseline itself, with other values, or with slightly other ones?"""
        trial, case = outcome.trial, outcome.case
        assert trial
        if outcome.arm.fault:
            return outcome
        worst, averages = trial.baseline.worst, [(trial.arm.average, trial.baseline.average)]
        for number in range(1, _CONTROLS + 1):
            if trial.is_exact:
                other = case.having(seed=case.seed + number)
                answer, expected = self._of_baseline(other), reference.exact(self._nodes(other))
            else:
                other, answer, expected = (
                    case,
                    self._of_baseline(case, f"@nudge={number}"),
                    outcome.expected,
                )
            if answer.fault:
                return replace(outcome, is_compared=False)
            errors = _errors(answer, expected, Answer())
            # A formula's overflow, or a step in a function, is no yardstick.
            if not cases.is_off(errors, trial):
                worst = max(worst, errors.worst)
            elif not trial.is_exact:
                return replace(outcome, is_compared=False)
            if trial.is_exact and trial.arm.worst <= cases.allowed(trial):
                ours = _errors(self.arm.ask(str(other), self.patience), expected, answer)
                averages.append((ours.average, errors.average))
        # One draw can be unlucky for either side.
        ours_on_average, theirs_on_average = sorted(
            averages, key=lambda pair: pair[0] / (pair[1] + _TINY)
        )[min(1, len(averages) - 1)]
        arm = trial.arm.model_copy(update={"average": ours_on_average})
        baseline = Errors(worst=worst, average=theirs_on_average)
        update = {"arm": arm, "baseline": baseline, "coarse": self._with_coarse_inputs(outcome)}
        return replace(outcome, trial=trial.model_copy(update=update))

    def _with_coarse_inputs(self, outcome: Outcome) -> float:
        """A softmax or an activation can make much of a small loss of precision before it."""
        if outcome.finding != "wrong" or not (expected := outcome.expected):
            return 0
        nodes, chance, worst = self._nodes(outcome.case), np.random.default_rng(0), 0.0
        for number in (
            node.sources[_QUANTIZED[node.op]] for node in nodes if node.op in _QUANTIZED
        ):
            if (values := nodes[number].values) is None:
                continue
            step = abs(values).max(-1, keepdims=True) / _COARSE_LEVELS
            # A block keeps its scale in F16, which has few bits for a tiny one.
            step += _COARSE_LEVELS * _SMALLEST_HALF
            for _ in range(_CONTROLS):
                moved = values + step * chance.uniform(-0.5, 0.5, values.shape)
                others = [
                    *nodes[:number],
                    replace(nodes[number], values=moved),
                    *nodes[number + 1 :],
                ]
                if found := reference.exact(others):
                    worst = max(worst, float(relative_errors(found.values, expected, None).max()))
        return worst


def _are_close(ours: Answer, theirs: Answer) -> bool:
    if ours.floats == theirs.floats:
        return True
    if len(ours.floats) != len(theirs.floats):
        return False
    size = abs(theirs.values)
    some = np.sort(size[:: 1 + size.size // 64])
    with np.errstate(all="ignore"):
        limit = _CLOSE * (size + some[some.size // 4])
        return bool(np.isfinite(limit).all() and (abs(ours.values - theirs.values) <= limit).all())


def _leeway(case: Case, nodes: Sequence[Node], *, is_exact: bool) -> float:
    """A family's inputs survive any conversion, unless it says `lossy`."""
    lossless = is_exact and not case.is_upstreams and "lossy" not in case.parameters
    rounding = [node for node in nodes if node.is_result or not lossless]
    if (
        not is_exact
        and all(node.values is not None or node.is_result for node in nodes)
        and not case.is_upstreams
    ):
        rounding = [node for node in nodes if node.is_result]
    of_types = (_OF_HALVES.get(node.type, 0) for node in rounding)
    quantizing = any(node.is_quantized and not (node.is_result and is_exact) for node in rounding)
    return max(*of_types, _OF_QUANTIZING if quantizing else 0, 0)


def relative_errors(values: Array, expected: Expected, others: Array | None) -> Array:
    """What is not finite counts only where the other side has something else."""
    found = np.maximum(abs(values - expected.values) - expected.slack, 0) / (expected.size + _TINY)
    found = np.minimum(np.nan_to_num(found, nan=_HUGE), _HUGE)
    overflowed = np.isinf(values) & (abs(expected.values) > 65504) & (values * expected.values > 0)
    excused = np.isnan(expected.values) | (values == expected.values)
    if others is not None:
        excused |= np.isinf(values) & (values == others) | (overflowed & ~np.isfinite(others))
    return np.where(excused | (overflowed & (abs(expected.values) > 1e38)), 0, found)


def others_of(answer: Answer, count: int) -> Array | None:
    return next((each.astype(float) for each in answer.results if each.size == count), None)


def _errors(answer: Answer, expected: Expected | None, other: Answer) -> Errors:
    if answer.fault or expected is None:
        return Errors(fault=answer.fault)
    count = expected.values.size
    if [each.size for each in answer.results[:1]] != [count]:
        return Errors(fault="shape")
    found = (
        relative_errors(each.astype(float), expected, others_of(other, count))
        for each in answer.results
    )
    worst = max(found, key=lambda errors: errors.max())
    return Errors(worst=float(worst.max()), average=float(np.sqrt(np.mean(worst**2))))
