"""Whether an arm computes what its baseline does."""

from typing import Literal

from pydantic import ConfigDict

from llama_assay.plan.launch import Launch, Setup
from llama_assay.plan.views import Part
from llama_assay.records import Record
from llama_assay.stages.tables import Row
from llama_assay.store.conditions import Conditions
from llama_assay.store.keys import Recipe, Ref
from llama_assay.verdicts.evidence import OUTPUT
from llama_assay.verdicts.precision import Difference, Precision

# Mean KL divergence from the baseline, in nats; docs/benchmarks.md has the measurements behind it.
DEFAULT_TOLERANCE = 0.02
SHAPES, AGAIN = "shapes.json", "again.sh"


class OutputRecipe(Recipe):
    stage: Literal["output"] = "output"
    setup: Setup
    baseline: Launch
    launch: Launch
    plain: bool = False
    """Whether the baseline does without repacking and KleidiAI."""
    conditions: Conditions | None = None
    """Its label, where that is not the first that the store made this check under."""


class ShapesRecipe(Recipe):
    """The check of every shape that is timed, and of those at which kernels tend to break."""

    maker = "shapes:make"
    stage: Literal["shapes"] = "shapes"
    setup: Setup
    baseline: Launch
    launch: Launch
    hooks: tuple[Ref | None, Ref | None]
    """The baseline's, and the arm's."""
    label: str


class Batches(Record):
    """One kind of batch, and how the arm's results differ there."""

    model_config = ConfigDict(ser_json_inf_nan="constants")

    name: str
    tokens: int = 0
    kl_divergence: float | None = None
    top_token_agreement: float | None = None
    precision: Precision | None = None
    node: Difference | None = None
    batch: str = ""
    """In which that node was computed."""
    wrong: str = ""
    """What is wrong beyond the numbers, such as a crash."""
    unchecked: str = ""


class ShapesCheck(Record):
    sections: tuple[Batches, ...]
    fallback: str = ""
    """Why the operations were not compared one by one."""
    by_its_own_doing: bool = False
    """Whether the baseline's could have been."""


class HasShapesChecks(Part):
    """Its artifact holds any number of folders with a ShapesCheck, all of which have to pass."""

    shapes: Ref


class OutputPart(Part):
    step = OUTPUT
    baseline: int | None
    """The arm that this one is held against, where that is one of the study's."""


class ByLogits(OutputPart):
    check: Ref
    tolerance: float
    granted: bool
    """Whether the study names the tolerance, and so accepts an approximation."""
    other_build: bool
    shapes: Ref | None
    beyond: tuple[str, ...]
    """The settings of the arm or its baseline that the check runs without."""


class ByPattern(OutputPart):
    pattern: str
    ours: Ref
    theirs: Ref


SAME, WRONG, UNCHECKED, BASELINE = "same", "wrong", "unchecked", "baseline"


class OutputRow(Row, table="outputs"):
    experiment: str
    arm: str
    baseline: str
    phase: str = ""
    tokens: int | None = None
    output: str
    kl_divergence: float | None = None
    tolerance: float | None = None
    top_token_agreement: float | None = None
    reason: str = ""
    cpu: str
    precision: str = ""
    operation: str = ""
    error: float | None = None
    command: str = ""
