"""Running every arm once on one run, each in a fresh process: one after another, or in turns."""

import contextlib
import os
import random
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from llama_assay.drivers import crashes
from llama_assay.drivers.base import Reading, Start
from llama_assay.drivers.runner import Runner
from llama_assay.errors import ArmFailed, StageError
from llama_assay.plan.context import Context
from llama_assay.plan.metrics import THROUGHPUT
from llama_assay.stages.hook.preload import NotAttached, library, preloaded
from llama_assay.stages.layout import PADDINGS, heap_padding, library_name
from llama_assay.stages.measure import MeasureRecipe, Method, lockstep, steps
from llama_assay.stages.measure.samples import RunResult
from llama_assay.store.keys import digest, keyed
from llama_assay.system import pauses
from llama_assay.system.load import LoadMeter
from llama_assay.system.native import os_side
from llama_assay.system.process import Command, Finished
from llama_assay.verdicts.segments import quiet_times

# Processes differ by where their memory lies, so many short ones tell more than a few long ones.
_PROCESS_SECONDS, _MOST_REPEATS = 0.2, 20
_SHORTEST_STEP_SECONDS = 0.001
_MOST_TRIES = 5

_Readings = Iterator[tuple[int, Reading]]


def heading(arm: int, run: int) -> str:
    """What precedes an arm's command in the log. Names may change later, and numbers cannot."""
    return f"arm {arm + 1}, run {run + 1}:"


