"""Small graphs of the operations that an arm changes, run on its build and on the baseline's."""

from typing import Literal

from llama_assay.plan.inputs import BuildUse
from llama_assay.plan.launch import Emulator
from llama_assay.plan.planned import StagePlan
from llama_assay.records import Record
from llama_assay.stages.tables import Row
from llama_assay.store.keys import Recipe, Ref
from llama_assay.system.facts import Cpu, Device
from llama_assay.verdicts.evidence import OUTPUT


class Side(Record):
    """All of an arm that a case can tell from another arm."""

    build: BuildUse
    env: tuple[tuple[str, str], ...]
    devices: tuple[Device, ...] = ()


class CasesRecipe(Recipe):
    stage: Literal["cases"] = "cases"
    sides: tuple[Side, Side]
    """The baseline and the arm, as they are built for this machine."""
    harnesses: tuple[Ref, Ref]
    counted: Ref | None
    upstream: Ref
    cpu: Cpu
    isa: str
    """Empty for this machine's."""
    emulator: Emulator | None
    env: tuple[tuple[str, str], ...]
    """What that instruction set needs."""
    ops: tuple[str, ...]
    threads: tuple[int, ...]
    budget: float | None
    seed: int | None
    label: str
    device: str = ""
    """The GPU to run on, by ggml's name for it. Empty for the CPU."""

    @property
    def backends(self) -> list[str]:
        gpus = dict.fromkeys(each.backend for each in self.sides[1].devices)
        return list(gpus) if self.device else ["CPU"]


class CasesPlan(StagePlan):
    aspect = OUTPUT
    jobs: tuple[Ref, ...]
    """First where the arm does most of its work. Other instruction sets come last."""
    alone: bool
    """Whether no model checks the arm."""
    granted: bool
    """Whether the study names a tolerance."""
    waived: bool
    """Whether it accepts changed code that never ran."""
    left_out: str = ""
    """Why the instruction sets that its change is for do not run."""


class CaseRow(Row, table="cases"):
    experiment: str
    arm: str
    op: str
    type: str
    cases: int
    failed: int
    seed: int
    example: str
    command: str
    isa: str
    finding: str
    reaching: int
    upstream: int
    widths: str
    threads: str
    device: str = ""
