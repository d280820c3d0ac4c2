"""From an experiment's rounds to intervals that allow for how it stopped, and when it may stop."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass

from llama_assay.records import Record
from llama_assay.verdicts import gate, verdict
from llama_assay.verdicts.interval import ERROR_RATE, Estimate
from llama_assay.verdicts.totals import mean, ratio_of_totals

MOST_ROUNDS = 30
"""Without a budget."""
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
"""An arm's value in each round that counts, by run, slot and arm; None unless all have one."""
Bias = Callable[[Question, Sequence[float], Sequence[float]], float]
"""The error of a ratio that no number of rounds removes, given the two sides' totals by round."""


@dataclass(frozen=True)
class Samples:
    values: Values
    error_rate: Callable[[int], float]
    """That a run's intervals may spend, by how it stopped."""
    rates: Collection[str]
    """The slots of which more is better. Their inverses, the times, are what is added up."""
    bias: Bias = lambda question, ours, theirs: 0
    cells_elsewhere: int = 0

    def answer(self, question: Question) -> Estimate | None:
        run, slot = question.run, question.slot
        if not (ours := self.values(run, slot, question.arm)):
            return None
        error_rate = self.error_rate(run) / question.claims
        if question.baseline is None:
            return mean(ours, error_rate, of_rates=slot in self.rates)
        theirs = self.values(run, slot, question.baseline)
        if not theirs or min(*ours, *theirs) <= 0:
            return None
        if slot in self.rates:
            ours, theirs = [1 / value for value in theirs], [1 / value for value in ours]
        return ratio_of_totals(ours, theirs, error_rate, self.bias(question, ours, theirs))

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
            # A ratio that misses an uplift decides only at the end: early on it may be noise.
            elif gate.interval_outcome(question.limit, found) == "undetermined":
                return False
        count = self.count_cells(cells) + self.cells_elsewhere
        return all(
            verdict.differs(self.jointly(cell, count))
            for cell in cells
            if cell.run == run and verdict.beyond(self.answer(cell), margin)
        )
