"""A measurement set as it is stored. Arms and runs go by number: names are the study's."""

import functools
import json
import math
import time
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Self

from pydantic import ValidationError

from llama_assay.drivers.base import Reading
from llama_assay.llamacpp import bench
from llama_assay.plan.launch import Launch, Run
from llama_assay.plan.metrics import PEAK_MEMORY, THROUGHPUT
from llama_assay.records import FORMAT_VERSION, Record, Versioned, format_of
from llama_assay.stages.layout import PADDINGS
from llama_assay.stages.measure import Method, Mode
from llama_assay.stages.measure.step_log import StepLog
from llama_assay.store import older
from llama_assay.system.cards import CardReading
from llama_assay.system.facts import HostRecord
from llama_assay.system.load import Load
from llama_assay.verdicts.disturbance import is_spoilt
from llama_assay.verdicts.segments import Segment, quiet_times, whole_times
from llama_assay.verdicts.stopping import AT_THE_END, EARLY_STOPS, Quantity, Samples
from llama_assay.verdicts.totals import FEWEST_ROUNDS, error_of_layouts

SAMPLES = "samples.json"
# Standard deviations, of the whole time and of one operation's, for what no round can vary: the
# place of code that cannot be linked again, and attention at a depth. See docs/method.md.
OF_A_FIXED_LAYOUT = {True: 0.005, False: 0.08}
_AT_DEPTH = {True: 0.006, False: 0.02}
_OTHER_MEMORY = 1.1


def holds_other_weights(launches: Sequence[Launch], readings: Sequence[Reading]) -> bool:
    """Whether these arms differ in their models, or in the form that they keep one in."""
    memory = [reading.values.get(PEAK_MEMORY, 0) for reading in readings]
    return len({each.model for each in launches}) > 1 or max(memory) > _OTHER_MEMORY * min(memory)


def at_speed(reading: Reading, tokens: int, seconds: float) -> Reading:
    """With our time for its work in place of its own."""
    values = reading.values | {THROUGHPUT: tokens / seconds}
    return reading.model_copy(update={"values": values, "seconds": seconds})


def _counts_in(segment: Segment) -> frozenset[str]:
    """Those of the stand-in's layers that it has computed."""
    counts = (kind.partition(" *")[2] for step in segment for kind in step.by_kind)
    return frozenset(filter(None, counts))


def _in_the_whole_model(times: Mapping[str, float]) -> dict[str, float]:
    """A kind that ends in *COUNT is of a stand-in's layer, which stands for so many."""
    whole: defaultdict[str, float] = defaultdict(float)
    for text, seconds in times.items():
        kind, _, count = text.partition(" *")
        whole[kind] += seconds * float(count or 1)
    return whole


class RunResult(Record):
    """All arms on one run, once."""

    order: tuple[int, ...]
    readings: tuple[Reading, ...]
    load: Load
    steps: StepLog | None = None
    cards: tuple[CardReading, ...] = ()
    replaces: tuple["RunResult", ...] = ()
    """The earlier tries of this round, which others spoilt."""
    spoilt: bool = False

    @property
    def threads(self) -> int:
        """The most that an arm reports, or else 0."""
        names = ("n_threads", "n_threads_batch")
        said = (each.settings.get(name, "") for each in self.readings for name in names)
        return max(map(int, filter(str.isdecimal, said)), default=0)

    def assessed(self) -> Self:
        """With `spoilt`, and the times by steps, worked out from what was seen."""
        if not (log := self.steps):
            seconds = [reading.seconds for reading in self.readings]
            return self.model_copy(update={"spoilt": is_spoilt(self.load, self.threads, seconds)})
        arms = log.segments()
        is_uneven = len({_counts_in(segment) for segment in arms[0]}) > 1
        totals, spoilt = whole_times(arms) if is_uneven else quiet_times(arms, log.cold)
        readings = []
        for reading, total in zip(self.readings, totals, strict=True):
            whole = _in_the_whole_model(total)
            times = {kind: round(seconds / log.repeats, 9) for kind, seconds in whole.items()}
            timed = at_speed(reading, log.tokens, sum(whole.values()) / log.repeats)
            own = {"seconds": sum(total.values()) / log.repeats}
            readings.append(
                timed.model_copy(update={**own, "operations": times if log.of_nodes else {}})
            )
        return self.model_copy(update={"readings": tuple(readings), "spoilt": spoilt})


class Period(Record):
    """One unbroken time with the machine to ourselves."""

    began: str
    host: HostRecord


