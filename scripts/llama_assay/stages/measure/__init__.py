"""Timing the arms of an experiment, round after round."""

from typing import Literal

from llama_assay.plan.launch import Launch, Setup
from llama_assay.records import Record
from llama_assay.stages.probe import LogExpectation
from llama_assay.stages.tables import Row
from llama_assay.store.keys import Conditions, Recipe, Ref, Unkeyed
from llama_assay.verdicts.gate import Outcome
from llama_assay.verdicts.judge import Decision
from llama_assay.verdicts.stopping import Question
from llama_assay.verdicts.verdict import Verdict

Mode = Literal["lockstep", "process"]
Method = Literal["steps", "process", "time"]
"""Only a stored set has turns by time."""


class Stopping(Record):
    margin: float
    questions: tuple[Question, ...]
    budget: float | None = None
    cells: Unkeyed[tuple[Question, ...]] = ()
    """All that get a verdict. They follow from the questions and the driver."""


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
    """The slots of which more is better."""
    pattern: Unkeyed[str] = ""
    """That of the output check, for a driver that has one."""
    layouts: Unkeyed[tuple[Ref, ...]] = ()
    cells: Unkeyed[tuple[Ref, ...]] = ()
    """On a cluster, the jobs that time one run each. This one then only gathers their rounds."""

    @property
    def is_timed(self) -> bool:
        return not self.cells


class CellRecipe(Recipe):
    """One run of a set, with all its arms, on a node of its own."""

    maker = "run:make_cell"
    stage: Literal["cell"] = "cell"
    whole: MeasureRecipe
    run: int

    @property
    def is_timed(self) -> bool:
        return True
