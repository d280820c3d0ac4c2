"""The counts of lines as they are stored, and what they say of each hunk. Pure."""

import functools
import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from llama_assay.records import Packed, Record
from llama_assay.stages.counted import (
    LOADING,
    NEVER_RAN,
    NO_CODE,
    NOT_COMPILED,
    ON_A_GPU,
    RAN,
    RAN_UNCHECKED,
    UNCOUNTED,
    TinyRun,
    hunks,
    tables,
)
from llama_assay.stages.counted.hunks import Function, Hunk
from llama_assay.stages.gpu import Kernel
from llama_assay.text import some_of

LineCounts = dict[str, dict[int, int]]
"""By file and line. The file KERNELS has the dispatches of a change's kernels, by their numbers."""
KERNELS, UNNAMED = "(kernels)", -1


class Counted(Record):
    """How often each line ran."""

    whole: LineCounts = {}  # noqa: RUF012
    """In the workloads' processes, without their warm-up."""
    loading: LineCounts = {}  # noqa: RUF012
    """In the same processes, ended before their first timed token."""
    checked: LineCounts | None = None
    """In the batches of the output check, where that does not run the workloads themselves."""
    types: frozenset[str] | None = None
    """Those that the workloads have computed with."""


class Source(Protocol):
    def code(self, file: str) -> Sequence[str]: ...

    def survivors(self, file: str) -> Collection[int]:
        """The lines that the preprocessor lets through."""


class Change(Record):
    diff: str = ""
    compiled: frozenset[str] = frozenset()
    on_a_gpu: frozenset[str] = frozenset()
    functions: tuple[Function, ...] = ()
    """Those of the changed files, and those that a changed table names."""
    own_check: tuple[str, ...] = ()
    """The folders of the measuring program. Its tokens are counted instead."""
    kernels: tuple[Kernel, ...] = ()
    """Those of a GPU that have changed."""
    kernels_of: dict[str, tuple[int, ...]] = {}  # noqa: RUF012
    """Their numbers, by the place of each hunk of a GPU's code for which they are known."""

    def is_counted(self, hunk: Hunk) -> bool:
        return bool(self.kernels_of.get(hunk.place, hunk.file in self.compiled))

    def functions_in(self, file: str) -> list[Function]:
        return [each for each in self.functions if each.file == file]

    def function_of(self, hunk: Hunk) -> str:
        """The outermost that holds its first changed line."""
        if own := self.kernels_of.get(hunk.place):
            return some_of(dict.fromkeys(self.kernels[n].name for n in own))
        line, file = hunk.line, hunk.file
        holding = [f for f in self.functions if f.first <= line <= f.last and f.file == file]
        return min(holding, key=lambda each: each.first).name if holding else hunk.function


class ReachEvidence(Packed):
    change: Change = Change()
    counted: Counted = Counted()
    files: dict[str, tuple[str, ...]] = {}  # noqa: RUF012
    """The code of those that bear on the change, without comments."""
    preprocessed: dict[str, frozenset[int]] = {}  # noqa: RUF012
    tiny_runs: dict[int, TinyRun] = {}  # noqa: RUF012
    """By the number of a hunk."""
    unknown: str = ""
    """Why nothing can be said."""
    too_many_files: int = 0
    """That differ, where they were too many to look at."""

    def code(self, file: str) -> Sequence[str]:
        return self.files.get(file, ("",))

    def survivors(self, file: str) -> Collection[int]:
        return self.preprocessed.get(file, self.counted.whole.get(file, {}).keys())


@dataclass(frozen=True)
class Reached:
    hunk: Hunk
    status: str
    unchecked: tuple[int, ...] = ()
    """The changed lines that no check has run."""
    only_in_the_check: bool = False


def added(one: LineCounts, other: LineCounts) -> LineCounts:
    """A line that never ran stays, since that tells it from one that has no instructions."""
    total = {file: Counter(lines) for file, lines in one.items()}
    for file, lines in other.items():
        total.setdefault(file, Counter()).update(lines)
    return {file: dict(lines) for file, lines in total.items()}


def assess(change: Change, counted: Counted, source: Source) -> list[Reached]:
    timed = {
        file: {
            n: max(count - counted.loading.get(file, {}).get(n, 0), 0) for n, count in lines.items()
        }
        for file, lines in counted.whole.items()
    }
    return [
        _reached(hunk, _Counting(change, counted.types, source), counted, timed)
        for hunk in hunks.read_hunks(change.diff)
    ]