class Rounds:
    def __init__(self, recipe: MeasureRecipe, context: Context) -> None:
        self._recipe = recipe
        self._log = context.log
        self.runner = Runner(recipe.setup, context)
        self._seen: defaultdict[tuple[Method, int], list[RunResult]] = defaultdict(list)
        self._step_counts: dict[tuple[int, int], int] = {}
        self._neighbours = steps.Neighbours()
        self._depths = context.empty_folder()
        self._layouts = [context.folder(layout) for layout in recipe.layouts]
        self.varies_layout = bool(self._layouts) and all(
            (folder / library_name(PADDINGS[0])).exists() for folder in self._layouts
        )
        self.why_not_steps = "" if recipe.hooks else "the study asks for that"
        try:
            self._hooks = [library(hook, context) for hook in recipe.hooks]
        except NotAttached as reason:
            self.why_not_steps = str(reason)

    def run(self, method: Method, run: int, order: Sequence[int]) -> RunResult:
        """Turns need a pilot of the same run first, which sizes them."""
        run_arms = {
            "steps": self._by_steps,
            "time": self._by_time,
            "process": self._one_by_one,
            "pilot": self._one_by_one if self.why_not_steps else self._alone_by_steps,
        }[method]
        for _ in range(_MOST_TRIES):
            with pauses.watching():
                meter, by_arm = LoadMeter(), {}
                try:
                    by_arm = dict(run_arms(run, order))
                except StageError as error:
                    if not crashes.is_of_a_pause(str(error)):
                        raise
                if not pauses.noticed():
                    readings = tuple(by_arm[arm] for arm in sorted(order))
                    result = RunResult(order=tuple(order), readings=readings, load=meter.read())
                    self._seen[method, run].append(result)
                    return result
            self._log.say("llama-assay was suspended, so this round is run again")
        raise StageError(f"llama-assay was suspended in {_MOST_TRIES} tries of one round")

    def _one_by_one(self, run: int, order: Sequence[int]) -> _Readings:
        for arm in order:
            self._log.note(f"{heading(arm, run)} {self._who(run, arm)}")
            with self._blaming(arm):
                reading = self.runner.run(self._start(run, arm), self._who(run, arm))[1]
            yield arm, reading

    def _alone_by_steps(self, run: int, order: Sequence[int]) -> _Readings:
        for arm in order:
            with self._command(run, arm, hooked=True) as command:
                finished, own = steps.run_alone(command)
            reading = self._read(run, arm, finished)
            self._step_counts[run, arm] = len(own)
            if not own:
                self.why_not_steps = "single operations cannot be watched, as in a static build"
                yield arm, reading
                continue
            if (seconds := sum(step.seconds for step in own)) < _SHORTEST_STEP_SECONDS * len(own):
                self.why_not_steps = "a step takes less than a millisecond"
            yield arm, self._with_seconds(reading, run, seconds)

    def _by_steps(self, run: int, order: Sequence[int]) -> _Readings:
        pilot = self._seen["pilot", run][-1].readings
        wanted = round(_PROCESS_SECONDS / max(reading.seconds for reading in pilot))
        repeats = min(max(wanted, 1), _MOST_REPEATS)
        counts = [repeats * self._step_counts[run, arm] for arm in order]
        threads = max(int(reading.settings.get("n_threads", 1)) for reading in pilot)
        # Such steps are whole graphs and all alike, so some can stand for the others.
        alike = bool(self._recipe.setup.runs[run].generate) or max(counts) == repeats
        cold = steps.cold_segments(min(counts), random.Random()) if alike else range(0)
        with self._together(run, order, hooked=True, repeats=repeats) as commands:
            cpus, openers = self._shared_cpu("steps", run), cold if alike else range(1, min(counts))
            timed = steps.run(commands, counts, openers, threads, cpus, self._neighbours)
        totals, kept = quiet_times([segments for _, segments in timed], cold)
        for arm, (finished, _), total in zip(order, timed, totals, strict=True):
            operations = {kind: round(seconds / repeats, 9) for kind, seconds in total.items()}
            reading = self._read(run, arm, finished).model_copy(update={"operations": operations})
            yield arm, self._with_seconds(reading, run, sum(total.values()) / repeats)
        self._log.note(f"{1 - kept:.0%} of the steps were left out, as others took a CPU")

    def _by_time(self, run: int, order: Sequence[int]) -> _Readings:
        earlier = self._seen["time", run] or self._seen["pilot", run]
        # Times relative to the first arm's in the same result are free of the drift.
        shares = [
            statistics.median(
                each.readings[arm].seconds / each.readings[0].seconds for each in earlier
            )
            for arm in order
        ]
        with self._together(run, order, hooked=False) as commands:
            cpus = self._shared_cpu("time", run)
            timed = lockstep.run(
                [lockstep.Participant(*each, cpus) for each in zip(commands, shares, strict=True)]
            )
        for arm, (finished, seconds) in zip(order, timed, strict=True):
            yield arm, self._with_seconds(self._read(run, arm, finished), run, seconds)

    @contextlib.contextmanager
    def _together(
        self, run: int, order: Sequence[int], *, hooked: bool, repeats: int = 1
    ) -> Iterator[list[Command]]:
        with contextlib.ExitStack() as folders:
            commands = (self._command(run, arm, hooked=hooked, repeats=repeats) for arm in order)
            try:
                yield [folders.enter_context(command) for command in commands]
            except lockstep.Dropout as dropout:
                self._log.result(finished := dropout.finished)
                arm = order[dropout.position]
                problem = finished.describe(self._who(run, arm))
                with self._blaming(arm):
                    raise self.runner.crashed(finished, self._start(run, arm), problem) from None

    @contextlib.contextmanager
    def _blaming(self, arm: int) -> Iterator[None]:
        try:
            yield
        except ArmFailed as error:
            error.arm = error.arm or self._recipe.arm_names[arm]
            raise

    @contextlib.contextmanager
    def _command(self, run: int, arm: int, *, hooked: bool, repeats: int = 1) -> Iterator[Command]:
        start = replace(self._start(run, arm), repeats=repeats)
        with self._blaming(arm), self.runner.command(start) as command:
            if hooked:
                work = self._recipe.setup.runs[run]
                depth = str(self._depths / digest(keyed([arm, work.model, work.args, work.files])))
                settings = {"LLAMA_ASSAY_STEPS": str(os.getpid()), "LLAMA_ASSAY_DEPTH": depth}
                settings["LLAMA_ASSAY_HEAP"] = str(heap_padding(len(self._seen["steps", run])))
                command = preloaded(command, [self._hooks[arm], *self._layout(run, arm)], settings)
            self._log.note(f"{heading(arm, run)} {self._who(run, arm)}")
            self._log.command(command)
            yield command

    def _layout(self, run: int, arm: int) -> list[Path]:
        """This round's library of kernels, and the one that it would not find from there."""
        if not (self.varies_layout and (build := self._recipe.launches[arm].build)):
            return []
        padding = PADDINGS[len(self._seen["steps", run]) % len(PADDINGS)]
        base = self.runner.context.programs(build) / "libggml-base.so"
        return [self._layouts[arm] / library_name(padding), base]

    def _read(self, run: int, arm: int, finished: Finished) -> Reading:
        self._log.result(finished)
        with self._blaming(arm):
            return self.runner.read(finished, self._start(run, arm), self._who(run, arm))

    def _with_seconds(self, reading: Reading, run: int, seconds: float) -> Reading:
        self._log.note(
            f"it ran for {seconds:.4f} s of the {reading.seconds:.4f} s on its own clock"
        )
        work = self._recipe.setup.runs[run]
        values = reading.values | {THROUGHPUT: (work.prompt + work.generate) / seconds}
        return reading.model_copy(update={"values": values, "seconds": seconds})

    def _shared_cpu(self, method: Method, run: int) -> tuple[int, ...]:
        """Single threads would settle on different CPUs, and CPUs do not drift together."""
        placed = any(launch.cpus or launch.prefix for launch in self._recipe.launches)
        settings = [reading.settings for reading in self._seen["pilot", run][0].readings]
        single = all(
            s.get("n_threads") == "1" and s.get("cpu_mask", "0x0") == "0x0" for s in settings
        )
        if placed or not single or not os_side.can_pin:
            return ()
        cpus = sorted(os_side.usable_cpus())
        return (cpus[len(self._seen[method, run]) // 2 % len(cpus)],)

    def _start(self, run: int, arm: int) -> Start:
        return self.runner.start(self._recipe.launches[arm], self._recipe.setup.runs[run], "time")

    def _who(self, run: int, arm: int) -> str:
        workload = f" on {self._recipe.run_names[run]}" if len(self._recipe.run_names) > 1 else ""
        return f"arm {self._recipe.arm_names[arm]}{workload}"
