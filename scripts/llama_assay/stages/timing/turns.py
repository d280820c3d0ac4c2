"""One round: a fresh harness for each side, which take turns on every shape."""

import contextlib
import math
import os
import random
import time
from collections.abc import Iterator, Sequence

import numpy as np

from llama_assay.errors import StageError
from llama_assay.plan.context import Context
from llama_assay.stages.cases.evidence import UNPACKED
from llama_assay.stages.cases.sides import Answer, Harness, variables
from llama_assay.stages.harness import PROGRAM
from llama_assay.stages.hook.preload import preloading
from llama_assay.stages.layout import PADDINGS, heap_padding, library_name
from llama_assay.stages.timing import TimingRecipe
from llama_assay.stages.timing.evidence import Limits, Timed, Turn
from llama_assay.system import environment
from llama_assay.system.native import os_side
from llama_assay.system.process import Command

_SECONDS_OF_A_TURN, _PATIENCE = 0.0005, 120.0
# What the first call has to set up is nothing beside a call that takes so long.
_LONG_CALL = 0.05
# Two honest kernels differ by a few percent where one of them sums a long cache in F16.
_FAR_ON_AVERAGE, _FAR_AT_WORST = 0.1, 0.5
_TIMES_THE_CACHE, _LEAST_COLD, _MOST_COLD = 2.5, 64 << 20, 1 << 30
# Without weights a round costs little to prepare, and most noise is between processes.
_SHORTER = 4
# More than a GPU's cache holds, and so long a graph that handing it over counts for little.
_OF_A_GPU, _SECONDS_OF_A_GRAPH = 256 << 20, 0.005
_SIDES = ("the baseline", "the arm")


