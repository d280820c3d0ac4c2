"""Running every arm once on one run, each in a fresh process: one after another, or in lockstep."""

import contextlib
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence

from llama_assay.drivers.base import Reading, Start
from llama_assay.drivers.runner import Runner
from llama_assay.plan.context import Context
from llama_assay.plan.metrics import THROUGHPUT
from llama_assay.stages.measure import MeasureRecipe, Mode, lockstep
from llama_assay.stages.measure.samples import RunResult
from llama_assay.system.load import LoadMeter
from llama_assay.system.native import os_side


def heading(arm: int, run: int) -> str:
    """What precedes an arm's command in the log. Names may change later, and numbers cannot."""
    return f"arm {arm + 1}, run {run + 1}:"


class Rounds:
    def __init__(self, recipe: MeasureRecipe, context: Context) -> None:
        self._recipe = recipe
        self._log = context.log
        self.runner = Runner(recipe.setup, context)
        self._seen: defaultdict[tuple[Mode, int], list[RunResult]] = defaultdict(list)

    def run(self, mode: Mode, run: int, order: Sequence[int]) -> RunResult:
        """Lockstep needs an earlier result of the same run, to size its turns."""
        meter = LoadMeter()
        run_arms = self._in_lockstep if mode == "lockstep" else self._in_turn
        by_arm = dict(run_arms(run, order))
        readings = tuple(by_arm[arm] for arm in sorted(order))
        result = RunResult(order=tuple(order), readings=readings, load=meter.read())
        self._seen[mode, run].append(result)
        return result

    def _in_turn(self, run: int, order: Sequence[int]) -> Iterator[tuple[int, Reading]]:
        for arm in order:
            self._log.note(f"{heading(arm, run)} {self._who(run, arm)}")
            yield arm, self.runner.run(self._start(run, arm), self._who(run, arm))[1]

    def _in_lockstep(self, run: int, order: Sequence[int]) -> Iterator[tuple[int, Reading]]:
        work = self._recipe.setup.runs[run]
        earlier = self._seen["lockstep", run] or self._seen["process", run]
        with contextlib.ExitStack() as folders:
            participants = []
            for arm in order:
                command = folders.enter_context(self.runner.command(self._start(run, arm)))
                self._log.note(f"{heading(arm, run)} {self._who(run, arm)}")
                self._log.command(command)
                # Times relative to the first arm's in the same result are free of the drift.
                share = statistics.median(
                    h.readings[arm].seconds / h.readings[0].seconds for h in earlier
                )
                participants.append(lockstep.Participant(command, share, self._shared_cpu(earlier)))
            try:
                timed = lockstep.run(participants)
            except lockstep.Dropout as dropout:
                self._log.result(dropout.finished)
                arm, finished = order[dropout.position], dropout.finished
                problem = finished.describe(self._who(run, arm))
                raise self.runner.crashed(finished, self._start(run, arm), problem) from None
        for arm, (finished, seconds) in zip(order, timed, strict=True):
            self._log.result(finished)
            reading = self.runner.read(finished, self._start(run, arm), self._who(run, arm))
            self._log.note(
                f"it ran for {seconds:.4f} s of the {reading.seconds:.4f} s on its own clock"
            )
            values = reading.values | {THROUGHPUT: (work.prompt + work.generate) / seconds}
            yield arm, reading.model_copy(update={"values": values, "seconds": seconds})

    def _shared_cpu(self, earlier: Sequence[RunResult]) -> tuple[int, ...]:
        """Single threads would settle on different CPUs, and CPUs do not drift together."""
        placed = any(launch.cpus or launch.prefix for launch in self._recipe.launches)
        settings = [reading.settings for reading in earlier[0].readings]
        single = all(
            s.get("n_threads") == "1" and s.get("cpu_mask", "0x0") == "0x0" for s in settings
        )
        if placed or not single or not os_side.can_pin:
            return ()
        cpus = sorted(os_side.usable_cpus())
        return (cpus[len(earlier) // 2 % len(cpus)],)

    def _start(self, run: int, arm: int) -> Start:
        return self.runner.start(self._recipe.launches[arm], self._recipe.setup.runs[run], "time")

    def _who(self, run: int, arm: int) -> str:
        workload = f" on {self._recipe.run_names[run]}" if len(self._recipe.run_names) > 1 else ""
        return f"arm {self._recipe.arm_names[arm]}{workload}"
