"""Running every arm once on one run, each in a fresh process: one after another, or in turns."""

import functools
import os
import random
from collections.abc import Callable, Sequence

from llama_assay.drivers.base import Reading
from llama_assay.errors import ArmFailed, StageError
from llama_assay.plan.context import Context
from llama_assay.plan.launch import Launch
from llama_assay.stages.hook.preload import has_graphs
from llama_assay.stages.measure import MeasureRecipe, Method, between_batches, modes, steps
from llama_assay.stages.measure.neighbours import Neighbours
from llama_assay.stages.measure.pilots import Abilities, try_steps
from llama_assay.stages.measure.samples import RunResult, holds_other_weights
from llama_assay.stages.measure.starts import Starts
from llama_assay.stages.measure.step_log import StepLog
from llama_assay.system import devices, pauses
from llama_assay.system.cards import Cards
from llama_assay.system.load import LoadMeter
from llama_assay.system.native import os_side

# Processes differ by where their memory lies, so many short ones tell more than a few long ones.
_PROCESS_SECONDS, _AFTER_LONG_LOADING, _MOST_REPEATS = 0.2, 0.8, 20
_MOST_TRIES = 5

_Ran = tuple[dict[int, Reading], StepLog | None]
"""The readings by arm, and the steps if there are any."""


def _repeats(pilot: RunResult, latest: RunResult | None) -> int:
    """Where loading takes long, a process has to do more work to be worth its start.

    A pilot cannot tell that, since it also fills a depth.
    """
    wanted = _PROCESS_SECONDS
    if latest and latest.steps:
        timed = latest.steps.repeats * sum(reading.seconds for reading in latest.readings)
        wanted = min(max((latest.load.seconds - timed) / 2, wanted), _AFTER_LONG_LOADING)
    seconds = max(reading.seconds for reading in pilot.readings)
    return min(max(round(wanted / seconds), 1), _MOST_REPEATS)


def _cards_of(launches: Sequence[Launch]) -> Cards:
    seen = {(device.backend, launch.env) for launch in launches for device in launch.devices}
    uuids = {uuid for backend, env in seen for uuid in devices.visible(backend, dict(env))}
    of_vulkan = (devices.pci_ids(dict(env)) for backend, env in seen if backend == "Vulkan")
    return Cards(uuids, set().union(*of_vulkan))


