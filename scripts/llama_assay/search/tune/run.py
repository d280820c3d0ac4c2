"""A whole tuning: the search within its limits, and then fresh rounds for what is reported."""

import itertools
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from llama_assay.errors import StageError
from llama_assay.plan.metrics import PEAK_MEMORY
from llama_assay.search.tune.measuring import Failed, Trials, require_sound
from llama_assay.search.tune.request import PLAIN_BUILD, Content
from llama_assay.search.tune.space import AXES, Choice, Space, check_size
from llama_assay.search.tune.strategy import Search
from llama_assay.stages.findings import Findings
from llama_assay.stages.output import APPROXIMATE, SAME, UNCHECKED, OutputRow
from llama_assay.stages.quality import QualityRow
from llama_assay.stages.scan import FastPathsRow
from llama_assay.stages.speed import CellRow
from llama_assay.stages.tables import FailureRow
from llama_assay.system.progress import clock, tell
from llama_assay.verdicts.evidence import OUTPUT, STABILITY, WORK
from llama_assay.verdicts.outputs import DEFAULT_TOLERANCE
from llama_assay.verdicts.totals import FEWEST_ROUNDS

DEFAULTS = Choice()
CONFIRMING, WEIGHING = "confirming", "weighing"
_ARMS, _ROUNDS = 5, 2
_MOST_ROUNDS, _MOST_TRADES = 32, 6
# The share of the budget by which the search ends, then the pruning, and then the confirmation.
_SEARCHING, _PRUNED, _CONFIRMED = 0.5, 0.62, 0.8
# What checking the output of a phase, or scoring a model, costs in timed processes.
_CHECK_PROCESSES, _SCORE_PROCESSES = 25, 8


@dataclass(frozen=True)
class Variation:
    """The winner without one of its settings, or with a lossy one as a trade."""

    role: Literal["without", "trade"]
    setting: Choice


@dataclass(frozen=True)
class Tuned:
    trials: Trials
    winner: Choice | None
    findings: Findings
    """Of the fresh rounds."""
    variations: Mapping[Choice, Variation]
    scores: Mapping[Choice, QualityRow]
    ruled_out: Mapping[Choice, str]
    defaults: Mapping[str, str]
    """The settings that llama-bench reports when it is given none."""
    settled: bool
    combinations: int
    timed: int
    """The choices that the search has timed, over all phases."""
    no_answer: str
    """What to say if there is no winner."""


