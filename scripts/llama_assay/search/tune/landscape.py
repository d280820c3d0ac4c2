"""The logarithm of one phase's time at every point of a grid, from a few noisy sets.

It is a Gaussian process in which points are alike by the settings that they share, so settings
may interact in any way. Each set has a level of its own, since the machine drifts between sets.
"""

import functools
import itertools
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve

Point = tuple[int, ...]
Array = NDArray[np.float64]

# The prior's spread, and how alike two points are that differ in one setting.
_SPREADS, _LIKENESSES = (0.01, 0.03, 0.08, 0.2, 0.5), (0.5, 0.75, 0.9, 0.97)
# Losses beyond this are squeezed: one hopeless setting must not make the whole look rough.
_HOPELESS = 0.4
_LEAST_NOISE, _USUAL_NOISE, _BORROWED_ROUNDS = 0.003, 0.03, 6


class Landscape:
    def __init__(self, shape: Sequence[int]) -> None:
        """An axis of length 1 is a setting that makes no difference to this phase."""
        self.shape = tuple(shape)
        self.fastest = np.inf
        """The least time that a set has shown, in seconds."""
        self._points: list[Point] = []
        self._values: list[float] = []
        self._sets: list[tuple[int, int, float, int]] = []
        """Each with its points, its rounds, and its squared residuals and their freedom."""
        self._fit()

    def own(self, point: Point) -> Point:
        return tuple(place * (length > 1) for place, length in zip(point, self.shape, strict=True))

    def add(self, points: Sequence[Point], seconds: Sequence[Sequence[float]]) -> None:
        """`seconds` has each point's time in each round."""
        logs = np.log(np.array(seconds))
        means = logs.mean(axis=1)
        residuals = logs - means[:, None] - logs.mean(axis=0) + logs.mean()
        count, rounds = logs.shape
        self._sets.append((count, rounds, (residuals**2).sum(), (count - 1) * (rounds - 1)))
        self._points += points
        self._values += list(_HOPELESS * np.arcsinh((means - means.min()) / _HOPELESS))
        self.fastest = min(self.fastest, float(np.exp(means.min())))
        self._fit()

    @property
    def tried(self) -> set[Point]:
        return set(self._points)

    def draw(self, count: int, chance: np.random.Generator) -> Array:
        """Whole landscapes that fit what has been seen."""
        prior = self._spread * self._along_axes(chance.normal(size=(count, *self.shape)), root=True)
        if not self._points:
            return prior
        noise = chance.multivariate_normal(
            np.zeros(len(self._points)), self._noise, count, method="cholesky"
        )
        return prior + self._explained(self._values - prior[:, *self._places] - noise)

    def _fit(self) -> None:
        self._spread, self._likeness = _SPREADS[-2], _LIKENESSES[1]
        self.mean: Array = np.zeros(self.shape)
        if not self._points:
            return
        counts, rounds, squares, freedom = map(np.array, zip(*self._sets, strict=True))
        pooled = (squares.sum() + _USUAL_NOISE**2) / (freedom.sum() + 1)
        own = (squares + _BORROWED_ROUNDS * pooled) / (freedom + _BORROWED_ROUNDS)
        of_set = np.repeat(np.arange(len(counts)), counts)
        self._noise = np.diag((own / rounds + _LEAST_NOISE**2)[of_set]) + (
            of_set[:, None] == of_set
        )
        points, values = np.array(self._points), np.array(self._values)
        self._places, apart = tuple(points.T), (points[:, None] != points).sum(axis=2)
        fits = []
        for spread, likeness in itertools.product(_SPREADS, _LIKENESSES):
            factor = cho_factor(spread**2 * likeness**apart + self._noise)
            misfit = values @ cho_solve(factor, values) + 2 * np.log(np.diag(factor[0])).sum()
            fits.append((misfit, spread, likeness, factor))
        _, self._spread, self._likeness, self._factor = min(fits, key=lambda fit: fit[0])
        self.mean = self._explained(values[None])[0]

    def _explained(self, values: Array) -> Array:
        weights = np.zeros((*self.shape, len(values)))
        np.add.at(weights, self._places, cho_solve(self._factor, values.T))
        return self._spread**2 * self._along_axes(np.moveaxis(weights, -1, 0), root=False)

    def _along_axes(self, grids: Array, *, root: bool) -> Array:
        """The product with the prior's correlations, which factor into one matrix for each axis."""
        for axis, length in enumerate(self.shape, 1):
            matrix = _correlations(length, self._likeness, root=root)
            grids = np.moveaxis(np.tensordot(matrix, grids, (1, axis)), 0, axis)
        return grids


@functools.cache
def _correlations(length: int, likeness: float, *, root: bool) -> Array:
    matrix = likeness + (1 - likeness) * np.eye(length)
    return np.linalg.cholesky(matrix).astype(np.float64) if root else matrix
