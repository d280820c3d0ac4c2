"""Turns by steps: the arms run the same tokens, or the same layers, right after one another.

stages/hook/turns/steps.c is the other side of this.
"""

import contextlib
import itertools
import math
import random
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from llama_assay.llamacpp import bench
from llama_assay.stages.measure.neighbours import Neighbours
from llama_assay.system.native import os_side
from llama_assay.system.process import Child, Command, Finished
from llama_assay.verdicts.segments import Step, is_disturbed

BETWEEN_GRAPHS = "between graphs"

_LINE = re.compile(rb"@(step|kind|device|unable) ?(.*)\n")
_ANY_LINE = re.compile(_LINE.pattern + b"|" + bench.PROGRESS_LINE.pattern)
_STOP = re.compile(rb"@step .*\n")
# After another arm's turn, a token takes 6% to 11% longer, and the next one no longer does.
_TOKENS_IN_A_TURN = 3


class Dropout(Exception):
    """A process ended before its result, which spoils the round for all."""

    def __init__(self, position: int, finished: Finished) -> None:
        super().__init__(position)
        self.position = position
        self.finished = finished


@dataclass(frozen=True)
class Alone:
    finished: Finished
    steps: list[Step]
    device_share: float
    """Of the memory of its fullest GPU. 1 where that is not known, and 0 without a GPU."""


@dataclass(frozen=True)
class Timed:
    finished: Finished
    segments: list[list[Step]]
    tokens: int
    """Those that its timed steps have computed."""


@dataclass(frozen=True)
class _Reported:
    repetition: int
    paused: float
    tokens: int
    step: Step


class SteppingArm:
    def __init__(self, position: int, child: Child, untimed: int, *, tells_progress: bool) -> None:
        """The first `untimed` repetitions only warm it up."""
        self.position, self.child = position, child
        self.at_end, self.device_share, self._untimed = False, 0.0, untimed
        self._tells_progress = tells_progress
        self._is_whole = False
        self._read = self._announced = self._repetition = 0
        """The repetition that the program has announced, and that of the step that is running."""
        self._kinds = {"0": BETWEEN_GRAPHS}
        self._timed: list[_Reported] = []

    def come_to_start(self, cpus: tuple[int, ...]) -> None:
        while not (self._repetition or self.at_end):
            self.step()
        if cpus and self.child.alive:
            os_side.pin(self.child.pid, cpus)

    def step(self) -> Step | None:
        """Let it run to its next stop. Returns that step, if it was a timed one."""
        said, timed = self.child.stderr, len(self._timed)
        self.child.resume()
        if self.child.watch(lambda: _STOP.search(said, self._read) is not None):
            self.child.await_stop()
        else:
            self.at_end = True
        self._take_lines()
        return self._timed[-1].step if self._timed[timed:] else None

    def run_nonstop(self) -> None:
        self.child.watch_seldom()
        self._take_lines()
        self.at_end = True

    def _take_lines(self) -> None:
        """A step is reported when it is over, and so after the next repetition's line."""
        new = bytes(self.child.stderr[self._read :])
        self.child.stderr[self._read :] = _LINE.sub(b"", new)
        self._read = len(self.child.stderr)
        for kind, text, repetition in _ANY_LINE.findall(new):
            words = text.decode().split()
            if not kind:
                self._announced = int(repetition or 0)
            elif kind == b"kind":
                self._kinds[words[0]] = " ".join(words[1:])
            elif kind == b"device":
                self.device_share = float(words[0]) if words else 1
            elif kind == b"step":
                self._take_step(words)

    def _take_step(self, words: Sequence[str]) -> None:
        last, paused, lost, all_lost, tokens, clearings = map(int, words[:6])
        self.at_end = self._is_whole = bool(last)
        if self._repetition:
            times = (word.partition(":") for word in words[6:])
            by_kind = {self._kinds[kind]: int(time) / 1e9 for kind, _, time in times}
            step = Step(by_kind, lost / 1e9, all_lost / 1e9)
            self._timed.append(_Reported(self._repetition, paused / 1e9, tokens, step))
        number = self._announced if self._tells_progress else bench.repetition(clearings)
        self._repetition = max(number - self._untimed, 0)

    def finish(self) -> tuple[Finished, list[Step]]:
        """No steps, unless they are the whole of what the program has timed."""
        while not self.at_end:
            self.step()
        finished = self.child.finish()
        clocked = dict(enumerate(bench.repetition_seconds(finished.stdout)[self._untimed :], 1))
        if not self._is_whole or clocked.keys() != {each.repetition for each in self._timed}:
            return finished, []
        for number, seconds in clocked.items():
            ours = [each for each in self._timed if each.repetition == number]
            # The program's own clock says what came before its first graph and after its last.
            last = ours[-1].step.by_kind
            last[BETWEEN_GRAPHS] = 0
            counted = sum(each.paused + sum(each.step.by_kind.values()) for each in ours)
            last[BETWEEN_GRAPHS] = max(seconds - counted, 0)
        return finished, [replace(each.step) for each in self._timed]

    def timed(self, cuts: Sequence[int]) -> Timed:
        """Run it to its end. A segment starts at each of the cuts but the last."""
        finished, own = self.finish()
        if finished.fault or not own:
            fault = finished.fault or "gave no steps, or no result; set mode: process"
            raise Dropout(self.position, replace(finished, fault=fault))
        # Should it take more steps than its pilot did, the last segment has them.
        segments = [own[a:b] for a, b in zip(cuts[:-1], [*cuts[1:-1], None], strict=True)]
        return Timed(finished, segments, sum(each.tokens for each in self._timed))


