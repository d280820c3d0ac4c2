"""Which settings to time next, and which are best so far.

A point is timed as often as it is likely to be the best (Thompson sampling). So clear losers are
dropped after a look at their neighbours, and the time goes to the close ones.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from llama_assay.search.tune.landscape import Array, Landscape, Point

_DRAWS, _PER_VALUE = 100, 4
_NEAR, _SURE = 1.01, 0.97


class Search:
    def __init__(self, allowed: NDArray[np.bool_], phases: Mapping[str, Sequence[int]]) -> None:
        """`phases` has the shape of each phase's grid. A request takes the sum of their times."""
        self.allowed = allowed
        self.landscapes = {phase: Landscape(shape) for phase, shape in phases.items()}
        self._chance = np.random.default_rng(0)

    def best(self) -> Point:
        return self._least(self._expected())

    def next_points(self, count: int) -> list[Point]:
        """The best so far, and its likeliest rivals. Empty once that is settled."""
        if self.allowed.sum() < 2:
            return []
        best, landscapes = self.best(), self.landscapes.items()
        drawn = self._times({phase: each.draw(_DRAWS, self._chance) for phase, each in landscapes})
        near = np.array([times[best] <= _NEAR * times.min() for times in drawn])
        untried = self._untried()[: count // 2]
        if near.mean() >= _SURE and not untried:
            return []
        return list(dict.fromkeys([best, *untried, *map(self._least, drawn)]))[:count]

    def _untried(self) -> list[Point]:
        """Untried points, until enough are known to tell how much the settings interact."""
        points = list(map(tuple, self._chance.permutation(np.argwhere(self.allowed)).tolist()))
        for each in self.landscapes.values():
            tried = each.tried
            if len(tried) < _PER_VALUE * sum(length for length in each.shape if length > 1):
                untried = {each.own(p): p for p in points if each.own(p) not in tried}
                if untried:
                    return list(untried.values())
        return []

    def plainest(self, defaults: Sequence[tuple[int | None, float]]) -> Point:
        """The best, without what gains too little. Each axis has its default and a least gain."""
        times, point = self._expected(), self.best()
        for axis, (default, least) in enumerate(defaults):
            if default is not None:
                plain = (*point[:axis], default, *point[axis + 1 :])
                point = plain if times[plain] <= (1 + least) * times[point] else point
        return point

    def plainer(self, point: Point, defaults: Sequence[tuple[int | None, float]]) -> list[Point]:
        """The point without each one of its settings."""
        others = (
            (*point[:axis], default, *point[axis + 1 :])
            for axis, (default, _) in enumerate(defaults)
            if default is not None and default != point[axis]
        )
        return [other for other in others if self.allowed[other]]

    def _expected(self) -> Array:
        return self._times({phase: each.mean for phase, each in self.landscapes.items()})

    def _times(self, logs: Mapping[str, Array]) -> Array:
        total = sum(
            min(each.fastest, 1e9) * np.exp(logs[phase] - each.mean.min())
            for phase, each in self.landscapes.items()
        )
        return np.where(self.allowed, total, np.inf)

    def _least(self, times: Array) -> Point:
        return tuple(map(int, np.unravel_index(times.argmin(), times.shape)))