class Rounds:
    def __init__(self, recipe: TimingRecipe, context: Context) -> None:
        self._recipe, self._context = recipe, context
        self._folders = [context.folder(each) for each in recipe.harnesses]
        self._layouts = [context.folder(each) for each in recipe.layouts]
        self._work, self._chance = context.empty_folder(), random.Random()
        self._cold = int(
            min(max(_TIMES_THE_CACHE * os_side.cache_bytes(), _LEAST_COLD), _MOST_COLD)
        )
        self._cold = max(self._cold, _OF_A_GPU) if recipe.device else self._cold
        self._calls: dict[str, int] = {}
        self.layout = "same"
        if self._layouts:
            linked = all((each / library_name(PADDINGS[0])).exists() for each in self._layouts)
            self.layout = "varied" if linked else "fixed"
        context.log.run([self._folders[0] / PROGRAM, "blocks"], self._command(0, 0).env, self._work)

    def limits(self, threads: int) -> Limits:
        if self._recipe.device:
            return Limits(memory=0, floats=0, integers=0)
        with Harness(self._command(0, 0), self._context) as harness:
            answer = harness.ask(f"- @limits={threads} @cold_bytes={self._cold}", _PATIENCE)
        return Limits(**_sound(answer, 0, "this machine's limits").said)

    def run(self, number: int, rows: Sequence[Timed], seconds: float) -> Iterator[Timed]:
        """Each with one more round, whose turns take so long."""
        with contextlib.ExitStack() as running:
            order = self._chance.sample(range(2), 2)
            started = {n: Harness(self._command(n, number), self._context) for n in order}
            sides = {n: running.enter_context(each) for n, each in started.items()}
            yield from (self._of_shape(row, sides, seconds) for row in rows)

    def _of_shape(self, row: Timed, sides: dict[int, Harness], seconds: float) -> Timed:
        shape, line = row.shape, f"{row.shape.line} @timed @cold_bytes={self._cold}"
        if self._recipe.device:
            line += f" @in_a_graph={self._calls_in_a_graph(sides, line, shape)}"
        # Each prepares on one thread, so they do that side by side.
        for side in sides.values():
            side.send_and_stop(line)
        ready = {n: _sound(side.receive_stopped(_PATIENCE), n, shape) for n, side in sides.items()}
        if ready[0].is_declined and "buffer=" in line:
            # An arm may pack weights that the baseline leaves as they are.
            ready[0] = self._ask(sides, 0, f"{line} buffer={UNPACKED}", shape)
        if declining := [_SIDES[n] for n in sorted(ready) if ready[n].is_declined]:
            return row.model_copy(update={"problem": f"{declining[0]} does not take it"})
        self._copy(sides, [each.said["to_copy"] for each in ready.values()], shape)
        asked = "- @first" + ("" if row.rounds else " @result")
        is_long = _is_long(row) and not self._recipe.device
        first = {} if is_long else {n: self._ask(sides, n, asked, shape) for n in sides}
        update: dict[str, object] = {}
        if not row.rounds:
            said = ready[0].said
            update["read_bytes"] = said["cold_bytes"] * shape.touched
            update["other_bytes"] = said["warm_bytes"] if shape.touched else 0
            update["differs"] = difference(first[0], first[1])
        turns = tuple(self._turns(sides, shape, seconds if shape.cold else seconds / _SHORTER))
        return row.model_copy(update={"rounds": (*row.rounds, turns), **update})

    def _calls_in_a_graph(self, sides: dict[int, Harness], line: str, shape: object) -> int:
        if line not in self._calls:
            calls = self._calls_of(sides, 0, line, shape)
            # With the baseline's number, an arm that is far slower would take minutes.
            self._calls[line] = (
                min(calls, self._calls_of(sides, 1, line, shape)) if calls > 1 else 1
            )
        return self._calls[line]

    def _calls_of(self, sides: dict[int, Harness], side: int, line: str, shape: object) -> int:
        """A first guess is too low, by the time that the host needs for any graph."""
        calls = 1
        for _ in range(2):
            if self._ask(sides, side, f"{line} @in_a_graph={calls}", shape).is_declined:
                break
            self._ask(sides, side, "- @first", shape)
            said = self._ask(sides, side, "- @turn=1", shape).said
            if said["seconds"] > _SECONDS_OF_A_GRAPH:
                break
            calls = math.ceil(_SECONDS_OF_A_GRAPH * said["calls"] / said["seconds"])
        return calls

    def _copy(self, sides: dict[int, Harness], hashes: Sequence[int], shape: object) -> None:
        """Both read the same memory, if that is to hold the same bytes."""
        pids = (each.pid for each in sides.values())
        if not (len(set(hashes)) == 1 and all(hashes) and all(map(os_side.may_share_memory, pids))):
            for side in sides:
                self._ask(sides, side, "- @copy", shape)
            return
        with open(os.memfd_create("weights")) as memory:  # noqa: PTH123
            line = f"- @copy @file=/proc/{os.getpid()}/fd/{memory.fileno()}"
            for side, orders in zip(sides, (" @write", ""), strict=True):
                self._ask(sides, side, line + orders, shape)

    def _turns(self, sides: dict[int, Harness], shape: object, seconds: float) -> Iterator[Turn]:
        end, graphs, said = time.monotonic() + seconds, 1, {}
        while time.monotonic() < end:
            for side in self._chance.sample(range(2), 2):
                line = f"- @turn={round(1e6 * _SECONDS_OF_A_TURN)} @at={graphs}"
                said[side] = self._ask(sides, side, line, shape).said
                graphs += said[side]["graphs"]
            yield Turn(
                seconds=tuple(said[n]["seconds"] / said[n]["calls"] for n in range(2)),
                lost=tuple(said[n]["lost"] / said[n]["seconds"] for n in range(2)),
            )

    def _ask(self, sides: dict[int, Harness], side: int, line: str, shape: object) -> Answer:
        sides[side].send_and_stop(line)
        return _sound(sides[side].receive_stopped(_PATIENCE), side, shape)

    def _command(self, side: int, number: int) -> Command:
        env = environment.for_arm(self._work)
        env |= variables(self._recipe.sides[side], self._recipe.device, self._context)
        env["LLAMA_ASSAY_HEAP"] = str(heap_padding(number))
        command = Command((str(self._folders[side] / PROGRAM),), env, self._work)
        if self.layout != "varied":
            return command
        kernels = self._layouts[side] / library_name(PADDINGS[number % len(PADDINGS)])
        return preloading(command, [kernels, self._folders[side] / "libggml-base.so"])


def _is_long(row: Timed) -> bool:
    return bool(row.rounds) and row.seconds(0)[0] > _LONG_CALL


def _sound(answer: Answer, side: int, subject: object) -> Answer:
    if answer.fault:
        raise StageError(f"{_SIDES[side]} failed on {subject}: {answer.how}")
    return answer


def difference(baseline: Answer, arm: Answer) -> str:
    """Cases are smaller than these shapes, and a kernel that skips work here would look fast."""
    theirs, ours = baseline.values.astype(float), arm.values.astype(float)
    if theirs.size != ours.size:
        return f"it gave {ours.size:,} values, and the baseline {theirs.size:,}"
    theirs, ours = theirs[known := np.isfinite(theirs)], ours[known]
    usual = np.sqrt(np.mean(theirs**2)) if theirs.size else 0
    with np.errstate(all="ignore"):
        errors = np.nan_to_num(abs(ours - theirs) / (abs(theirs) + usual + 1e-30), nan=1e30)
    if not errors.size or (errors.max() <= _FAR_AT_WORST and errors.mean() <= _FAR_ON_AVERAGE):
        return ""
    place = int(errors.argmax())
    return f"a value is {ours[place]:.6g}, and the baseline's is {theirs[place]:.6g}"
