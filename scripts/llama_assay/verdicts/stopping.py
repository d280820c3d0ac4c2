"""From an experiment's rounds to intervals that allow for how it stopped, and when it may stop."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from llama_assay.records import Record
from llama_assay.verdicts import gate, verdict
from llama_assay.verdicts.interval import (
    ERROR_RATE,
    LOOKS,
    Estimate,
    estimate,
    estimate_ratio,
    fixed_rank,
    rank_for,
)
from llama_assay.verdicts.totals import ratio_of_totals

Schedule = Literal["fixed", "looks", "budget"]
"""A number of rounds; the LOOKS, which share the error rate; or early stops and one last look."""

EARLY_STOPS = {8: 0.008, 12: 0.004, 16: 0.002, 24: 0.002}
EARLY_STOPS |= dict.fromkeys((32, 48, 64, 96, 128, 192, 256, 384, 512, 768), 0.0004)
"""The error rate that a stop after so many rounds may spend."""
AT_THE_END = ERROR_RATE - sum(EARLY_STOPS.values())


class Question(Record):
    """One interval that an experiment is after: an arm's ratio to another, or its own level."""

    run: int
    slot: str
    arm: int
    baseline: int | None = None
    claims: int = 1
    limit: gate.Limit | None = None
    """Without a limit, the question is the verdict."""


Values = Callable[[int, str, int], Sequence[float] | None]
"""An arm's value in each round, by run, slot and arm; None unless every round has one."""


@dataclass(frozen=True)
class Samples:
    values: Values
    schedule: Schedule
    early: Collection[int] = ()
    """The runs that stopped because they were settled."""
    rate: str | None = None
    """With one, ratios are of totals and not medians, and this slot is a number per second."""
    bias: Callable[[int, int, int], float] = lambda run, arm, baseline: 0
    """Of the ratio of two arms' rates."""
    cells_elsewhere: int = 0

    def error_rate(self, run: int, rounds: int) -> float:
        if self.schedule != "budget":
            return ERROR_RATE
        return EARLY_STOPS[rounds] if run in self.early else AT_THE_END

    def rank(self, run: int, rounds: int, claims: int = 1) -> int:
        if self.schedule == "looks":
            return rank_for(rounds, planned=True, claims=claims)
        return fixed_rank(rounds, self.error_rate(run, rounds) / claims)

    def answer(self, question: Question) -> Estimate | None:
        run, slot, claims = question.run, question.slot, question.claims
        if not (ours := self.values(run, slot, question.arm)):
            return None
        if question.baseline is None:
            return estimate(ours, self.rank(run, len(ours), claims))
        if not (theirs := self.values(run, slot, question.baseline)):
            return None
        if self.rate is None:
            return estimate_ratio(ours, theirs, self.rank(run, len(ours), claims))
        error_rate = self.error_rate(run, len(ours)) / claims
        if slot != self.rate:
            return ratio_of_totals(ours, theirs, error_rate)
        bias = self.bias(run, question.arm, question.baseline)
        return ratio_of_totals([1 / v for v in theirs], [1 / v for v in ours], error_rate, bias)

    def count_cells(self, cells: Iterable[Question]) -> int:
        """Those that have a ratio, and so could show a difference by chance."""

        def positive(cell: Question, arm: int | None) -> bool:
            return arm is None or min(self.values(cell.run, cell.slot, arm) or [0]) > 0

        return sum(positive(cell, cell.arm) and positive(cell, cell.baseline) for cell in cells)

    def jointly(self, cell: Question, count: int) -> Estimate | None:
        """A cell's interval, widened so that those of all `count` cells hold together."""
        return self.answer(cell.model_copy(update={"claims": max(cell.claims, count)}))

    def is_settled(
        self, run: int, questions: Iterable[Question], margin: float, cells: Sequence[Question] = ()
    ) -> bool:
        """`cells` are all that the experiment shows a verdict for, minor metrics too."""
        for question in (question for question in questions if question.run == run):
            found = self.answer(question)
            if question.limit is None:
                if not verdict.settled(found, margin):
                    return False
            # A median that misses an uplift decides only at the end: early on it may be noise.
            elif gate.interval_outcome(question.limit, found) == "undetermined":
                return False
        count = self.count_cells(cells) + self.cells_elsewhere
        return all(
            verdict.differs(self.jointly(cell, count))
            for cell in cells
            if cell.run == run and verdict.beyond(self.answer(cell), margin)
        )


def looks(schedule: Schedule) -> Collection[int]:
    """The numbers of rounds after which a run may stop as settled."""
    return {"fixed": (), "looks": LOOKS, "budget": tuple(EARLY_STOPS)}[schedule]
