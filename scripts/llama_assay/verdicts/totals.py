"""The ratio of two arms' total times, with Fieller's interval over rounds.

A mean, since a median of the rounds would hide a cost that comes in fewer than half of them.
An interval from the ratio's own standard error would be narrow where a few stalled rounds make
up most of both totals. Fieller's holds each ratio that a paired t test cannot rule out.
"""

import math
import statistics
from collections import defaultdict
from collections.abc import Sequence

from llama_assay.verdicts.interval import Estimate

FEWEST_ROUNDS = 6
# An interval that contains 1, and whose ends are further apart than this, says nothing.
_WIDEST = 10
_LAYOUT_SHOWS = 0.1


def ratio_of_totals(
    ours: Sequence[float], theirs: Sequence[float], error_rate: float, bias: float = 0
) -> Estimate | None:
    """`bias` is the standard deviation of a relative error that is the same in every round."""
    from scipy.special import ndtri, stdtrit

    if not all(1e-100 < value < 1e100 for value in (*ours, *theirs)):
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
    low, high = ratio / down, ratio * up
    if math.isinf(down * up) or (low < 1 < high and down * up > _WIDEST):
        return Estimate(count, ratio, stalled=True)
    return Estimate(count, ratio, low, high, ratio * allowance)


def mean(values: Sequence[float], error_rate: float, *, of_rates: bool) -> Estimate:
    """With Student's interval. That of rates is the whole work over the whole time."""
    from scipy.special import stdtrit

    inverse = of_rates and min(values) > 0
    amounts = [1 / value for value in values] if inverse else values
    count, middle = len(amounts), statistics.mean(amounts)
    value = statistics.harmonic_mean(values) if inverse else middle
    if count < FEWEST_ROUNDS:
        return Estimate(count, value)
    critical = float(stdtrit(count - 1, 1 - error_rate / 2))
    reach = critical * statistics.stdev(amounts) / math.sqrt(count)
    if not (inverse and reach):
        return Estimate(count, value, value - reach, value + reach)
    if reach >= middle:
        return Estimate(count, value, stalled=True)
    return Estimate(count, value, 1 / (middle + reach), 1 / (middle - reach))


def error_of_layouts(
    ours: Sequence[float], theirs: Sequence[float], layouts: Sequence[int]
) -> float:
    """The standard deviation of the error that is left after a few layouts of the code were tried.

    It is measured by how much more the ratio differs between the layouts than within each.
    """
    from scipy.special import fdtrc

    our_mean, their_mean = statistics.fmean(ours), statistics.fmean(theirs)
    groups: defaultdict[int, list[float]] = defaultdict(list)
    for own, other, layout in zip(ours, theirs, layouts, strict=True):
        groups[layout].append(own / our_mean - other / their_mean)
    count, kinds = len(ours), len(groups)
    if not 1 < kinds < count:
        return 0
    means = {layout: statistics.fmean(group) for layout, group in groups.items()}
    between = sum(len(groups[layout]) * each**2 for layout, each in means.items()) / (kinds - 1)
    scatter = sum((value - means[n]) ** 2 for n, group in groups.items() for value in group)
    within = scatter / (count - kinds)
    if within and fdtrc(kinds - 1, count - kinds, between / within) > _LAYOUT_SHOWS:
        return 0
    return math.sqrt(max(between - within, 0) / count)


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