class Rounds:
    def __init__(self, recipe: MeasureRecipe, context: Context) -> None:
        self._recipe = recipe
        self._log = context.log
        self.starts = Starts(recipe, context)
        self._pilots: dict[int, RunResult] = {}
        self._latest: dict[int, RunResult] = {}
        self._neighbours = Neighbours()
        self._cards = _cards_of(recipe.launches)
        self.able = Abilities()
        if not all(recipe.hooks):
            self.able.why_no_steps = modes.NO_HOOK
        elif not all(has_graphs(hook, context) for hook in recipe.hooks if hook):
            self.able.without_nodes = set(range(len(recipe.setup.runs)))

    def pilot(self, run: int) -> RunResult:
        """A round that does not count. Turns need one first."""
        arms = range(len(self._recipe.launches))
        if modes.may_take_turns(self._recipe) and not self.able.why_no_steps:
            trying = try_steps if self.starts.runner.driver.in_steps else between_batches.try_turns
            result = self._unbroken(lambda: (trying(self.starts, run, self.able), None), arms)
        else:
            result = self._unbroken(lambda: self._one_by_one(run, arms, 0), arms)
        self._pilots[run] = result
        return result

    def run(self, method: Method, run: int, order: Sequence[int], number: int) -> RunResult:
        """The round of that number, again while others spoil it."""
        ways = {"steps": self._by_steps, "batches": self._between_batches}
        in_its_way = ways.get(method, self._one_by_one)
        run_arms, spoilt = functools.partial(in_its_way, run, order, number), []
        while self._neighbours.allow_another_try(result := self._unbroken(run_arms, order)):
            self._log.note("other processes have spoilt this round, so it is run again")
            spoilt.append(result)
        self._latest[run] = result
        return result.model_copy(update={"replaces": tuple(spoilt)})

    def _unbroken(self, run_arms: Callable[[], _Ran], order: Sequence[int]) -> RunResult:
        for _ in range(_MOST_TRIES):
            with self._cards.watching() as cards, pauses.watching():
                meter = LoadMeter()
                try:
                    by_arm, log = run_arms()
                except StageError as error:
                    # A pause can make a timeout pass or a request fail. It kills nothing.
                    if not pauses.noticed() or (isinstance(error, ArmFailed) and error.by_signal):
                        raise
                if not pauses.noticed():
                    readings, load = tuple(by_arm[arm] for arm in sorted(order)), meter.read()
                    ran = RunResult(
                        order=tuple(order),
                        readings=readings,
                        load=load,
                        steps=log,
                        cards=tuple(cards),
                    )
                    return ran.assessed()
            self._log.say("llama-assay was suspended, so this round is run again")
        raise StageError(f"llama-assay was suspended in {_MOST_TRIES} tries of one round")

    def _one_by_one(self, run: int, order: Sequence[int], number: int) -> _Ran:
        readings, driver = {}, self.starts.runner.driver
        profiling = self._recipe.turns and not driver.in_steps
        orders = {"steps": os.getpid(), "nodes": 1, "nonstop": 1} if profiling else {}
        for arm in order:
            start = self.starts.start(run, arm)
            with self.starts.command(start, run, arm, number, orders) as command:
                finished = driver.execute(command, start)
            own = {"operations": steps.operations_in(finished.stderr)} if profiling else {}
            readings[arm] = self.starts.read(finished, run, arm).model_copy(update=own)
        return readings, None

    def _between_batches(self, run: int, order: Sequence[int], number: int) -> _Ran:
        launches = [each.on(self._recipe.setup.runs[run]) for each in self._recipe.launches]
        unlike = holds_other_weights(launches, self._pilots[run].readings)
        orders = {"turn": between_batches.BESIDE_OTHER_WEIGHTS if unlike else between_batches.TURN}
        orders |= {"cpu": cpus[0]} if (cpus := self._shared_cpu(run, number)) else {}
        return between_batches.run_in_turns(
            self.starts, run, order, number, self.able, orders
        ), None

    def _by_steps(self, run: int, order: Sequence[int], number: int) -> _Ran:
        pilot, of_nodes = self._pilots[run], run not in self.able.without_nodes
        repeats = _repeats(pilot, self._latest.get(run))
        counts = [repeats * self.able.step_counts[run, arm] for arm in order]
        work = self._recipe.setup.runs[run]
        # What stays in the caches from token to token is another part when such arms take turns.
        alone = self.able.one_by_one or holds_other_weights(
            [each.on(work) for each in self._recipe.launches], pilot.readings
        )
        # Such steps are whole graphs and all alike, so some can stand for the others.
        alike = not work.prompt or max(counts) == repeats
        cold = steps.cold_segments(min(counts), random.Random()) if alike and not alone else ()
        cpus = self._shared_cpu(run, number)
        with self.starts.in_steps(
            run, order, number, repeats, of_nodes=of_nodes, nonstop=alone
        ) as commands:
            if alone:
                timed = steps.run_one_by_one(commands, counts, cpus, self.starts.untimed)
            else:
                openers = cold if alike else range(1, min(counts))
                timed = steps.run(
                    commands,
                    counts,
                    openers,
                    pilot.threads,
                    cpus,
                    self._neighbours,
                    self.starts.untimed,
                )
        by_arm, readings = dict(sorted(zip(order, timed, strict=True))), {}
        for arm, each in by_arm.items():
            reading = self.starts.read_logged(each.finished, run, arm)
            counted = reading.work and reading.work.model_copy(update={"in_steps": each.tokens})
            readings[arm] = reading.model_copy(update={"work": counted})
        segments = [each.segments for each in by_arm.values()]
        sizes = {"tokens": self.starts.tokens(run), "repeats": repeats, "cold": tuple(cold)}
        return readings, StepLog.of(segments, **sizes, alone=alone, of_nodes=of_nodes)

    def _shared_cpu(self, run: int, number: int) -> tuple[int, ...]:
        """Single threads would settle on different CPUs, and CPUs do not drift together."""
        placed = any(launch.cpus or launch.prefix for launch in self._recipe.launches)
        settings = [reading.settings for reading in self._pilots[run].readings]
        single = all(
            s.get("n_threads") == s.get("n_threads_batch", "1") == "1"
            and s.get("cpu_mask", "0x0") == "0x0"
            for s in settings
        )
        if placed or not single or not os_side.can_pin:
            return ()
        cpus = sorted(os_side.usable_cpus())
        # Not in step with the layouts, which come round every fourth time.
        return (cpus[(number // 2 + number // 4) % len(cpus)],)
