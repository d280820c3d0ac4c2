"""Which fast path a model's weights reach."""

from typing import Literal

from llama_assay.llamacpp.fastpaths_cpu import TargetCpu
from llama_assay.plan.inputs import BuildUse, Fetched, UserFile
from llama_assay.plan.planned import PlannedBuild, StagePlan
from llama_assay.stages.tables import Row
from llama_assay.store.keys import Recipe, Ref, Unkeyed
from llama_assay.system.facts import Cpu


class ScanRecipe(Recipe):
    maker = "run:make_scan"
    any_host = True
    stage: Literal["scan"] = "scan"
    model: Fetched


class LoadRecipe(Recipe):
    maker = "run:make_load"
    stage: Literal["load"] = "load"
    model: Fetched
    build: BuildUse
    cpu: Cpu


class AuditRecipe(Recipe):
    maker = "run:make_audit"
    any_host = True
    stage: Literal["audit"] = "audit"
    references: Unkeyed[tuple[str, ...]]
    names: tuple[str, ...]
    files: tuple[UserFile, ...]
    label: str


class ScanPlan(StagePlan):
    model: str
    scan: Ref
    build: PlannedBuild | None
    load: Ref | None
    cpus: tuple[str, ...]
    emulated: TargetCpu | None = None


class AuditPlan(StagePlan):
    audit: Ref
    commit: str | None
    cpus: tuple[str, ...]


class FastPathsRow(Row, table="models"):
    model: str
    cpu: str
    commit: str = ""
    bytes: int | None = None
    types: str = ""
    kleidiai: float | None = None
    amx: float | None = None
    repack: float | None = None
    neither: float | None = None
    evidence: str = ""
    verified: str = ""
    reason: str = ""
    advice: str = ""
    transferred: int | None = None
    bits_per_weight: float | None = None


class AuditedRow(FastPathsRow, table="audit"):
    """The same columns, for a model that is not the study's."""
