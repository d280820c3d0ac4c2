"""From the arms' steps in one round to the time that each would take on a quiet machine.

A segment is the same piece of work in every arm. One is left out, for all arms, where the kernel
says that something else took an arm's CPU, or where it opens a turn with cold caches. How long it
took is never a reason, so an arm's own stalls and sleeps count in full.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

_DISTURBED = 0.05
_FEWEST_QUIET = 1 / 5
_OWN_STALL = 2
_MOST_LOST = 0.1


@dataclass(frozen=True)
class Step:
    by_kind: dict[str, float]
    lost: float
    """The most seconds that others took from one of its threads."""
    all_lost: float
    """And from all of them."""

    @cached_property
    def seconds(self) -> float:
        return sum(self.by_kind.values())


Segment = Sequence[Step]


def is_disturbed(step: Step) -> bool:
    return step.lost > _DISTURBED * step.seconds


def quiet_times(
    arms: Sequence[Sequence[Segment]], cold: Collection[int] = ()
) -> tuple[list[dict[str, float]], bool]:
    """Each arm's seconds by kind of operation, and whether too few segments were quiet for that.

    Then the round is spoilt, and nothing is left out.
    """
    segments = dict(enumerate(zip(*arms, strict=True)))
    warm = segments.keys() - set(cold)
    quiet = {n for n in warm if _is_quiet(segments[n])}
    if len(quiet) < _FEWEST_QUIET * len(warm):
        return [_summed((step, 1) for each in arm for step in each) for arm in arms], True
    # A long step is the likeliest to be disturbed, so a stall that is surely its own always stays.
    alone = {n for n, each in segments.items() if _holds_a_stall(each)}
    # The first is never called cold, and so must not stand for others.
    alone |= {0} & quiet if cold and quiet - alone - {0} else set()
    usual = segments.keys() - alone
    standing_in = quiet - alone or usual
    whole, part = (sum(_weight(segments[n]) for n in each) for each in (usual, standing_in))
    kept = dict.fromkeys(alone, 1.0) | dict.fromkeys(standing_in, whole / (part or 1))
    return [
        _summed(
            (step, times * _own_seconds(step) / step.seconds)
            for n, times in sorted(kept.items())
            for step in segments[n][arm]
        )
        for arm in range(len(arms))
    ], False


def whole_times(arms: Sequence[Sequence[Segment]]) -> tuple[list[dict[str, float]], bool]:
    """The same for segments that cannot stand for one another, such as a stand-in's few layers.

    None is left out. Each loses the time that others took from it.
    """
    steps = [[step for segment in arm for step in segment] for arm in arms]
    totals = [_summed((step, _own_seconds(step) / step.seconds) for step in own) for own in steps]
    return totals, any(sum(s.lost - _MOST_LOST * s.seconds for s in own) > 0 for own in steps)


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
