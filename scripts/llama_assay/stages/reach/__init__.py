"""Whether the code that an arm changes was compiled here, and ran in the timed workloads."""

from typing import Literal

from llama_assay.plan.inputs import Checkout
from llama_assay.plan.launch import Launch, Setup
from llama_assay.records import Record
from llama_assay.stages.build import BuildRecipe
from llama_assay.stages.output import HasOutputChecks, OutputRecipe
from llama_assay.stages.tables import Row
from llama_assay.store.keys import Recipe, Ref, Unkeyed
from llama_assay.verdicts.evidence import REACH

RAN, NEVER_RAN, NOT_COMPILED, NO_CODE = "ran", "never ran", "not compiled here", "no code"
ON_A_GPU, UNCOUNTED = "on a GPU", "cannot be counted"
LOADING, RAN_UNCHECKED = "ran while loading", "ran unchecked"
COUNTS = "counts.json.gz"


class ReachRecipe(Recipe):
    version = 3
    stage: Literal["reach"] = "reach"
    setup: Setup
    launch: Launch
    older: tuple[Checkout, Ref]
    """The baseline's source and patched tree."""
    build: Unkeyed[BuildRecipe]
    hook: Ref | None
    check: OutputRecipe | None
    """That of its output, which is also run on a tiny model that reaches more."""


class ReachPlan(HasOutputChecks):
    aspect = REACH
    waived: bool
    change: tuple[str, ...]
    """The words after `llama-assay compare` that name the two sources."""


class TinyRun(Record):
    """A run of a tiny model."""

    model: str
    title: str
    prompt: int
    generate: int
    args: tuple[str, ...]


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
