"""Running every arm once on one run, each in a fresh process: one after another, or in turns."""

import contextlib
import random
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence

from llama_assay.drivers.base import Reading
from llama_assay.errors import ArmFailed, StageError
from llama_assay.plan.context import Context
from llama_assay.stages.measure import MeasureRecipe, Method, lockstep, steps
from llama_assay.stages.measure.neighbours import Neighbours
from llama_assay.stages.measure.samples import RunResult, at_speed, holds_other_weights
from llama_assay.stages.measure.starts import Starts
from llama_assay.stages.measure.step_log import StepLog
from llama_assay.system import pauses
from llama_assay.system.load import LoadMeter
from llama_assay.system.native import os_side
from llama_assay.system.process import Command, Finished

# Processes differ by where their memory lies, so many short ones tell more than a few long ones.
_PROCESS_SECONDS, _MOST_REPEATS = 0.2, 20
_SHORTEST_STEP_SECONDS = 0.001
_MOST_TRIES = 5

_Ran = tuple[dict[int, Reading], StepLog | None]
"""The readings by arm, and the steps if there are any."""


class Rounds:
    def __init__(self, recipe: MeasureRecipe, context: Context) -> None:
        self._recipe = recipe
        self._log = context.log
        self.starts = Starts(recipe, context)
        self._seen: defaultdict[tuple[Method, int], list[RunResult]] = defaultdict(list)
        self._step_counts: dict[tuple[int, int], int] = {}
        self._neighbours = Neighbours()
        self._number = 0
        self.why_not_steps = self.starts.why_no_hook
        if not recipe.by_steps:
            self.why_not_steps = "the study asks for that"

    def run(self, method: Method, run: int, order: Sequence[int], number: int = 0) -> RunResult:
        """The round of that number, again while others spoil it. Turns need a pilot first."""
        self._number, spoilt = number, []
        result = self._unbroken(method, run, order)
        while method != "pilot" and self._neighbours.allow_another_try(result):
            self._log.note("other processes have spoilt this round, so it is run again")
            spoilt.append(result)
            result = self._unbroken(method, run, order)
        self._seen[method, run].append(result)
        return result.model_copy(update={"replaces": tuple(spoilt)})

    def _unbroken(self, method: Method, run: int, order: Sequence[int]) -> RunResult:
        run_arms = {
            "steps": self._by_steps,
            "time": self._by_time,
            "process": self._one_by_one,
            "pilot": self._one_by_one if self.why_not_steps else self._pilot_by_steps,
        }[method]
        for _ in range(_MOST_TRIES):
            with pauses.watching():
                meter = LoadMeter()
                try:
                    by_arm, log = run_arms(run, order)
                except StageError as error:
                    # A pause can make a timeout pass or a request fail. It kills nothing.
                    if not pauses.noticed() or (isinstance(error, ArmFailed) and error.by_signal):
                        raise
                if not pauses.noticed():
                    readings, load = tuple(by_arm[arm] for arm in sorted(order)), meter.read()
                    ran = RunResult(order=tuple(order), readings=readings, load=load, steps=log)
                    return ran.assessed()
            self._log.say("llama-assay was suspended, so this round is run again")
        raise StageError(f"llama-assay was suspended in {_MOST_TRIES} tries of one round")

    def _one_by_one(self, run: int, order: Sequence[int]) -> _Ran:
        readings = {}
        for arm in order:
            start = self.starts.start(run, arm)
            with self.starts.command(start, run, arm, self._number) as command:
                finished = self.starts.runner.driver.execute(command, start)
            readings[arm] = self.starts.read(finished, run, arm)
        return readings, None

    def _pilot_by_steps(self, run: int, order: Sequence[int]) -> _Ran:
        readings = {}
        for arm in order:
            with self._together(run, [arm], stepping=True) as (command,):
                finished, own = steps.run_alone(command)
            readings[arm] = self._read(run, arm, finished)
            self._step_counts[run, arm] = len(own)
            if not own:
                self.why_not_steps = "single operations cannot be watched, as in a static build"
                continue
            if (seconds := sum(step.seconds for step in own)) < _SHORTEST_STEP_SECONDS * len(own):
                self.why_not_steps = "a step takes less than a millisecond"
            readings[arm] = at_speed(readings[arm], self._tokens(run), seconds)
        return readings, None

    def _by_steps(self, run: int, order: Sequence[int]) -> _Ran:
        pilot = self._seen["pilot", run][-1]
        wanted = round(_PROCESS_SECONDS / max(reading.seconds for reading in pilot.readings))
        repeats = min(max(wanted, 1), _MOST_REPEATS)
        counts = [repeats * self._step_counts[run, arm] for arm in order]
        work = self._recipe.setup.runs[run]
        # What stays in the caches from token to token is another part when such arms take turns.
        alone = holds_other_weights(
            [each.on(work) for each in self._recipe.launches], pilot.readings
        )
        # Such steps are whole graphs and all alike, so some can stand for the others.
        alike = bool(work.generate) or max(counts) == repeats
        cold = steps.cold_segments(min(counts), random.Random()) if alike and not alone else ()
        with self._together(run, order, stepping=True, repeats=repeats) as commands:
            cpus = self._shared_cpu(run)
            if alone:
                timed = steps.run_one_by_one(commands, counts, cpus)
            else:
                openers = cold if alike else range(1, min(counts))
                timed = steps.run(commands, counts, openers, pilot.threads, cpus, self._neighbours)
        by_arm, readings = dict(sorted(zip(order, timed, strict=True))), {}
        for arm, each in by_arm.items():
            reading = self._read(run, arm, each.finished)
            counted = reading.work and reading.work.model_copy(update={"in_steps": each.tokens})
            readings[arm] = reading.model_copy(update={"work": counted})
        segments = [each.segments for each in by_arm.values()]
        sizes = {"tokens": self._tokens(run), "repeats": repeats}
        return readings, StepLog.of(segments, **sizes, cold=tuple(cold), alone=alone)

    def _by_time(self, run: int, order: Sequence[int]) -> _Ran:
        earlier = self._seen["time", run] or self._seen["pilot", run]
        # Times relative to the first arm's in the same result are free of the drift.
        shares = [
            statistics.median(
                each.readings[arm].seconds / each.readings[0].seconds for each in earlier
            )
            for arm in order
        ]
        with self._together(run, order, stepping=False) as commands:
            cpus = self._shared_cpu(run)
            timed = lockstep.run(
                [lockstep.Participant(*each, cpus) for each in zip(commands, shares, strict=True)]
            )
        readings = {}
        for arm, (finished, seconds) in zip(order, timed, strict=True):
            own = self._read(run, arm, finished)
            self._log.note(
                f"it ran for {seconds:.4f} s of the {own.seconds:.4f} s on its own clock"
            )
            readings[arm] = at_speed(own, self._tokens(run), seconds)
        return readings, None

    @contextlib.contextmanager
    def _together(
        self, run: int, order: Sequence[int], *, stepping: bool, repeats: int = 1
    ) -> Iterator[list[Command]]:
        starts, commands = self.starts, []
        with contextlib.ExitStack() as folders:
            for arm in order:
                start = starts.start(run, arm, repeats)
                opened = starts.command(start, run, arm, self._number, stepping=stepping)
                commands.append(folders.enter_context(opened))
                self._log.command(commands[-1])
            try:
                yield commands
            except lockstep.Dropout as dropout:
                self._log.result(finished := dropout.finished)
                arm = order[dropout.position]
                problem = finished.describe(starts.who(run, arm))
                with starts.blaming(arm):
                    raise starts.runner.crashed(finished, starts.start(run, arm), problem) from None

    def _read(self, run: int, arm: int, finished: Finished) -> Reading:
        self._log.result(finished)
        return self.starts.read(finished, run, arm)

    def _tokens(self, run: int) -> int:
        return self._recipe.setup.runs[run].prompt + self._recipe.setup.runs[run].generate

    def _shared_cpu(self, run: int) -> tuple[int, ...]:
        """Single threads would settle on different CPUs, and CPUs do not drift together."""
        placed = any(launch.cpus or launch.prefix for launch in self._recipe.launches)
        settings = [reading.settings for reading in self._seen["pilot", run][0].readings]
        single = all(
            s.get("n_threads") == "1" and s.get("cpu_mask", "0x0") == "0x0" for s in settings
        )
        if placed or not single or not os_side.can_pin:
            return ()
        cpus = sorted(os_side.usable_cpus())
        # Not in step with the layouts, which come round every fourth time.
        return (cpus[(self._number // 2 + self._number // 4) % len(cpus)],)
