"""Which commits to try, and what to conclude. Commits go by their places in the history."""

import itertools
import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Protocol

Status = Literal["confirmed", "unconfirmed", "range", "drift", "unresolved", "undone", "no change"]


@dataclass(frozen=True, order=True)
class Loss:
    """How many times worse a later commit is than an earlier one, with its interval."""

    value: float = 1
    low: float = 0
    high: float = math.inf

    def inverted(self) -> "Loss":
        return Loss(1 / self.value, 1 / self.high, 1 / self.low if self.low else math.inf)


@dataclass(frozen=True)
class Trial:
    places: tuple[int, ...]
    effort: int
    fresh: bool = False
    """Whether its rounds are for confirming, and so have had no part in the search."""


@dataclass(frozen=True)
class Finding:
    older: int
    newer: int
    status: Status
    loss: Loss = Loss(1, 1, 1)
    trial: Trial | None = None
    """None where the programs are identical, or one of them broke."""
    undone_by: int | None = None


class Broken(Exception):
    def __init__(self, place: int, reason: str, *, crashed: bool = False) -> None:
        super().__init__(reason)
        self.place, self.crashed = place, crashed


class Trials(Protocol):
    """Both methods raise Broken for a commit that does not build or run."""

    def identical(self, older: int, newer: int) -> bool: ...

    def losses(self, trial: Trial) -> Sequence[Loss] | None:
        """Of each commit against the one before it. None once the effort is too much."""

    def reverts(self, later: int, earlier: int) -> bool:
        """Whether the later commit says that it does."""