class Tuner:
    def __init__(self, trials: Trials, values: Mapping[str, Sequence[Any]]) -> None:
        self._trials, self._goal = trials, trials.goal
        self._scores: dict[Choice, QualityRow] = {}
        self._ruled_out: dict[Choice, str] = {}
        self._too_lossy: set[Choice] = set()
        self._paces: dict[str, float] = {}
        self._no_answer = "No choice runs within the limits."
        self._sets = itertools.count(1)
        check_size(values)
        unmade = trials.make_models()
        self._ruled_out |= {Choice(model=name): reason for name, reason in unmade.items()}
        values = {**values, "model": [name for name in values["model"] if name not in unmade]}
        self._defaults = self._time_the_defaults()
        self._space = space = Space(self._offered(values), self._defaults, self._goal.phases)
        exact = self._goal.max_kl is None
        allowed = space.possible() & space.where(lambda c: not exact or c.lossy == DEFAULTS)
        self._combinations = int(allowed.sum())
        phases = (phase for phase in self._goal.phases if space.varies(phase, allowed))
        self._strategy = Search(allowed, {phase: space.shape_of(phase) for phase in phases})

    def tune(self) -> Tuned:
        tell(f"{self._combinations} combinations to search, in {clock(self._goal.seconds)}")
        settled = self._search()
        searched = settled or all(each.tried for each in self._strategy.landscapes.values())
        if not searched:
            needed = sum(self._paces.values()) * _ARMS * (_ROUNDS + 1) / _SEARCHING
            least = math.ceil((needed + self._trials.spent / _SEARCHING) / 60)
            self._no_answer = f"The budget is too small to search: give --budget {least}m."
        elif not settled:
            self._prune()
        winner, experiments = self._confirmed() if searched else (None, {})
        variations = self._variations(winner) if winner else {}
        while True:
            experiments |= self._weighing(winner, variations)
            try:
                findings = self._trials.run(self._trials.study(experiments, self._scores))
                require_sound(findings, list(variations))
                break
            except Failed as failed:
                self._ruled_out[failed.choice] = str(failed)
                del variations[failed.choice]
                experiments = {n: e for n, e in experiments.items() if n.startswith(CONFIRMING)}
        return Tuned(
            self._trials,
            winner,
            findings,
            variations,
            self._scores,
            self._ruled_out,
            self._defaults,
            settled,
            self._combinations,
            sum(len(each.tried) for each in self._strategy.landscapes.values()),
            self._no_answer,
        )

    def _time_the_defaults(self) -> Mapping[str, str]:
        for phase in self._goal.phases:
            try:
                timed = self._trials.time(phase, [DEFAULTS], 1, "the defaults")
            except Failed as failed:
                raise StageError(
                    f"the largest model does not run with llama.cpp's defaults: {failed}"
                ) from None
            self._paces[phase] = timed.process_seconds
        return timed.settings

    def _offered(self, values: Mapping[str, Sequence[Any]]) -> dict[str, Sequence[Any]]:
        """Unless the user says, repacking is an axis where it can be set and touches a model."""
        if values["repack"] or "repack" not in self._defaults:
            return dict(values)
        scan = {"build": PLAIN_BUILD, "verify": False}
        require_sound(findings := self._trials.run(self._trials.study({}, scan=scan)), ())
        rows = findings.tables[FastPathsRow]
        rows = rows if self._goal.max_kl else rows[:1]
        return {
            **values,
            "repack": ([True, False] if any(row.neither != 1 for row in rows) else []),
        }

    def _search(self) -> bool:
        """Returns whether it ended because the best was known."""
        while self._strategy.allowed.any():
            if not (points := self._strategy.next_points(_ARMS)):
                return True
            for phase, landscape in self._strategy.landscapes.items():
                own = list(dict.fromkeys(map(landscape.own, points)))
                if self._left(_SEARCHING) < self._paces[phase] * len(own) * (_ROUNDS + 1):
                    return False
                self._time(phase, [p for p in own if self._may_run(p, phase)])
            while self._strategy.allowed.any():
                best = self._space.choice(self._strategy.best())
                if self._keeps_quality(best.lossy):
                    tell(f"after {clock(self._trials.spent)}, the best so far: {best}")
                    break
        return True

    def _prune(self) -> None:
        """A search that was cut short may have a setting in its best that only costs time."""
        defaults = self._space.defaults
        best = self._strategy.plainest(defaults)
        points = [best, *self._strategy.plainer(best, defaults)]
        owns = {
            phase: list(dict.fromkeys(map(landscape.own, points)))
            for phase, landscape in self._strategy.landscapes.items()
        }
        pace = sum(self._paces[phase] * len(own) for phase, own in owns.items())
        if (rounds := min(int(self._left(_PRUNED) / pace) - 1, FEWEST_ROUNDS)) >= _ROUNDS:
            for phase, own in owns.items():
                self._time(phase, own, rounds)

    def _may_run(self, point: tuple[int, ...], phase: str) -> bool:
        choice = self._space.choice(point).for_phase(phase)
        return choice not in self._ruled_out and choice.lossy not in self._too_lossy

    def _time(self, phase: str, points: Sequence[tuple[int, ...]], rounds: int = _ROUNDS) -> None:
        choices = {self._space.choice(point).for_phase(phase): point for point in points}
        while len(choices) > 1:
            try:
                timed = self._trials.time(phase, list(choices), rounds, f"set {next(self._sets)}")
            except Failed as failed:
                self._rule_out(failed.choice, str(failed), lambda c: c.for_phase(phase))
                del choices[failed.choice]
                continue
            self._strategy.landscapes[phase].add(
                list(choices.values()), list(timed.seconds.values())
            )
            self._paces[phase] = (self._paces[phase] + timed.process_seconds) / 2
            for choice, size in timed.mebibytes.items():
                if size > (self._goal.max_mib or size):
                    reason = f"it takes {size:,.0f} MiB"
                    self._rule_out(
                        choice, reason, lambda c: _apart_from_threads(c.for_phase(phase))
                    )
            return
        # Or a search with nothing left to time would never use up its budget.
        self._trials.spent += self._paces[phase]

    def _rule_out(self, choice: Choice, reason: str, kind_of: Callable[[Choice], object]) -> None:
        """With all choices of its kind."""
        tell(f"{choice} is ruled out: {reason}")
        self._ruled_out[choice] = reason
        self._strategy.allowed &= ~self._space.where(lambda each: kind_of(each) == kind_of(choice))

    def _keeps_quality(self, lossy: Choice) -> bool:
        """The limit has to hold with two standard errors to spare."""
        if lossy == DEFAULTS or not self._goal.max_kl:
            return True
        if not (score := self._score(lossy)):
            return False
        worst = (score.kl_divergence or 0) + 2 * (score.kl_divergence_error or 0)
        if score.kl_divergence is not None and worst <= self._goal.max_kl:
            return True
        reason = f"its KL divergence may be {worst:.3g}, over the limit of {self._goal.max_kl:g}"
        self._rule_out_for_quality(lossy, reason)
        return False

    def _rule_out_for_quality(self, lossy: Choice, reason: str) -> None:
        self._too_lossy.add(lossy)
        if lossy != lossy.lossy:
            self._rule_out(lossy, reason, lambda c: c.arithmetic)
        else:
            # A lossy cache does not make up for a lossy model.
            self._rule_out(lossy, reason, lambda c: c.lossy if lossy.cache else c.model)

    def _score(self, lossy: Choice) -> QualityRow | None:
        if lossy not in self._scores and lossy not in self._too_lossy:
            tell(f"measuring the quality of {lossy}")
            try:
                self._scores[lossy] = self._trials.score(lossy)
            except Failed as failed:
                self._rule_out_for_quality(lossy, str(failed))
        return self._scores.get(lossy)

    def _confirmed(self) -> tuple[Choice | None, Content]:
        """While time is left, the next best replaces one that breaks a limit in fresh rounds."""
        for number in itertools.count():
            if not self._strategy.allowed.any():
                break
            winner = self._space.choice(self._strategy.plainest(self._space.defaults))
            if number and self._left(1) < 0:
                self._no_answer = "Time ran out before any choice met the limits. Raise --budget."
                break
            if not all(map(self._keeps_quality, (winner.lossy, winner.arithmetic))):
                continue
            tell(f"confirming {winner}")
            experiments = self._confirming(winner)
            findings = self._trials.run(self._trials.study(experiments))
            if unchecked := [row for row in findings.tables[OutputRow] if row.output == UNCHECKED]:
                self._no_answer = f"{winner} leads, but is unchecked: {unchecked[0].reason}."
                if not findings.tables[FailureRow]:
                    break
            if self._stands(winner, findings):
                return winner, experiments
        return None, {}

    def _stands(self, winner: Choice, findings: Findings) -> bool:
        try:
            require_sound(findings, [winner])
            # Quality is scored with the plain build, so another one has to match that.
            allowed = (SAME,) if winner.build else (SAME, APPROXIMATE)
            for row in findings.tables[OutputRow]:
                if row.output not in allowed:
                    raise Failed(winner, f"its output differs: {row.reason}")
            judgement = findings.judgements.get(str(winner))
            for reason in judgement.reasons if judgement else ():
                if reason.check.aspect in (OUTPUT, STABILITY, WORK) and reason.outcome != "pass":
                    raise Failed(winner, reason.check.text)
        except Failed as failed:
            self._rule_out(winner, str(failed), lambda choice: choice)
            return False
        size = peak_memory(winner, findings) or 0
        if too_large := size > (self._goal.max_mib or size):
            self._rule_out(winner, f"it takes {size:,.0f} MiB", _apart_from_threads)
        return not too_large

    def _confirming(self, winner: Choice) -> Content:
        pace = sum(self._paces.values())
        rounds = min(int((self._left(_CONFIRMED) / pace - _CHECK_PROCESSES) / 2) - 1, _MOST_ROUNDS)
        return {
            f"{CONFIRMING} {phase}": self._trials.experiment(
                phase,
                dict.fromkeys([DEFAULTS, winner]),
                rounds=max(rounds * (winner.for_phase(phase) != DEFAULTS), FEWEST_ROUNDS),
                label=CONFIRMING,
                output=output_check(winner, self._goal.max_kl),
            )
            for phase in self._goal.phases
        }

    def _variations(self, winner: Choice) -> dict[Choice, Variation]:
        """As many as the budget has room for."""
        models, caches = (self._space.values[axis] for axis in ("model", "cache"))
        trades = [(replace(winner, model=m), Choice(model=m)) for m in reversed(models) if m]
        trades += [(replace(winner, cache=c, attention=None), Choice(cache=c)) for c in caches if c]
        wanted = {choice: Variation("trade", setting) for choice, setting in trades[:_MOST_TRADES]}
        wanted = {
            winner.without(axis): Variation("without", Choice(**{axis: getattr(winner, axis)}))
            for axis in AXES
        } | wanted
        pace, found = sum(self._paces.values()), dict[Choice, Variation]()
        for choice in (each for each in wanted if each not in (winner, DEFAULTS)):
            unscored = choice.lossy != DEFAULTS and choice.lossy not in self._scores
            processes = (len(found) + 2) * (FEWEST_ROUNDS + 1) + _SCORE_PROCESSES * unscored
            if pace * processes > self._left(1):
                break
            if choice.lossy == DEFAULTS or self._score(choice.lossy):
                found[choice] = wanted[choice]
        return found

    def _weighing(self, winner: Choice | None, variations: Collection[Choice]) -> Content:
        """In a phase that it makes no difference to, a variation is not timed."""
        if not winner:
            return {}
        experiments = {}
        for phase in self._goal.phases:
            if own := [c for c in variations if c.for_phase(phase) != winner.for_phase(phase)]:
                experiments[f"{WEIGHING} {phase}"] = self._trials.experiment(
                    phase, [winner, *own], rounds=FEWEST_ROUNDS, warmup=0, label=WEIGHING
                )
        return experiments

    def _left(self, share: float) -> float:
        return share * self._goal.seconds - self._trials.spent


def _apart_from_threads(choice: Choice) -> Choice:
    return replace(choice, threads=None, batch_threads=None)


def output_check(winner: Choice, max_kl: float | None) -> object:
    """A lossy cache has been judged on a longer text, and is only held to be no worse here."""
    return {"tolerance": max(2 * (max_kl or 0), DEFAULT_TOLERANCE)} if winner.cache else True


def peak_memory(choice: Choice, findings: Findings) -> float | None:
    cells = (cell for cell in findings.tables[CellRow] if cell.metric == PEAK_MEMORY)
    return max((cell.max for cell in cells if cell.arm == str(choice)), default=None)
