"""The times of an arm's operations as they are stored, and the intervals that they give. Pure."""

import statistics

from llama_assay.records import Packed, Record
from llama_assay.stages.layout import PADDINGS
from llama_assay.stages.measure.samples import OF_A_FIXED_LAYOUT
from llama_assay.stages.timing.shapes import Shape
from llama_assay.system.facts import HostRecord
from llama_assay.verdicts.interval import ERROR_RATE, Estimate
from llama_assay.verdicts.stopping import AT_THE_END, EARLY_STOPS
from llama_assay.verdicts.totals import error_of_layouts, ratio_of_totals

TIMES = "times.json.gz"
_DISTURBED, _FEWEST_QUIET = 0.05, 0.2

_Both = tuple[float, float]
"""Of the baseline and of the arm."""


class Turn(Record):
    """One of each side, right after one another."""

    seconds: _Both
    """Of one call."""
    lost: _Both
    """The share of the turn for which a thread has waited for a CPU."""


class Timed(Record):
    shape: Shape
    rounds: tuple[tuple[Turn, ...], ...] = ()
    """Each of two fresh processes, with the next layout."""
    read_bytes: float = 0
    """From memory, in one call."""
    other_bytes: float = 0
    problem: str = ""
    """Why it has no rounds."""
    differs: str = ""
    """How the arm's result is far from the baseline's, if it is."""
    stopped_early: bool = False
    is_too_slow: bool = False
    """Then it has one round, in which the results were compared."""

    @property
    def is_disturbed(self) -> bool:
        turns = [turn for each in self.rounds for turn in each]
        return sum(map(_is_quiet, turns)) < _FEWEST_QUIET * len(turns)

    def seconds(self, side: int) -> list[float]:
        """Of one call, by round. No turn is left out for being slow."""
        counted = (list(filter(_is_quiet, turns)) or turns for turns in self.rounds)
        return [statistics.fmean(turn.seconds[side] for turn in turns) for turns in counted]


def _is_quiet(turn: Turn) -> bool:
    return max(turn.lost) <= _DISTURBED


class Limits(Record):
    """In bytes or operations a second; 0 where it is not known."""

    memory: float
    floats: float
    integers: float


class TimingEvidence(Packed):
    timed: tuple[Timed, ...] = ()
    limits: dict[int, Limits] = {}  # noqa: RUF012
    """By the number of threads."""
    host: HostRecord | None = None
    layout: str = "same"
    """`varied`, `fixed`, or `same` where both sides have one build."""
    has_fixed_rounds: bool = False
    on_a_gpu: bool = False
    without_shapes: tuple[str, ...] = ()
    """The changed operations for which we know no model's sizes."""
    other_ops: tuple[str, ...] = ()
    other_types: tuple[str, ...] = ()
    """Those that enter the change, and were not timed."""
    problem: str = ""
    """Why nothing was timed."""

    def ratio(self, timed: Timed, claims: int = 1) -> Estimate | None:
        """The arm's time over the baseline's. So many such intervals hold together."""
        theirs, ours = timed.seconds(0), timed.seconds(1)
        if not ours:
            return None
        bias = OF_A_FIXED_LAYOUT[False] if self.layout == "fixed" else 0
        if self.layout == "varied":
            bias = error_of_layouts(ours, theirs, [n % len(PADDINGS) for n in range(len(ours))])
        rate = EARLY_STOPS[len(ours)] if timed.stopped_early else AT_THE_END
        rate = ERROR_RATE if self.has_fixed_rounds else rate
        return ratio_of_totals(ours, theirs, rate / claims, bias)
