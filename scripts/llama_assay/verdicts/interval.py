"""The median and its exact order-statistic (sign) interval, for fixed rounds and planned looks."""

import functools
import itertools
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

ERROR_RATE = 0.05
LOOKS = (8, 12, 16, 20, 24, 30)


@dataclass(frozen=True)
class Estimate:
    """A median of `rounds` values. With too few of them there are no bounds."""

    rounds: int
    median: float
    low: float | None = None
    high: float | None = None
    allowance: float = 0
    """The half-width that it would keep with any number of rounds."""

    @property
    def noise_floor(self) -> float | None:
        return None if self.low is None or self.high is None else (self.high - self.low) / 2


def joint_error(ranks: Sequence[tuple[int, int]]) -> float:
    """The chance that any of these (rounds, rank) intervals misses the true median.

    Each round falls below the median like a fair coin, and an interval misses when fewer than
    `rank` rounds lie on one side. Counting paths of coin tosses makes this exact.
    """
    paths, tossed = [1], 0
    for rounds, rank in ranks:
        for _ in range(rounds - tossed):
            paths = [a + b for a, b in zip([0, *paths], [*paths, 0], strict=True)]
        tossed = rounds
        paths = [n if rank <= below <= rounds - rank else 0 for below, n in enumerate(paths)]
    return 1 - sum(paths) / (1 << tossed)


@functools.cache
def fixed_rank(rounds: int, error_rate: float) -> int:
    """The narrowest interval's rank that keeps the error rate; 0 if even the widest does not."""
    rank = tail = 0
    while 2 * (tail := tail + math.comb(rounds, rank)) / (1 << rounds) <= error_rate:
        rank += 1
    return rank


@functools.cache
def planned_ranks(error_rate: float) -> dict[int, int]:
    """Ranks for all looks, from the loosest level, equal at each, that keeps the joint rate."""
    levels = {joint_error([(n, rank)]) for n in LOOKS for rank in range(1, n // 2)}
    for level in sorted((level for level in levels if level <= error_rate), reverse=True):
        ranks = {n: fixed_rank(n, level) for n in LOOKS}
        if joint_error(list(ranks.items())) <= error_rate:
            return ranks
    return dict.fromkeys(LOOKS, 0)


def rank_for(rounds: int, *, planned: bool, claims: int = 1) -> int:
    """`claims` intervals hold together at 95%, by Bonferroni's correction."""
    error_rate = ERROR_RATE / claims
    if planned and rounds >= LOOKS[0]:
        return planned_ranks(error_rate)[rounds]
    return fixed_rank(rounds, error_rate)


def fewest_rounds(claims: int, *, planned: bool) -> int:
    """With fewer, no interval holds for so many claims."""
    counts = LOOKS if planned else itertools.count(1)
    return next((n for n in counts if rank_for(n, planned=planned, claims=claims)), LOOKS[-1])


def estimate(values: Sequence[float], rank: int) -> Estimate:
    ordered = sorted(values)
    bounds = (ordered[rank - 1], ordered[-rank]) if rank else ()
    return Estimate(len(ordered), statistics.median(ordered), *bounds)


def estimate_ratio(arm: Sequence[float], baseline: Sequence[float], rank: int) -> Estimate | None:
    """From the ratio within each round. None if a value is not positive, and has no logarithm."""
    if min(*arm, *baseline) <= 0:
        return None
    ratios = [a / b for a, b in zip(arm, baseline, strict=True)]
    if not all(1e-100 < ratio < 1e100 for ratio in ratios):
        return None
    bounds = estimate(ratios, rank)
    middle = math.sqrt(statistics.median_low(ratios) * statistics.median_high(ratios))
    return Estimate(len(ratios), middle, bounds.low, bounds.high)
