"""A change to llama.cpp's own code, checked on a tiny model of each architecture that runs it."""

from typing import Literal

from llama_assay.plan.launch import Launch, Setup
from llama_assay.records import Packed
from llama_assay.stages.counted.evidence import LineCounts
from llama_assay.stages.output import HasOutputChecks
from llama_assay.store.keys import Recipe, Ref

SURVEY = "survey.json.gz"


class ArchitecturesRecipe(Recipe):
    """It has no label, since it draws nothing anew."""

    stage: Literal["architectures"] = "architectures"
    setup: Setup
    baseline: Launch
    launch: Launch
    hooks: tuple[Ref, Ref]
    counted: Ref | None
    of_all: bool


class ArchitecturesPlan(HasOutputChecks):
    pass


class Survey(Packed):
    known: int = 0
    """The tiny models that the baseline has written."""
    entering: tuple[str, ...] = ()
    """Those that may run a changed line."""
    checked: tuple[str, ...] = ()
    is_wrong: bool = False
    lines: LineCounts = {}  # noqa: RUF012
    """Of those that were checked."""
    hunks: dict[int, str] = {}  # noqa: RUF012
    """By the number of a hunk, a model that runs it after loading."""
    problem: str = ""
    """Why none was checked."""
