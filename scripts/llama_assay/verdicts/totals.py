"""The ratio of two arms' total times, with Fieller's interval over rounds.

A mean, since a median of the rounds would hide a cost that comes in fewer than half of them.
An interval from the ratio's own standard error would be narrow where a few stalled rounds make
up most of both totals. Fieller's holds each ratio that a paired t test cannot rule out.
"""

import math
import statistics
from collections.abc import Sequence

from llama_assay.verdicts.interval import Estimate

FEWEST_ROUNDS = 6
# A side that has no bound ends this many times beyond both the ratio and 1.
_OPEN_END = 100


def ratio_of_totals(
    ours: Sequence[float], theirs: Sequence[float], error_rate: float, bias: float = 0
) -> Estimate | None:
    """`bias` is the standard deviation of a relative error that is the same in every round."""
    from scipy.special import ndtri, stdtrit

    if min(*ours, *theirs) <= 0:
        return None
    count, our_mean, their_mean = len(ours), statistics.fmean(ours), statistics.fmean(theirs)
    ratio = our_mean / their_mean
    if count < FEWEST_ROUNDS:
        return Estimate(count, ratio)
    level = 1 - error_rate / 2
    critical, allowance = float(stdtrit(count - 1, level)), float(ndtri(level)) * bias
    a, b = [each / our_mean - 1 for each in ours], [each / their_mean - 1 for each in theirs]
    down, up = (
        math.exp(math.hypot(_reach(*sides, critical), allowance)) for sides in ((b, a), (a, b))
    )
    low = max(ratio / down, min(ratio, 1) / _OPEN_END)
    high = min(ratio * up, max(ratio, 1) * _OPEN_END)
    return Estimate(count, ratio, low, high, ratio * allowance)


def _reach(above: Sequence[float], below: Sequence[float], critical: float) -> float:
    """The logarithm of the most that the ratio can be larger. Values are deviations from 1."""

    def scaled(first: Sequence[float], second: Sequence[float]) -> float:
        products = math.fsum(x * y for x, y in zip(first, second, strict=True))
        return critical**2 * products / (len(first) - 1) / len(first)

    if (room := 1 - scaled(below, below)) <= 0:
        return math.inf
    apart = [x - y for x, y in zip(above, below, strict=True)]
    lean = scaled(apart, below)
    return math.log1p((math.sqrt(lean**2 + room * scaled(apart, apart)) - lean) / room)
