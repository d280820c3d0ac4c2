"""Whether an arm computes what its baseline does."""

import math
from typing import Literal

from llama_assay.plan.launch import Launch, Setup
from llama_assay.plan.planned import StagePlan
from llama_assay.stages.tables import Row
from llama_assay.store.keys import Recipe, Ref
from llama_assay.verdicts.evidence import OUTPUT

EVIDENCE, TEXTS, AGAIN = "evidence.json.gz", "texts.json.gz", "again.sh"
_USUAL_TOKENS = 64


class OutputRecipe(Recipe):
    """The check of every shape that is timed, and of those at which kernels tend to break."""

    version = 3
    stage: Literal["output"] = "output"
    setup: Setup
    baseline: Launch
    launch: Launch
    hooks: tuple[Ref | None, Ref | None]
    """The baseline's, and the arm's."""
    label: str
    plain: bool = False
    """Whether the baseline does without repacking and KleidiAI."""
    other_caches: bool = False


class TextRecipe(Recipe):
    """The check of what a program generates."""

    maker = "text:make"
    stage: Literal["text"] = "text"
    setup: Setup
    baseline: Launch
    launch: Launch
    hooks: tuple[Ref, Ref]
    label: str


class HasOutputChecks(StagePlan):
    """Its artifact holds any number of folders with OutputEvidence, all of which have to pass."""

    artifact: Ref


class OutputPlan(StagePlan):
    aspect = OUTPUT
    baseline: int | None
    """The arm that this one is held against, where that is one of the study's."""


class ByLogits(OutputPlan):
    check: Ref
    tolerance: float
    granted: bool
    """Whether the study names the tolerance, and so accepts an approximation."""
    other_build: bool
    other_source: bool
    same_flags: bool
    """With its variables, unless the builds differ too."""
    text: Ref | None
    beyond: tuple[str, ...]
    """The settings of the arm or its baseline that the check runs without."""

    def tolerance_for(self, tokens: int) -> float:
        """The mean of a few tokens scatters more than that of the usual number."""
        return self.tolerance * math.sqrt(max(_USUAL_TOKENS / tokens, 1))


class ByPattern(OutputPlan):
    pattern: str
    ours: Ref
    theirs: Ref


SAME, WRONG, UNCHECKED, BASELINE = "same", "wrong", "unchecked", "baseline"
APPROXIMATE, CORRECTED = "approximate", "corrected"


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