@contextlib.contextmanager
def _started(position: int, command: Command, untimed: int) -> Iterator[SteppingArm]:
    with Child(command) as child:
        yield SteppingArm(position, child, untimed, tells_progress=bench.PROGRESS in command.argv)


def run_alone(command: Command, untimed: int = 0) -> Alone:
    with _started(0, command, untimed) as arm:
        return Alone(*arm.finish(), arm.device_share)


def operations_in(stderr: str) -> dict[str, float]:
    """The seconds of all the graphs that a program has reported, by kind."""
    kinds, found = dict[str, str](), defaultdict[str, float](float)
    for kind, text in _LINE.findall(stderr.encode()):
        words = text.decode().split()
        if kind == b"unable":
            return {}
        if kind == b"kind":
            kinds[words[0]] = " ".join(words[1:])
        for number, _, time in (word.partition(":") for word in words[6:] if kind == b"step"):
            if number in kinds:
                found[kinds[number]] += int(time) / 1e9
    return found


def cold_segments(count: int, chance: random.Random) -> range:
    """Those that open a turn of several tokens. Each but the first is as likely to be one."""
    return range(chance.randint(1, _TOKENS_IN_A_TURN), count, _TOKENS_IN_A_TURN)


def _cuts(counts: Sequence[int]) -> list[list[int]]:
    """Each arm's steps, in as many segments as the arm with the fewest has steps."""
    return [[end * count // min(counts) for end in range(min(counts) + 1)] for count in counts]


def run_one_by_one(
    commands: Sequence[Command], counts: Sequence[int], cpus: tuple[int, ...], untimed: int = 0
) -> list[Timed]:
    """Each arm from its start to its end with no stop, as a user would run it."""
    timed = []
    for position, (command, cuts) in enumerate(zip(commands, _cuts(counts), strict=True)):
        with _started(position, replace(command, cpus=cpus or command.cpus), untimed) as arm:
            arm.run_nonstop()
            timed.append(arm.timed(cuts))
    return timed


def run(
    commands: Sequence[Command],
    counts: Sequence[int],
    openers: Sequence[int],
    threads: int,
    cpus: tuple[int, ...],
    neighbours: Neighbours,
    untimed: int = 0,
) -> list[Timed]:
    """`counts` are the arms' numbers of steps. Each gets its steps back in as many segments.

    A new turn begins with each segment among the `openers`.
    """
    cuts, spoilt, chance = _cuts(counts), 0, random.Random()
    with contextlib.ExitStack() as children:
        # They load side by side, and stop at their first graphs.
        arms = [children.enter_context(_started(n, c, untimed)) for n, c in enumerate(commands)]
        for arm in arms:
            arm.step()
        for arm in arms:
            arm.come_to_start(cpus)
        for start, end in itertools.pairwise([0, *openers, min(counts)]):
            steps = [
                arm.step()
                for arm in chance.sample(arms, len(arms))
                for _ in range(cuts[arm.position][start], cuts[arm.position][end])
                if not arm.at_end
            ]
            disturbed = sum(bool(step and is_disturbed(step)) for step in steps)
            spoilt = spoilt + math.ceil(disturbed / len(arms)) if disturbed else 0
            if spoilt > 1:
                neighbours.wait(threads)
        return [arm.timed(cuts[arm.position]) for arm in arms]
