"""The first commit with a fault, such as a crash, that may show in only some runs."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from llama_assay.search.bisect.strategy import Broken, middle

# The chance of missing a fault at a commit on the way, and at the culprit's parent.
_ON_THE_WAY, _AT_THE_END, _MOST_TRIES = 0.1, 0.002, 100
_TO_KNOW_ITS_RATE = 6

Fails = Callable[[int, int, int], bool]
"""Whether a commit fails against an earlier one, in the try of that number. It may raise Broken."""


class FailsAnyway(Exception):
    """The good commit has the fault too."""


@dataclass(frozen=True)
class Fault:
    older: int
    newer: int
    shown_in: int | None
    """The try in which the newer failed against the older. None if it is not proven."""
    failed: int
    runs: int
    """With `failed`, of the commits that have the fault."""


class FaultSearch:
    def __init__(self, fails: Fails, skipped: dict[int, str]) -> None:
        self._fails, self._skipped = fails, skipped
        self._runs, self._failed = Counter[int](), Counter[int]()

    def search(self, last: int, tries: int) -> Fault | None:
        """None if the last commit passes so many tries."""
        if not self._shows(last, tries):
            return None
        if self._shows(0, self._tries(_ON_THE_WAY)):
            raise FailsAnyway
        while True:
            newer, tries = min(+self._failed), self._tries(_ON_THE_WAY)
            older = max(n for n in range(newer) if not n or self._runs[n] >= tries)
            if (place := middle(older, newer, self._skipped, ())) is not None:
                try:
                    self._shows(place, tries)
                except Broken as broken:
                    self._skipped[place] = str(broken)
            elif self._failed.total() < _TO_KNOW_ITS_RATE and self._runs[newer] < _MOST_TRIES:
                self._try(newer)
            elif not self._shows(older, tries := self._tries(_AT_THE_END)):
                break
            elif not older:
                raise FailsAnyway
        if self._shows(0, min(2 * tries, _MOST_TRIES)):
            raise FailsAnyway
        fresh = range(_MOST_TRIES, _MOST_TRIES + tries)
        shown_in = next((number for number in fresh if self._fails(older, newer, number)), None)
        is_proven = tries < _MOST_TRIES
        return Fault(older, newer, shown_in if is_proven else None, *self._counts())

    def _shows(self, place: int, tries: int) -> bool:
        while not self._failed[place] and self._runs[place] < tries:
            self._try(place)
        return bool(self._failed[place])

    def _try(self, place: int) -> None:
        self._failed[place] += self._fails(0, place, self._runs[place])
        self._runs[place] += 1

    def _counts(self) -> tuple[int, int]:
        first = min(+self._failed)
        return self._failed.total(), sum(runs for n, runs in self._runs.items() if n >= first)

    def _tries(self, missing: float) -> int:
        """A fault that has always shown needs one on the way. The end allows for a lucky streak."""
        failed, runs = self._counts()
        tries, chance = 0, 1.0
        while chance > missing and tries < _MOST_TRIES:
            by_luck = (runs - failed + 1 + tries) / (runs + 2 + tries)
            tries, chance = (
                tries + 1,
                chance * (by_luck if missing == _AT_THE_END else 1 - failed / runs),
            )
        return tries
