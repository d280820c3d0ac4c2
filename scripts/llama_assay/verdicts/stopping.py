"""From an experiment's rounds to intervals that allow for how it stopped, and when it may stop."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass

from pydantic import Field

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


class Quantity(Record):
    """One interval that an experiment is after: an arm's ratio to another, or its own level."""

    run: int
    value_name: str = Field(alias="slot")
    arm: int
    baseline: int | None = None
    claims: int = 1
    limit: gate.Limit | None = None
    """Without a limit, it is asked for its verdict."""


Values = Callable[[int, str, int], Sequence[float] | None]
"""An arm's value in each round that counts, by run, name and arm; None unless all have one."""
Bias = Callable[[Quantity, Sequence[float], Sequence[float]], float]
"""The error of a ratio that no number of rounds removes, given the two sides' totals by round."""


@dataclass(frozen=True)
class Samples:
    values: Values
    error_rate: Callable[[int], float]
    """That a run's intervals may spend, by how it stopped."""
    rates: Collection[str]
    """The names of the values of which more is better. Their inverses are added up."""
    bias: Bias = lambda quantity, ours, theirs: 0
    cells_elsewhere: int = 0

    def estimate(self, quantity: Quantity) -> Estimate | None:
        run, value_name = quantity.run, quantity.value_name
        if not (ours := self.values(run, value_name, quantity.arm)):
            return None
        error_rate = self.error_rate(run) / quantity.claims
        if quantity.baseline is None:
            return mean(ours, error_rate, of_rates=value_name in self.rates)
        theirs = self.values(run, value_name, quantity.baseline)
        if not theirs or min(*ours, *theirs) <= 0:
            return None
        if value_name in self.rates:
            ours, theirs = [1 / value for value in theirs], [1 / value for value in ours]
        return ratio_of_totals(ours, theirs, error_rate, self.bias(quantity, ours, theirs))

    def count_cells(self, cells: Iterable[Quantity]) -> int:
        """Those that have a ratio, and so could show a difference by chance."""

        def positive(cell: Quantity, arm: int | None) -> bool:
            return arm is None or min(self.values(cell.run, cell.value_name, arm) or [0]) > 0

        return sum(positive(cell, cell.arm) and positive(cell, cell.baseline) for cell in cells)

    def jointly(self, cell: Quantity, count: int) -> Estimate | None:
        """A cell's interval, widened so that those of all `count` cells hold together."""
        return self.estimate(cell.model_copy(update={"claims": max(cell.claims, count)}))

    def is_settled(
        self,
        run: int,
        quantities: Iterable[Quantity],
        margin: float,
        cells: Sequence[Quantity] = (),
    ) -> bool:
        """`cells` are all that the experiment shows a verdict for, minor metrics too."""
        for quantity in (quantity for quantity in quantities if quantity.run == run):
            found = self.estimate(quantity)
            if quantity.limit is None:
                if not verdict.settled(found, margin):
                    return False
            # A ratio that misses an uplift decides only at the end: early on it may be noise.
            elif gate.interval_outcome(quantity.limit, found) == "undetermined":
                return False
        count = self.count_cells(cells) + self.cells_elsewhere
        return all(
            verdict.differs(self.jointly(cell, count))
            for cell in cells
            if cell.run == run
            and verdict.verdict(self.estimate(cell), margin, "higher") in ("better", "worse")
        )
