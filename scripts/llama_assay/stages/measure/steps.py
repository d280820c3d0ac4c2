"""Turns by steps: the arms run the same tokens, or the same layers, right after one another.

stages/hook/steps.c is the other side of this.
"""

import contextlib
import itertools
import math
import random
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from llama_assay.llamacpp import bench
from llama_assay.stages.measure.lockstep import Dropout
from llama_assay.stages.measure.neighbours import Neighbours
from llama_assay.system.native import os_side
from llama_assay.system.process import Child, Command, Finished
from llama_assay.verdicts.segments import Step, is_disturbed

BETWEEN_GRAPHS = "between graphs"

_LINE = re.compile(rb"@(step|kind|blind) ?(.*)\n")
_STOP = re.compile(rb"@step .*\n")
# After another arm's turn, a token takes 6% to 11% longer, and the next one no longer does.
_TOKENS_IN_A_TURN = 3


@dataclass(frozen=True)
class Timed:
    finished: Finished
    segments: list[list[Step]]
    tokens: int
    """Those that its timed steps have computed."""


class SteppingArm:
    def __init__(self, position: int, child: Child) -> None:
        self.position, self.child = position, child
        self.at_end = False
        self._repetition = self._read = 0
        self._kinds = {"0": BETWEEN_GRAPHS}
        self._lines: list[tuple[int, list[str]]] = []
        """Of the timed steps, each with its repetition."""

    def come_to_start(self, cpus: tuple[int, ...]) -> None:
        while not (self._repetition or self.at_end):
            self.step()
        if cpus and self.child.alive:
            os_side.pin(self.child.pid, cpus)

    def step(self) -> Step | None:
        """Let it run to its next stop. Returns that step, if it was a timed one."""
        said, timed = self.child.stderr, len(self._lines)
        self.child.resume()
        if not self.child.watch(lambda: _STOP.search(said, self._read) is not None):
            self.at_end = True
            return None
        self.child.await_stop()
        self._take_lines()
        return self._step(self._lines[-1][1]) if self._lines[timed:] else None

    def _take_lines(self) -> None:
        """A step is announced when it is over, and so after the next repetition's line."""
        new = bytes(self.child.stderr[self._read :])
        self.child.stderr[self._read :] = _LINE.sub(b"", new)
        self._read = len(self.child.stderr)
        for kind, text in _LINE.findall(new):
            words = text.decode().split()
            if kind == b"kind":
                self._kinds[words[0]] = " ".join(words[1:])
            elif kind == b"step":
                self.at_end = words[0] == "1"
                self._lines += [(self._repetition, words)] * bool(self._repetition)
        for number in bench.PROGRESS_LINE.findall(new):
            self._repetition = int(number or 0)

    def _step(self, words: Sequence[str]) -> Step:
        times = (word.partition(":") for word in words[5:])
        by_kind = {self._kinds[kind]: int(time) / 1e9 for kind, _, time in times}
        return Step(by_kind, int(words[2]) / 1e9, int(words[3]) / 1e9)

    def finish(self) -> tuple[Finished, list[Step]]:
        """No steps, unless they are the whole of what the program has timed."""
        while not self.at_end:
            self.step()
        whole = bool(self._lines) and self._lines[-1][1][0] == "1"
        finished, steps = self.child.finish(), []
        for number, seconds in enumerate(bench.repetition_seconds(finished.stdout), 1):
            if not (lines := [words for n, words in self._lines if n == number]):
                return finished, []
            steps += (ours := [self._step(words) for words in lines])
            # The program's own clock says what came before its first graph and after its last.
            ours[-1].by_kind[BETWEEN_GRAPHS] = 0
            paused = sum(int(words[1]) for words in lines) / 1e9
            rest = seconds - paused - sum(step.seconds for step in ours)
            ours[-1].by_kind[BETWEEN_GRAPHS] = max(rest, 0)
        return finished, steps if whole else []

    def timed(self, cuts: Sequence[int]) -> Timed:
        """Run it to its end. A segment starts at each of the cuts but the last."""
        finished, own = self.finish()
        if finished.fault or not own:
            fault = finished.fault or "gave no steps, or no result; set turns: time"
            raise Dropout(self.position, replace(finished, fault=fault))
        # Should it take more steps than its pilot did, the last segment has them.
        segments = [own[a:b] for a, b in zip(cuts[:-1], [*cuts[1:-1], None], strict=True)]
        return Timed(finished, segments, sum(int(words[4]) for _, words in self._lines))


def run_alone(command: Command) -> tuple[Finished, list[Step]]:
    with Child(command) as child:
        return SteppingArm(0, child).finish()


def cold_segments(count: int, chance: random.Random) -> range:
    """Those that open a turn of several tokens. Each but the first is as likely to be one."""
    return range(chance.randint(1, _TOKENS_IN_A_TURN), count, _TOKENS_IN_A_TURN)


def _cuts(counts: Sequence[int]) -> list[list[int]]:
    """Each arm's steps, in as many segments as the arm with the fewest has steps."""
    return [[end * count // min(counts) for end in range(min(counts) + 1)] for count in counts]


def run_one_by_one(
    commands: Sequence[Command], counts: Sequence[int], cpus: tuple[int, ...]
) -> list[Timed]:
    """Each arm from its start to its end, as a user would run it."""
    timed = []
    for position, (command, cuts) in enumerate(zip(commands, _cuts(counts), strict=True)):
        with Child(command) as child:
            (arm := SteppingArm(position, child)).come_to_start(cpus)
            timed.append(arm.timed(cuts))
    return timed


def run(
    commands: Sequence[Command],
    counts: Sequence[int],
    openers: Sequence[int],
    threads: int,
    cpus: tuple[int, ...],
    neighbours: Neighbours,
) -> list[Timed]:
    """`counts` are the arms' numbers of steps. Each gets its steps back in as many segments.

    A new turn begins with each segment among the `openers`.
    """
    cuts, spoilt, chance = _cuts(counts), 0, random.Random()
    with contextlib.ExitStack() as children:
        # They load side by side, and stop at their first graphs.
        arms = [SteppingArm(n, children.enter_context(Child(c))) for n, c in enumerate(commands)]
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
