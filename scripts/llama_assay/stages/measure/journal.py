"""Finished rounds, on disk from the moment they end until their set is in the store."""

import time
from pathlib import Path

from pydantic import ValidationError

from llama_assay.stages.measure.samples import Measurement, Round


class Journal:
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
