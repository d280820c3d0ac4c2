"""From the arms' steps in one round to the time that each would take on a quiet machine.

A segment is the same piece of work in every arm. One is left out, for all arms, only where the
kernel says that something else took an arm's CPU. How long it took is never a reason, so an arm's
own stalls and sleeps count in full.
"""

from collections import defaultdict
from collections.abc import Sequence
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
    quiet = [each for each in segments if not any(is_disturbed(s) for arm in each for s in arm)]
    if len(arms) == 1 or len(quiet) < _FEWEST_QUIET * len(segments):
        return [_summed([step for each in arm for step in each], None) for arm in arms], 1.0
    # A long step is the likeliest to be disturbed, so a stall that is surely its own has to stay.
    kept = quiet + [each for each in segments if each not in quiet and _holds_a_stall(each)]
    scale = sum(map(_weight, segments)) / sum(map(_weight, kept))
    steps = ([step for each in kept for step in each[arm]] for arm in range(len(arms)))
    return [_summed(own, scale) for own in steps], len(kept) / len(segments)


def _holds_a_stall(segment: Sequence[Segment]) -> bool:
    least = max(sum(step.seconds - step.all_lost for step in arm) for arm in segment)
    return least > _OWN_STALL * min(sum(step.seconds for step in arm) for arm in segment)


def _weight(segment: Sequence[Segment]) -> float:
    """The same for all arms, so that filling in what was left out changes no ratio."""
    return min(sum(_own_seconds(step) for step in arm) for arm in segment)


def _own_seconds(step: Step) -> float:
    return max(step.seconds - step.lost * is_disturbed(step), step.seconds / 100)


def _summed(steps: Sequence[Step], scale: float | None) -> dict[str, float]:
    """Without a scale, as they were timed."""
    total: defaultdict[str, float] = defaultdict(float)
    for step in steps:
        share = scale * _own_seconds(step) / step.seconds if scale else 1
        for kind, seconds in step.by_kind.items():
            total[kind] += seconds * share
    return total
