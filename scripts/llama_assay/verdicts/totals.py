"""The ratio of two arms' total times, with a t interval over rounds.

A mean, since a median of the rounds would hide a cost that comes in fewer than half of them.
"""

import math
import statistics
from collections.abc import Sequence

from llama_assay.verdicts.interval import Estimate

FEWEST_ROUNDS = 6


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
    shares = [a / our_mean - b / their_mean for a, b in zip(ours, theirs, strict=True)]
    error = math.sqrt(math.fsum(share**2 for share in shares) / (count - 1) / count)
    level = 1 - error_rate / 2
    reach = math.exp(math.hypot(stdtrit(count - 1, level) * error, ndtri(level) * bias))
    return Estimate(count, ratio, ratio / reach, ratio * reach)
