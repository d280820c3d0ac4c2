"""A measurement set as it is stored. Arms and runs go by number: names are the study's."""

import functools
import math
import time
from collections.abc import Sequence
from pathlib import Path

from pydantic import Field, ValidationError

from llama_assay.drivers.base import Reading
from llama_assay.llamacpp import bench
from llama_assay.plan.launch import Launch, Run
from llama_assay.plan.metrics import PEAK_MEMORY, THROUGHPUT
from llama_assay.records import Record, Versioned
from llama_assay.stages.measure import Method, Mode, Turns
from llama_assay.system.facts import HostRecord
from llama_assay.system.load import Load
from llama_assay.verdicts.stopping import Samples, Schedule

SAMPLES = "samples.json"
# How much the place of the code alone moves the whole time, and one operation's, as standard
# deviations: by whether it was varied over the rounds. docs/benchmarks.md has the measurements.
_OF_THE_WHOLE = {True: 0.001, False: 0.005}
_OF_AN_OPERATION = {True: 0.015, False: 0.08}
# In decode at depth, attention can differ between identical arms for a whole set.
_AT_DEPTH_OF_THE_WHOLE, _AT_DEPTH_OF_AN_OPERATION = 0.006, 0.02
# Arms that hold other weights in memory can decode at another ratio in turns than alone.
_OF_OTHER_WEIGHTS, _OTHER_MEMORY = 0.012, 1.1


class RunResult(Record):
    """All arms on one run, once."""

    order: tuple[int, ...]
    readings: tuple[Reading, ...]
    load: Load


class Hold(Record):
    """One unbroken time with the machine to ourselves."""

    began: str
    host: HostRecord


class Round(Record):
    hold: int
    runs: tuple[RunResult | None, ...] = Field(alias="heats")
    """None for a run that was settled before this round."""


class Measurement(Versioned):
    mode: Mode
    mode_reason: str
    seed: int
    holds: tuple[Hold, ...]
    rounds: tuple[Round, ...] = ()
    ending: str = ""
    corrected: bool = False
    """Whether its stopping rule allowed for the correction for many cells."""
    turns: Turns = "time"
    by_budget: bool = False
    """Whether it stops by that schedule of verdicts/stopping.py."""
    early: tuple[int, ...] = ()
    """The runs that stopped because they were settled."""
    layout_varied: bool = False
    nodes: tuple[str, ...] = ()
    """Where each run was timed, if they were spread over a cluster."""

    def bias(
        self,
        runs: Sequence[Run],
        launches: Sequence[Launch],
        run: int,
        *pair: int,
        of_whole: bool = True,
    ) -> float:
        """The error of two arms' ratio that is the same in every round, and so shows in none."""
        work = runs[run]
        one, other = (launches[arm].on(work) for arm in pair)
        layout = (_OF_THE_WHOLE if of_whole else _OF_AN_OPERATION)[self.layout_varied]
        deep = _AT_DEPTH_OF_THE_WHOLE if of_whole else _AT_DEPTH_OF_AN_OPERATION
        less, more = sorted(min(self.values(run, PEAK_MEMORY, arm) or [0]) for arm in pair)
        other_weights = one.model != other.model or more > _OTHER_MEMORY * less
        return math.hypot(
            layout * (one.build != other.build),
            deep * bool(work.generate and bench.depth((*work.args, *one.args))),
            _OF_OTHER_WEIGHTS * bool(work.generate and other_weights),
        )

    @property
    def method(self) -> Method:
        return self.turns if self.mode == "lockstep" else "process"

    def of_run(self, run: int) -> list[RunResult]:
        return [result for each in self.rounds if (result := each.runs[run])]

    @property
    def seconds_per_arm_and_round(self) -> float:
        """By the clock, with starting and loading."""
        results = self.all_results()
        return sum(each.load.seconds / len(each.readings) for each in results) / len(self.rounds)

    def all_results(self) -> list[RunResult]:
        return [result for each in self.rounds for result in each.runs if result]

    def samples(self, runs: Sequence[Run], launches: Sequence[Launch], *, planned: bool) -> Samples:
        bias = functools.partial(self.bias, runs, launches)
        schedule: Schedule = "budget" if self.by_budget else "looks" if planned else "fixed"
        rate = THROUGHPUT if self.method == "steps" else None
        return Samples(functools.cache(self.values), schedule, self.early, rate, bias)

    def values(self, run: int, slot: str, arm: int) -> Sequence[float] | None:
        found = [result.readings[arm].values.get(slot) for result in self.of_run(run)]
        return None if None in found else [value for value in found if value is not None]


class Journal:
    """Finished rounds, on disk from the moment they end until their set is in the store."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._logged = 0

    def read(self) -> Measurement | None:
        """What an interrupted run left, if that includes a round."""
        try:
            rounds = tuple(map(Round.read, sorted(self._folder.glob("round-*.json"))))
            head = Measurement.read(self._folder / "set.json") if rounds else None
        except (OSError, ValidationError):
            self.set_aside()
            return None
        return head and head.model_copy(update={"rounds": rounds})

    def begin_hold(self, measurement: Measurement) -> None:
        measurement.model_copy(update={"rounds": ()}).write(self._folder / "set.json")

    def add(self, measurement: Measurement, finished: Round) -> Measurement:
        finished.write(self._folder / f"round-{len(measurement.rounds) + 1:04}.json")
        return measurement.model_copy(update={"rounds": (*measurement.rounds, finished)})

    @property
    def log(self) -> Path:
        """A copy, since the next run starts the job's log afresh."""
        return self._folder / "log.txt"

    def keep_up_with(self, log: Path) -> None:
        with log.open("rb") as source, self.log.open("ab" if self._logged else "wb") as copy:
            source.seek(self._logged)
            self._logged += copy.write(source.read())

    def set_aside(self) -> Path | None:
        """Keep the rounds where no later run will take them up."""
        if not any(self._folder.glob("round-*.json")):
            return None
        return self._folder.rename(f"{self._folder}-abandoned-{time.time_ns()}")
