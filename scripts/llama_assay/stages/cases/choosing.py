"""Which case comes next: small ones of every operation, and then variations of those that reach."""

import random
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from llama_assay.stages.cases.case import Case
from llama_assay.stages.cases.upstream import UpstreamCases

# In elements that a case touches. Each size gets about as much of the time as the others.
SMALLEST, SMALL = 2**13, 2**16
_EFFORTS = {SMALLEST: 25, SMALL: 25, 2**19: 35, 2**22: 15}
_VARIATIONS, _OF_THE_SAME_OPERATION = 0.75, 0.18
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


class Chooser:
    def __init__(
        self, shares: Mapping[str, int], upstream: UpstreamCases, ops: Sequence[str], seed: int
    ) -> None:
        def is_wanted(op: str) -> bool:
            return not ops or op in ops or op.split("+")[0] in ops

        self.chance, self._upstream = random.Random(seed), upstream
        self._shares = {op: share for op, share in shares.items() if is_wanted(op)}
        self._all = sorted({*self._shares, *filter(is_wanted, upstream.by_op)})
        self._reaching: defaultdict[str, list[Case]] = defaultdict(list)
        self._seen: set[object] = set()
        self.telling: list[Case] = []
        """Together they have moved every counter that any case has."""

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
        (effort,) = self.chance.choices(list(_EFFORTS), list(_EFFORTS.values()))
        count = most if effort <= SMALL else most * 2 * SMALL // effort
        return [self._one(effort) for _ in range(max(count, 1) if self._all else 0)]

    def _one(self, effort: int) -> Request:
        chance, luck = self.chance, self.chance.random()
        if self._reaching and luck < _VARIATIONS + _OF_THE_SAME_OPERATION:
            (op,) = chance.choices(
                list(self._reaching), [self._weight(op) for op in self._reaching]
            )
            parent = chance.choice(self._reaching[op])
            if luck < _VARIATIONS and not parent.is_upstreams:
                return Request(parent, effort, chance.choice(_SHARES_VARIED), keeps_types=True)
            return self._fresh(op, min(effort, SMALL) if luck > _VARIATIONS else effort)
        (op,) = chance.choices(self._all, [self._shares.get(op, 1) for op in self._all])
        return self._fresh(op, min(effort, SMALL) if self._reaching else effort)

    def _weight(self, op: str) -> float:
        """An operation with more ways through the changed code gets more cases."""
        return float(len(self._reaching[op]) ** 0.5) * (1 if op in self._shares else 0.3)

    def _fresh(self, op: str, effort: int) -> Request:
        stored = self._upstream.by_op.get(op)
        if stored and (op not in self._shares or self.chance.random() < 0.05):
            return Request(self.chance.choice(stored), effort)
        return Request(Case(op), effort)

    def note(self, case: Case, counters: Collection[int]) -> None:
        """A case that was compared, with the watched counters that it has moved."""
        kind = (case.op, case.is_upstreams, *(case.parameters.get(name) for name in _LASTING))
        if counters and not self._seen.issuperset(counters):
            self.telling.append(case)
        elif not counters or kind in self._seen:
            return
        self._seen.update(counters, [kind])
        self._reaching[case.op].append(case)

    def retire(self, op: str) -> None:
        self._reaching.pop(op, None)
        self._all = [each for each in self._all if each != op]

    def is_open(self, op: str) -> bool:
        return op in self._all
