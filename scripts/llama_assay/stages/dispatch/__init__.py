"""Counting entries into kernels, in runs of their own that are never timed."""

from typing import Literal

from llama_assay.plan.launch import Launch, Setup
from llama_assay.plan.planned import StagePlan
from llama_assay.records import Record
from llama_assay.stages.tables import Row
from llama_assay.store.keys import Recipe, Ref
from llama_assay.verdicts.evidence import DISPATCH


class DispatchRecipe(Recipe):
    stage: Literal["dispatch"] = "dispatch"
    setup: Setup
    launch: Launch
    symbols: tuple[str, ...]
    label: str


class KernelExpectation(Record):
    workload: str
    group: str
    entered: bool


class TracePlan(StagePlan):
    aspect = DISPATCH
    trace: Ref
    own_symbols: tuple[str, ...]
    """The study's patterns, where it does not take llama.cpp's kernels."""
    kernels: tuple[KernelExpectation, ...]
    must_die: bool


class DispatchRow(Row, table="dispatch"):
    experiment: str
    cpu: str
    workload: str
    arm: str
    status: str
    symbol: str = ""
    family: str = ""
    hits: int | None = None
    output: str
    reason: str = ""


class LevelsRow(Row, table="levels"):
    experiment: str
    cpu: str
    workload: str
    arm: str
    built: str = ""
    selected: str = ""
    entered: str = ""
    subject: str = ""
    verdict: str
    reason: str
    output: str


class CompatibilityRow(Row, table="compatibility"):
    experiment: str
    cpu: str
    arm: str
    build: str
    result: str
    function: str = ""
    reason: str = ""


class BackendRow(Row, table="backends"):
    experiment: str
    workload: str
    arm: str
    backend: str
    op: str
    nodes: int
