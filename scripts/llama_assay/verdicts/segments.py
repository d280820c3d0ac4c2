"""From the arms' steps in one round to the time that each would take on a quiet machine.

A segment is the same piece of work in every arm. One is left out, for all arms, only where the
kernel says that something else took an arm's CPU. How long it took is never a reason, so an arm's
own stalls and sleeps count in full.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

_DISTURBED = 0.05
_FEWEST_QUIET = 1 / 5
_OWN_STALL = 2


@dataclass(frozen=True)
class Step:
    by_kind: dict[str, float]
    lost: float
    """The most seconds that others took from one of its threads."""
    all_lost: float
    """And from all of them."""

    @property
    def seconds(self) -> float:
        return sum(self.by_kind.values())


Segment = Sequence[Step]


def is_disturbed(step: Step) -> bool:
    return step.lost > _DISTURBED * step.seconds


def quiet_times(arms: Sequence[Sequence[Segment]]) -> tuple[list[dict[str, float]], float]:
    """Each arm's seconds by kind of operation, and the share of the segments that they rest on."""
    segments = list(zip(*arms, strict=True))
    if len(arms) == 1 or sum(map(_is_quiet, segments)) < _FEWEST_QUIET * len(segments):
        return [_summed((step, 1) for each in arm for step in each) for arm in arms], 1.0
    # A long step is the likeliest to be disturbed, so a stall that is surely its own always stays.
    stalls = [each for each in segments if _holds_a_stall(each)]
    usual = [each for each in segments if not _holds_a_stall(each)]
    quiet = list(filter(_is_quiet, usual)) or usual
    scale = sum(map(_weight, usual)) / sum(map(_weight, quiet)) if usual else 1
    kept = [*((each, 1.0) for each in stalls), *((each, scale) for each in quiet)]
    return [
        _summed((s, times * _own_seconds(s) / s.seconds) for each, times in kept for s in each[arm])
        for arm in range(len(arms))
    ], len(kept) / len(segments)


def _is_quiet(segment: Sequence[Segment]) -> bool:
    return not any(is_disturbed(step) for arm in segment for step in arm)


def _holds_a_stall(segment: Sequence[Segment]) -> bool:
    least = max(sum(step.seconds - step.all_lost for step in arm) for arm in segment)
    return least > _OWN_STALL * min(sum(step.seconds for step in arm) for arm in segment)


def _weight(segment: Sequence[Segment]) -> float:
    """The same for all arms, so that filling in what was left out changes no ratio."""
    return min(sum(_own_seconds(step) for step in arm) for arm in segment)


def _own_seconds(step: Step) -> float:
    return max(step.seconds - step.lost * is_disturbed(step), step.seconds / 100)


def _summed(weighted: Iterable[tuple[Step, float]]) -> dict[str, float]:
    total: defaultdict[str, float] = defaultdict(float)
    for step, weight in weighted:
        for kind, seconds in step.by_kind.items():
            total[kind] += seconds * weight
    return total
