"""Whether the code that an arm changes was compiled here, and ran in the timed workloads."""

from typing import Literal

from llama_assay.plan.launch import Launch, Setup
from llama_assay.stages.build import BuildRecipe
from llama_assay.stages.output import HasOutputChecks, OutputRecipe
from llama_assay.stages.tables import Row
from llama_assay.store.keys import Recipe, Ref, Unkeyed
from llama_assay.verdicts.evidence import REACH


class ReachRecipe(Recipe):
    version = 5
    stage: Literal["reach"] = "reach"
    setup: Setup
    launch: Launch
    counted: Ref
    cases: Ref | None
    """They tell which types reach the change."""
    build: Unkeyed[BuildRecipe]
    hook: Ref | None
    check: OutputRecipe | None
    """That of its output, which is also run on a tiny model that reaches more."""


class ReachPlan(HasOutputChecks):
    aspect = REACH
    waived: bool
    change: tuple[str, ...]
    """The words after `llama-assay compare` that name the two sources."""


class ReachRow(Row, table="reach"):
    experiment: str
    arm: str
    file: str
    hunk: int
    line: int
    function: str
    status: str
    lines_not_run: str
    reached_by: str
    command: str
    waived: bool
