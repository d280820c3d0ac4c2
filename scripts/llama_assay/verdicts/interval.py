"""An estimate, and the median with its exact order-statistic (sign) interval."""

import functools
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

ERROR_RATE = 0.05


@dataclass(frozen=True)
class Estimate:
    """From `rounds` values. With too few of them there are no bounds."""

    rounds: int
    value: float
    low: float | None = None
    high: float | None = None
    allowance: float = 0
    """The half-width that it would keep with any number of rounds."""
    stalled: bool = False
    """It has no bounds because a few slow rounds make up most of the time."""

    @property
    def noise_floor(self) -> float | None:
        return None if self.low is None or self.high is None else (self.high - self.low) / 2


@functools.cache
def fixed_rank(rounds: int, error_rate: float) -> int:
    """The narrowest interval's rank that keeps the error rate; 0 if even the widest does not."""
    rank = tail = 0
    while 2 * (tail := tail + math.comb(rounds, rank)) / (1 << rounds) <= error_rate:
        rank += 1
    return rank


def median(values: Sequence[float], rank: int) -> Estimate:
    """It describes one arm's rounds. It hides stalls, so no ratio or limit rests on it."""
    ordered = sorted(values)
    bounds = (ordered[rank - 1], ordered[-rank]) if rank else ()
    return Estimate(len(ordered), statistics.median(ordered), *bounds)
