"""A measurement set as it is stored. Arms and runs go by number: names are the study's."""

from collections.abc import Sequence

from pydantic import Field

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
