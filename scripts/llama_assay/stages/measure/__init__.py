"""Timing the arms of an experiment, round after round."""

from typing import Literal

from pydantic import Field

from llama_assay.plan.launch import Launch, Setup
from llama_assay.records import Record
from llama_assay.stages.probe import LogExpectation
from llama_assay.store.keys import Conditions, Recipe, Ref, Unkeyed
from llama_assay.verdicts.stopping import Quantity

Mode = Literal["lockstep", "process"]
Method = Literal["steps", "batches", "process", "time"]
"""Only a stored set has turns by time."""


class Stopping(Record):
    margin: float
    quantities: tuple[Quantity, ...] = Field(alias="questions")
    budget: float | None = None
    cells: Unkeyed[tuple[Quantity, ...]] = ()
    """All that get a verdict. They follow from the quantities and the driver."""


class MeasureRecipe(Recipe):
    stage: Literal["measure"] = "measure"
    setup: Setup
    launches: tuple[Launch, ...]
    rounds: int | Stopping
    mode: Mode | None
    warmup: int
    seed: int | None
    label: str
    arm_names: Unkeyed[tuple[str, ...]]
    run_names: Unkeyed[tuple[str, ...]]
    expectations: Unkeyed[tuple[LogExpectation, ...]]
    absolute: Unkeyed[bool]
    """A gate wants absolute speed. It only guides `mode: auto`: a new gate measures nothing."""
    conditions: Conditions | None = None
    turns: Literal["steps"] | None = None
    hooks: Unkeyed[tuple[Ref | None, ...]] = ()
    """Each arm's. A set says how it was timed, and stays valid when the hook changes."""
    rates: Unkeyed[tuple[str, ...]] = ()
    """The names of the values of which more is better."""
    pattern: Unkeyed[str] = ""
    """That of the output check, for a driver that has one."""
    layouts: Unkeyed[tuple[Ref, ...]] = ()
    cases: Unkeyed[tuple[tuple[Ref, ...], ...]] = ()
    """Of each arm but the first. If they all fail some, nothing is timed."""
    cells: Unkeyed[tuple[Ref, ...]] = ()
    """On a cluster, the jobs that time one run each. This one then only gathers their rounds."""

    @property
    def is_timed(self) -> bool:
        return not self.cells


class OneNodeRecipe(Recipe):
    """One run of a set, with all its arms, on a node of its own."""

    maker = "run:make_on_one_node"
    stage: Literal["cell"] = "cell"
    whole: MeasureRecipe
    run: int

    @property
    def is_timed(self) -> bool:
        return True