def _reached(hunk: Hunk, counting: "_Counting", counted: Counted, timed: LineCounts) -> Reached:
    change = counting.change
    if not hunks.changed_code(hunk, counting.source.code(hunk.file)):
        return Reached(hunk, NO_CODE)
    if hunk.place in change.kernels_of:
        return _by_its_kernels(hunk, change.kernels_of[hunk.place], counted, timed)
    if hunk.file in change.on_a_gpu and not any(
        each.holds(hunk.line) for each in change.functions_in(hunk.file)
    ):
        return Reached(hunk, ON_A_GPU)
    if hunk.file not in change.compiled:
        return Reached(hunk, NOT_COMPILED)
    status, not_run = counting.status(hunk, counted.whole)
    checked, unchecked = status, not_run
    if counted.checked is not None and not hunk.file.startswith(change.own_check):
        checked, unchecked = counting.status(hunk, counted.checked)
    if status == NEVER_RAN and checked == RAN:
        return Reached(hunk, status, tuple(unchecked), only_in_the_check=True)
    if status != RAN:
        return Reached(hunk, status, tuple(not_run))
    in_timing, not_timed = counting.status(hunk, timed)
    if in_timing != RAN:
        return Reached(hunk, LOADING, tuple(unchecked))
    escaped = checked != RAN or set(unchecked) - set(not_timed)
    return Reached(hunk, RAN_UNCHECKED if escaped else RAN, tuple(unchecked))


def _by_its_kernels(hunk: Hunk, own: Sequence[int], counted: Counted, timed: LineCounts) -> Reached:
    def dispatched(counts: LineCounts) -> set[int]:
        return {number for number in own if counts.get(KERNELS, {}).get(number)}

    if not own:
        return Reached(hunk, NOT_COMPILED)
    checked = dispatched(counted.whole if counted.checked is None else counted.checked)
    unchecked = () if checked else (hunk.line,)
    if not dispatched(counted.whole):
        if counted.whole.get(KERNELS, {}).get(UNNAMED):
            return Reached(hunk, ON_A_GPU)
        return Reached(hunk, NEVER_RAN, unchecked, only_in_the_check=bool(checked))
    if not dispatched(timed):
        return Reached(hunk, LOADING, unchecked)
    return Reached(hunk, RAN_UNCHECKED if dispatched(timed) - checked else RAN, unchecked)


@dataclass(frozen=True)
class _Counting:
    change: Change
    types: Collection[str] | None
    source: Source

    @functools.cached_property
    def _functions_in(self) -> Callable[[str], list[Function]]:
        return functools.cache(self.change.functions_in)

    def status(self, hunk: Hunk, counts: LineCounts) -> tuple[str, list[int]]:
        code, own = self.source.code(hunk.file), counts.get(hunk.file, {})
        here = self._functions_in(hunk.file)
        if found := hunks.status(hunk, code, own, lambda: self.source.survivors(hunk.file), here):
            return found
        if (name := hunks.declared_name(hunk, code)) is None:
            return NO_CODE, []
        if (used := self._of_uses(hunks.aliases(name, code), counts)) != RAN:
            return used, []
        entered: dict[str, bool] = {}
        for each in self.change.functions:
            entered[each.bare_name] = entered.get(each.bare_name) or _entered(counts, each)

        def is_defined_here(function: str) -> bool:
            return any(each.bare_name == function for each in here)

        of_rows = {
            tables.status(row, code, entered, self.types, is_defined_here)
            for row in tables.changed_rows(hunk, code, name)
        }
        return next((each for each in (NEVER_RAN, UNCOUNTED) if each in of_rows), RAN), []

    def _of_uses(self, names: set[str], counts: Mapping[str, Mapping[int, int]]) -> str:
        """A macro, a constant or a table has been used where a line that names it has run."""
        named = re.compile(rf"\b({'|'.join(names)})\b")
        uses = [
            count
            for file, lines in counts.items()
            for line, count in lines.items()
            if named.search("".join(self.source.code(file)[line : line + 1]))
        ]
        return NO_CODE if not uses else RAN if any(uses) else NEVER_RAN


def _entered(counts: LineCounts, function: Function) -> bool:
    lines = counts.get(function.file, {})
    return bool(lines.get(min(filter(function.holds, lines), default=0)))
