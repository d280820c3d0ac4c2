"""A measurement set as it is stored. Arms and runs go by number: names are the study's."""

import time
from collections.abc import Sequence
from pathlib import Path

from pydantic import Field, ValidationError

from llama_assay.drivers.base import Reading
from llama_assay.records import Record, Versioned
from llama_assay.stages.measure import Mode
from llama_assay.system.facts import HostRecord
from llama_assay.system.load import Load

SAMPLES = "samples.json"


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
    runs: tuple[RunResult, ...] = Field(alias="heats")


class Measurement(Versioned):
    mode: Mode
    mode_reason: str
    seed: int
    holds: tuple[Hold, ...]
    rounds: tuple[Round, ...] = ()
    ending: str = ""
    corrected: bool = False
    """Whether its stopping rule allowed for the correction for many cells."""

    def values(self, run: int, slot: str, arm: int) -> Sequence[float] | None:
        found = [each.runs[run].readings[arm].values.get(slot) for each in self.rounds]
        return None if None in found else [value for value in found if value is not None]


class Journal:
    """Finished rounds, on disk from the moment they end until their set is in the store."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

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

    def set_aside(self) -> Path | None:
        """Keep the rounds where no later run will take them up."""
        if not any(self._folder.glob("round-*.json")):
            return None
        return self._folder.rename(f"{self._folder}-abandoned-{time.time_ns()}")
