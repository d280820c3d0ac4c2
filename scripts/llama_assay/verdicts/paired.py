"""The mean of paired differences, for losses on the same chunks of text."""

import math
import statistics
from collections.abc import Sequence

from llama_assay.verdicts.interval import ERROR_RATE

FEWEST_PAIRS = 4


def mean_difference(ours: Sequence[float], theirs: Sequence[float]) -> tuple[float, float | None]:
    """The mean, and the half-width of its 95% t interval if there are pairs enough.

    The unit is the chunk: tokens within one are not independent.
    """
    from scipy.special import stdtrit

    differences = [a - b for a, b in zip(ours, theirs, strict=True)]
    mean = sum(differences) / (count := len(differences))
    if count < FEWEST_PAIRS or not math.isfinite(mean):
        return mean, None
    error = statistics.stdev(differences) / math.sqrt(count)
    return mean, float(stdtrit(count - 1, 1 - ERROR_RATE / 2)) * error
