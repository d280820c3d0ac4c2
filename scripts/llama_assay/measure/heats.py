"""One heat: a fresh process for each arm on one run, one after another or in lockstep."""

import contextlib
import statistics
from collections import defaultdict
from collections.abc import Sequence

from llama_assay.errors import StageError
from llama_assay.measure import lockstep
from llama_assay.measure.drivers import driver_for
from llama_assay.measure.drivers.base import Reading
from llama_assay.measure.samples import Heat
from llama_assay.plan.context import Context
from llama_assay.plan.slots import THROUGHPUT
from llama_assay.plan.trials import MeasureRecipe, Mode
from llama_assay.system.load import LoadMeter
from llama_assay.system.native import os_side
from llama_assay.system.process import Finished


def heading(arm: int, run: int) -> str:
    """What precedes an arm's command in the log. Names may change later, and numbers cannot."""
    return f"arm {arm + 1}, run {run + 1}:"


class Heats:
    def __init__(self, recipe: MeasureRecipe, context: Context) -> None:
        self._recipe = recipe
        self._log = context.log
        self.driver = driver_for(recipe.setup, context)
        self._seen: defaultdict[tuple[Mode, int], list[Heat]] = defaultdict(list)

    def run(self, mode: Mode, run: int, order: Sequence[int]) -> Heat:
        """Lockstep needs an earlier heat of the same run, to size its turns."""
        meter = LoadMeter()
        readings = (
            self._in_lockstep(run, order) if mode == "lockstep" else self._in_turn(run, order)
        )
        by_arm = dict(zip(order, readings, strict=True))
        heat = Heat(
            order=tuple(order), readings=tuple(by_arm[n] for n in sorted(order)), load=meter.read()
        )
        self._seen[mode, run].append(heat)
        return heat

    def _in_turn(self, run: int, order: Sequence[int]) -> list[Reading]:
        readings = []
        for arm in order:
            launch, work = self._recipe.launches[arm], self._recipe.setup.runs[run]
            self._log.note(f"{heading(arm, run)} {self._who(run, arm)}")
            with self.driver.command(launch, work, "time") as command:
                finished = self.driver.execute(command, launch, work, "time")
            readings.append(self._read(finished, run, arm))
        return readings

    def _in_lockstep(self, run: int, order: Sequence[int]) -> list[Reading]:
        work = self._recipe.setup.runs[run]
        earlier = self._seen["lockstep", run] or self._seen["process", run]
        with contextlib.ExitStack() as folders:
            entrants = []
            for arm in order:
                command = folders.enter_context(
                    self.driver.command(self._recipe.launches[arm], work, "time")
                )
                self._log.note(f"{heading(arm, run)} {self._who(run, arm)}")
                self._log.command(command)
                # Times relative to the first arm's in the same heat are free of the drift.
                share = statistics.median(
                    h.readings[arm].seconds / h.readings[0].seconds for h in earlier
                )
                entrants.append(lockstep.Entrant(command, share, self._shared_cpu(earlier)))
            try:
                timed = lockstep.race(entrants)
            except lockstep.Dropout as dropout:
                self._log.result(dropout.finished)
                raise StageError(
                    dropout.finished.describe(self._who(run, order[dropout.position]))
                ) from None
        readings = []
        for arm, each in zip(order, timed, strict=True):
            self._log.result(each.finished)
            reading = self._read(each.finished, run, arm)
            self._log.note(
                f"it ran for {each.seconds:.4f} s of the {reading.seconds:.4f} s on its own clock"
            )
            values = reading.values | {THROUGHPUT: (work.prompt + work.generate) / each.seconds}
            readings.append(reading.model_copy(update={"values": values, "seconds": each.seconds}))
        return readings

    def _shared_cpu(self, earlier: Sequence[Heat]) -> tuple[int, ...]:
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

    def _read(self, finished: Finished, run: int, arm: int) -> Reading:
        return self.driver.read(finished, self._recipe.setup.runs[run], self._who(run, arm))

    def _who(self, run: int, arm: int) -> str:
        workload = f" on {self._recipe.run_names[run]}" if len(self._recipe.run_names) > 1 else ""
        return f"arm {self._recipe.arm_names[arm]}{workload}"