def middle(older: int, newer: int, skipped: Collection[int], built: Collection[int]) -> int | None:
    """Broken commits come in runs, so the next try keeps away from them."""
    walls = [older, *sorted(place for place in skipped if older < place < newer), newer]
    start, end = max(itertools.pairwise(walls), key=lambda gap: gap[1] - gap[0])
    if end - start < 2:
        return None
    near = [place for place in built if abs(2 * place - start - end) <= (end - start) / 2]
    return min(near or [(start + end) // 2], key=lambda p: (abs(2 * p - start - end), p))


class Bisection:
    """Of one workload and metric. `built` is shared, so that the next search builds less."""

    def __init__(self, trials: Trials, margin: float, built: set[int]) -> None:
        self._trials, self._limit, self._built = trials, 1 + margin, built
        self.skipped: dict[int, str] = {}
        self.levels = {0: Loss(1, 1, 1)}
        """Against the first commit, through a chain of comparisons."""
        self._largest_left = 0.0
        self._mirrored = False
        """While a gain is searched, as if it were a loss."""
        self._gains: list[Finding] = []
        self._beside_gains: list[Finding] = []

    def search(self, last: int) -> tuple[Finding, list[Finding]]:
        """How the ends differ, and what explains that."""
        ends = self._compare(0, last, sure=False)
        found = self._explain(ends) if ends.status == "confirmed" else []
        if ends.status == "confirmed" and not found:
            ends = self._compare(0, last, sure=True)
        found = self._with_undone(
            sorted((*found, *self._beside_gains), key=lambda each: each.older)
        )
        if found and all(each.status == "undone" for each in found):
            found.append(replace(ends, status="unresolved"))
        return ends, found

    def _with_undone(self, found: list[Finding]) -> list[Finding]:
        """A gain undoes the loss that it names, or else the only earlier one of its size."""
        for gain in sorted(self._gains, key=lambda each: each.older):
            alike = [
                each
                for each in found
                if each.newer <= gain.older
                and each.status != "undone"
                and each.loss.low <= gain.loss.high * self._limit
                and gain.loss.low <= each.loss.high * self._limit
            ]
            alike = [e for e in alike if self._trials.reverts(gain.newer, e.newer)] or alike
            if len(alike) == 1:
                undone = replace(alike[0], status="undone", undone_by=gain.newer)
                found = [undone if each is alike[0] else each for each in found]
        return found

    def _compare(self, older: int, newer: int, *, sure: bool, fresh: bool = False) -> Finding:
        """Each set is one more chance of a fluke. To be `sure`, a loss is clear or shows twice."""
        if self._identical(older, newer):
            return Finding(older, newer, "no change")
        found, shown = Finding(older, newer, "unconfirmed"), not sure
        for trial, (loss,) in self._sets((older, newer), fresh=fresh):
            if loss.high <= self._limit:
                return Finding(older, newer, "no change", loss, trial)
            if loss.low > self._limit or (shown and self._shows(loss)):
                return Finding(older, newer, "confirmed", loss, trial)
            found = Finding(older, newer, "unconfirmed", loss, trial)
            shown = self._shows(loss) or not sure
        return found

    def _further_change(self, older: int, newer: int) -> Finding | None:
        """A gain has a loss below 1. Nothing is claimed without either, so that needs no proof."""
        if older == newer or self._identical(older, newer):
            return None
        for trial, (loss,) in self._sets((older, newer)):
            if self._shows(loss) or self._shows(loss.inverted()):
                return Finding(older, newer, "confirmed", loss, trial)
            ways = (loss, loss.inverted())
            if max(each.value if trial.effort else each.high for each in ways) <= self._limit:
                break
        return None

    def _explain_the_opposite(self, ends: Finding) -> None:
        """A gain after a loss may have undone it, and may hide another."""
        self._mirrored = not self._mirrored
        try:
            found = self._explain(replace(ends, loss=ends.loss.inverted()))
            (self._gains if self._mirrored else self._beside_gains).extend(found)
        finally:
            self._mirrored = not self._mirrored

    def _explain(self, ends: Finding) -> list[Finding]:
        """What makes the newer end worse. What is left beside a suspect is searched in turn."""
        self._largest_left = 0
        suspects = list(self._suspects(ends.older, ends.newer))
        gradual = not suspects and self._exceeds(ends, self._largest_left)
        found = [self._confirm(*suspect) for suspect in suspects]
        found = [each for each in found if each.status != "no change"]
        cuts = [ends.older, *itertools.chain(*suspects), ends.newer] if suspects else []
        for older, newer in self._parted_at_reverts(
            list(zip(cuts[::2], cuts[1::2], strict=True)), found
        ):
            try:
                if (rest := self._further_change(older, newer)) and rest.loss.value > 1:
                    found += self._explain(rest)
                elif rest and (self._mirrored or older > ends.older):
                    self._explain_the_opposite(rest)
            except Broken as broken:
                self.skipped[broken.place] = f"{broken}; a further loss may be hidden beside it"
        if (
            found
            or (ends := self._compare(ends.older, ends.newer, sure=True)).status != "confirmed"
        ):
            return sorted(found, key=lambda each: each.older)
        return [replace(ends, status="drift" if gradual else "unresolved")]

    def _parted_at_reverts(
        self, stretches: Sequence[tuple[int, int]], found: Sequence[Finding]
    ) -> Iterator[tuple[int, int]]:
        """A revert and a later loss of its size would look like no change at all."""
        for older, newer in stretches:
            reverts = (
                place
                for place in range(older + 1, newer + 1)
                if not self._mirrored
                and any(e.newer < place and self._trials.reverts(place, e.newer) for e in found)
            )
            ends = sorted({older, newer, *(end for place in reverts for end in (place - 1, place))})
            yield from itertools.pairwise(ends)

    def _exceeds(self, ends: Finding, part: float) -> bool:
        """Whether the whole loss is proven to be more than one of its parts."""
        for _, (loss,) in self._sets((ends.older, ends.newer)):
            if not loss.low <= part < loss.value:
                return part < loss.low
        return False

    def _confirm(self, older: int, newer: int) -> Finding:
        try:
            found = self._compare(older, newer, sure=True, fresh=True)
        except Broken as broken:
            self.skipped[broken.place] = str(broken)
            return Finding(older, newer, "unconfirmed", Loss())
        hidden = found.status == "confirmed" and newer - older > 1
        return replace(found, status="range") if hidden else found

    def _suspects(self, older: int, newer: int) -> Iterator[tuple[int, int]]:
        while (place := middle(older, newer, self.skipped, self._built)) is not None:
            try:
                if self._identical(older, place):
                    older = place
                elif self._identical(place, newer):
                    newer = place
                else:
                    sides = self._worse_sides(older, place, newer)
                    break
            except Broken as broken:
                if broken.place != place:
                    raise
                self.skipped[place] = str(broken)
        else:
            yield older, newer
            return
        for side in sides:
            yield from self._suspects(*side)

    def _worse_sides(self, older: int, place: int, newer: int) -> list[tuple[int, int]]:
        losses: Sequence[Loss] = ()
        for trial, losses in self._sets((older, place, newer)):
            small, large = sorted(losses)
            if max(small.high, large.high) <= self._limit:
                break
            # One slow commit in the middle moves both halves, so the shortest set has to part them.
            beaten = small.high < (large.value if trial.effort else large.low)
            if self._shows(large) and (beaten or self._shows(small)):
                break
        large = max(losses)
        if large.value <= self._limit:
            self._largest_left = max(self._largest_left, *(loss.high for loss in losses))
            return []
        sides = zip(((older, place), (place, newer)), losses, strict=True)
        return [side for side, loss in sides if loss is large or self._shows(loss)]

    def _shows(self, loss: Loss) -> bool:
        return loss.low > 1 and loss.value > self._limit

    def _identical(self, older: int, newer: int) -> bool:
        same = self._trials.identical(older, newer)
        self._built |= {older, newer}
        if same:
            self._chain(older, newer, Loss(1, 1, 1))
        return same

    def _sets(
        self, places: tuple[int, ...], *, fresh: bool = False
    ) -> Iterator[tuple[Trial, Sequence[Loss]]]:
        """Ever longer ones. The figure that is reported does not come from the shortest."""
        for effort in itertools.count(int(fresh)):
            if (losses := self._trials.losses(trial := Trial(places, effort, fresh))) is None:
                return
            for pair, loss in zip(itertools.pairwise(places), losses, strict=True):
                self._chain(*pair, loss)
            yield trial, [loss.inverted() for loss in losses] if self._mirrored else losses

    def _chain(self, older: int, newer: int, loss: Loss) -> None:
        for known, other, power in ((older, newer, 1), (newer, older, -1)):
            if known in self.levels and loss.low > 0:
                width = math.hypot(_width(self.levels[known]), _width(loss))
                if other not in self.levels or width < _width(self.levels[other]):
                    value, reach = self.levels[known].value * loss.value**power, math.exp(width / 2)
                    self.levels[other] = Loss(value, value / reach, value * reach)


def _width(loss: Loss) -> float:
    return math.log(loss.high / loss.low)
