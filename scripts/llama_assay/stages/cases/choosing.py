"""Which case comes next: small ones of every operation, and then variations of those that reach."""

import random
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from llama_assay.stages.cases.case import Case
from llama_assay.stages.cases.upstream import UpstreamCases

# In elements that a case touches.
SMALLEST, SMALL = 2**13, 2**16
# Its share of the batches, and how many small cases take as long as one of it.
_EFFORTS = {SMALLEST: (20, 1), SMALL: (22, 1), 2**19: (36, 2), 2**22: (22, 5)}
_VARIATIONS, _OF_THE_SAME_OPERATION = 0.75, 0.18
# Against 1, the weight of a parent whose way no other case has gone.
_RARE = 60
_SHARES_VARIED = (15, 40, 100)
_LASTING = ("type", "buffer", "to", "v_type", "x_type", "mask_type", "cache_type", "from", "way")


@dataclass(frozen=True)
class Request:
    """For a harness to draw a case from."""

    case: Case
    effort: int = SMALLEST
    varied: int = 100
    """The percentage of its parameters that are drawn anew."""
    keeps_types: bool = False


@dataclass(frozen=True)
class _Parent:
    """A case to vary."""

    case: Case
    effort: int
    first_to_move: tuple[int, ...]


def reaches(counters: Collection[int]) -> bool:
    """The negative ones are in the callers of the changed functions."""
    return max(counters, default=0) > 0


class Chooser:
    def __init__(
        self, shares: Mapping[str, int], upstream: UpstreamCases, ops: Sequence[str], seed: int
    ) -> None:
        def is_wanted(op: str) -> bool:
            return not ops or op in ops or op.split("+")[0] in ops

        self.chance, self._upstream = random.Random(seed), upstream
        self._shares = {op: share for op, share in shares.items() if is_wanted(op)}
        self._all = sorted({*self._shares, *filter(is_wanted, upstream.by_op)})
        self._reaching: defaultdict[str, list[_Parent]] = defaultdict(list)
        self._near: defaultdict[str, list[_Parent]] = defaultdict(list)
        self._moves: Counter[int] = Counter()
        self._kinds: set[object] = set()
        self.telling: list[Case] = []
        """Together they have moved every counter that any case has."""

    @property
    def has_reached(self) -> bool:
        return bool(self._reaching)

    def first(self, share: float) -> list[Request]:
        found = [
            Request(Case(op))
            for op, count in self._shares.items()
            for _ in range(max(round(share * count), 2))
        ]
        for op in self._all:
            some = self._upstream.smallest.get(op, [])
            found += map(Request, some[: 1 if op in self._shares else 4])
        self.chance.shuffle(found)
        return found

    def next(self, most: int) -> list[Request]:
        """Of one effort, and the fewer the greater that is."""
        parents = self._reaching or self._near
        least = min((each.effort for own in parents.values() for each in own), default=0)
        shares = [
            share * (1 if effort >= least else 0.1) for effort, (share, _) in _EFFORTS.items()
        ]
        (effort,) = self.chance.choices(list(_EFFORTS), shares)
        count = most // _EFFORTS[effort][1]
        return [self._one(effort, parents) for _ in range(max(count, 1) if self._all else 0)]

    def _one(self, effort: int, parents: Mapping[str, Sequence[_Parent]]) -> Request:
        chance, luck = self.chance, self.chance.random()
        if parents and luck < _VARIATIONS + _OF_THE_SAME_OPERATION:
            # An operation with more ways through the changed code gets more cases.
            ways = [
                len(own) ** 0.5 * (1 if op in self._shares else 0.3) for op, own in parents.items()
            ]
            (op,) = chance.choices(list(parents), ways)
            (parent,) = chance.choices(parents[op], [self._weight(e, effort) for e in parents[op]])
            if luck < _VARIATIONS and not parent.case.is_upstreams:
                return Request(parent.case, effort, chance.choice(_SHARES_VARIED), keeps_types=True)
            return self._fresh(op, effort)
        (op,) = chance.choices(self._all, [self._shares.get(op, 1) for op in self._all])
        return self._fresh(op, min(effort, SMALL) if self._reaching else effort)

    def _weight(self, parent: _Parent, effort: int) -> float:
        """Greater for one that has gone where few others have, if the effort allows its like."""
        rarity = max((1 / self._moves[each] for each in parent.first_to_move), default=0)
        return (1 + _RARE * rarity) * (1 if parent.effort <= effort else 0.05)

    def _fresh(self, op: str, effort: int) -> Request:
        stored = self._upstream.by_op.get(op)
        if stored and (op not in self._shares or self.chance.random() < 0.05):
            return Request(self.chance.choice(stored), effort)
        return Request(Case(op), effort)

    def is_new(self, counters: Collection[int]) -> bool:
        return any(each not in self._moves for each in counters)

    def note(self, request: Request, counters: Collection[int]) -> None:
        """A case that was compared, with the watched counters that it has moved."""
        case, new = request.case, tuple(each for each in counters if each not in self._moves)
        kind = (case.op, case.is_upstreams, *(case.parameters.get(name) for name in _LASTING))
        self._moves.update(counters)
        self.telling += [case] if reaches(new) else []
        if reaches(counters) and (reaches(new) or kind not in self._kinds):
            self._kinds.add(kind)
            own = tuple(each for each in new if each > 0)
            self._reaching[case.op].append(_Parent(case, request.effort, own))
        elif new:
            self._near[case.op].append(_Parent(case, request.effort, new))

    def retire(self, op: str) -> None:
        self._reaching.pop(op, None)
        self._near.pop(op, None)
        self._all = [each for each in self._all if each != op]

    def is_open(self, op: str) -> bool:
        return op in self._all
