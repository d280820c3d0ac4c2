"""Perplexity and KL divergence of models against a reference."""

from typing import Literal

from llama_assay.plan.inputs import BuildUse, Fetched
from llama_assay.plan.planned import StagePlan
from llama_assay.stages.tables import Row
from llama_assay.store.keys import Recipe, Ref


class ReferenceRecipe(Recipe):
    maker = "run:make_reference"
    bulky = True
    stage: Literal["reference"] = "reference"
    model: Fetched
    build: BuildUse
    corpus: Ref
    chunks: int
    context: int


class QualityRecipe(Recipe):
    maker = "run:make_quality"
    stage: Literal["quality"] = "quality"
    model: Fetched
    build: BuildUse
    reference: Ref
    context: int
    args: tuple[str, ...] = ()


class QualityPlan(StagePlan):
    name: str
    corpus: str
    context: int
    reference_name: str
    reference: Ref
    models: tuple[tuple[str, Ref], ...]
    max_kl: float | None = None
    of_flags: bool = False
    of_builds: bool = False
    """Then its names are those of builds, which all score one model."""


class QualityRow(Row, table="quality"):
    quality: str
    model: str
    against: str
    chunks: int | None = None
    context: int
    perplexity: float | None = None
    perplexity_error: float | None = None
    difference: float | None = None
    low: float | None = None
    high: float | None = None
    verdict: str
    kl_divergence: float | None = None
    kl_divergence_error: float | None = None
    top_token_agreement: float | None = None
