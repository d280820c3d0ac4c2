"""Whether an arm computes what its baseline does."""

from typing import Literal

from llama_assay.plan.launch import Launch, Setup
from llama_assay.plan.views import Part
from llama_assay.stages.tables import Row
from llama_assay.store.conditions import Conditions
from llama_assay.store.keys import Recipe, Ref
from llama_assay.verdicts.evidence import OUTPUT

# Mean KL divergence from the baseline, in nats; docs/benchmarks.md has the measurements behind it.
DEFAULT_TOLERANCE = 0.02


class OutputRecipe(Recipe):
    stage: Literal["output"] = "output"
    setup: Setup
    baseline: Launch
    launch: Launch
    plain: bool = False
    """Whether the baseline does without repacking and KleidiAI."""
    conditions: Conditions | None = None
    """Its label, where that is not the first that the store made this check under."""


class OutputPart(Part):
    step = OUTPUT
    baseline: int | None
    """The arm that this one is held against, where that is one of the study's."""


class ByLogits(OutputPart):
    check: Ref
    tolerance: float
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
