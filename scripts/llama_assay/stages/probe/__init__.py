"""An untimed, verbose run of an arm, and what a study expects of its log."""

from typing import Literal

from llama_assay.plan.launch import Launch, Setup
from llama_assay.plan.planned import StagePlan
from llama_assay.store.keys import Recipe, Ref, Unkeyed
from llama_assay.verdicts.evidence import EXPECTATIONS


class ProbeRecipe(Recipe):
    stage: Literal["probe"] = "probe"
    setup: Setup
    launch: Launch
    label: str
    may_fail: bool = False
    """It is no arm of the study's, so its failure is an answer."""


class LogExpectation(StagePlan):
    aspect = EXPECTATIONS
    arm: Unkeyed[str]
    probe: Ref
    log: tuple[str, ...]
    not_log: tuple[str, ...]
    threads: int | None
    batch_threads: int | None