class Round(Record):
    period: int
    runs: tuple[RunResult | None, ...]
    """None for a run that was settled before this round."""

    def assessed(self) -> Self:
        return self.model_copy(update={"runs": tuple(r and r.assessed() for r in self.runs)})


class Measurement(Versioned):
    method: Method
    method_reason: str
    seed: int
    periods: tuple[Period, ...]
    rounds: tuple[Round, ...] = ()
    ending: str = ""
    error_rate: float | None = None
    """That of all its intervals, unless it stops by the schedule of verdicts/stopping.py."""
    early: tuple[int, ...] = ()
    """The runs that stopped because they were settled."""
    layout_varied: bool = False
    nodes: tuple[str, ...] = ()
    """Where each run was timed, if they were spread over a cluster."""

    libraries: tuple[dict[str, str], ...] = ()
    """Those of each arm's pilot."""
    pattern: str = ""
    """That which gave the readings' `printed`."""

    @classmethod
    def read(cls, path: Path) -> Self:
        """Today's rules decide what its steps and loads mean, whichever did when it was stored."""
        if format_of(data := path.read_bytes(), path) < FORMAT_VERSION:
            data = json.dumps(older.measurement(json.loads(data), path.parent)).encode()
        stored = cls.model_validate_json(data)
        return stored.model_copy(update={"rounds": tuple(r.assessed() for r in stored.rounds)})

    @property
    def mode(self) -> Mode:
        return "process" if self.method == "process" else "lockstep"

    def of_run(self, run: int) -> list[RunResult]:
        return [result for each in self.rounds if (result := each.runs[run])]

    def tries_of_run(self, run: int) -> list[RunResult]:
        """Trying again replaces a round's times, and no other evidence."""
        return [each for result in self.of_run(run) for each in (*result.replaces, result)]

    def counted(self, run: int) -> dict[int, RunResult]:
        """The rounds that a ratio rests on, by number: the quiet ones, if there are enough."""
        results = dict(enumerate(self.of_run(run)))
        quiet = {number: result for number, result in results.items() if not result.spoilt}
        return quiet if len(quiet) >= FEWEST_ROUNDS else results

    def libraries_of(self, arm: int) -> dict[str, str]:
        tries = (each for result in self.all_results() for each in (*result.replaces, result))
        seen = [*self.libraries[arm : arm + 1], *(each.readings[arm].libraries for each in tries)]
        return {path: sha256 for libraries in seen for path, sha256 in libraries.items()}

    @property
    def seconds_per_arm_and_round(self) -> float:
        """By the clock, with starting and loading."""
        results = self.all_results()
        return sum(each.load.seconds / len(each.readings) for each in results) / len(self.rounds)

    def all_results(self) -> list[RunResult]:
        return [result for each in self.rounds for result in each.runs if result]

    def samples(
        self, runs: Sequence[Run], launches: Sequence[Launch], rates: Collection[str]
    ) -> Samples:
        def error_rate(run: int) -> float:
            if self.error_rate:
                return self.error_rate
            return EARLY_STOPS[len(self.of_run(run))] if run in self.early else AT_THE_END

        def bias(asked: Quantity, ours: Sequence[float], theirs: Sequence[float]) -> float:
            if asked.value_name == PEAK_MEMORY or asked.baseline is None:
                return 0
            pair = (launches[asked.arm], launches[asked.baseline])
            rounds = dict(zip(self.counted(asked.run), zip(ours, theirs, strict=True), strict=True))
            return self.bias(runs[asked.run], pair, rounds, of_whole=True)

        return Samples(functools.cache(self.values), error_rate, rates, bias)

    def bias(
        self,
        work: Run,
        pair: tuple[Launch, Launch],
        rounds: Mapping[int, tuple[float, float]],
        *,
        of_whole: bool,
    ) -> float:
        """The error of two arms' ratio that more rounds do not remove. `rounds` has their times."""
        layout = depth = 0.0
        if pair[0].build != pair[1].build:
            if self.layout_varied:
                ours, theirs = zip(*rounds.values(), strict=True)
                layout = error_of_layouts(ours, theirs, [n % len(PADDINGS) for n in rounds])
            elif self.method in ("steps", "batches"):
                layout = OF_A_FIXED_LAYOUT[of_whole]
        if self.method == "steps" and work.generate and bench.depth((*work.args, *pair[0].args)):
            depth = _AT_DEPTH[of_whole]
        return math.hypot(layout, depth)

    def values(self, run: int, value_name: str, arm: int) -> Sequence[float] | None:
        found = [
            result.readings[arm].values.get(value_name) for result in self.counted(run).values()
        ]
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

    def begin_period(self, measurement: Measurement) -> None:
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
