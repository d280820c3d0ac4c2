"""The operations that an arm changes, timed against the baseline's at the shapes of real models."""

from typing import Literal

from llama_assay.plan.launch import Machine
from llama_assay.plan.planned import StagePlan
from llama_assay.records import Record
from llama_assay.stages.cases import Side
from llama_assay.store.keys import Conditions, Recipe, Ref


class Wanted(Record):
    """Each is empty for the usual ones."""

    models: tuple[str, ...] = ()
    tokens: tuple[int, ...] = ()
    types: tuple[str, ...] = ()


class TimingRecipe(Recipe):
    stage: Literal["timing"] = "timing"
    sides: tuple[Side, Side]
    """The baseline and the arm."""
    harnesses: tuple[Ref, Ref]
    layouts: tuple[Ref, ...]
    cases: tuple[Ref, ...]
    """The first says what enters the change. If any has found the arm wrong, nothing is timed."""
    machine: Machine
    wanted: Wanted
    ops: tuple[str, ...]
    threads: tuple[int, ...]
    rounds: int | None
    budget: float | None
    margin: float
    arms: int
    """How many the experiment times in this way, and so how many tables share its error rate."""
    label: str
    conditions: Conditions
    device: str = ""
    """As for the cases."""

    @property
    def is_timed(self) -> bool:
        return True


class TimingPlan(StagePlan):
    job: Ref
    margin: float
    arms: int
