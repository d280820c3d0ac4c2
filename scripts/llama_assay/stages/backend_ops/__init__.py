"""An arm's own test-backend-ops, for the operations that its cases have found to be changed."""

from typing import Literal

from llama_assay.plan.planned import StagePlan
from llama_assay.records import Record
from llama_assay.stages.cases import Side
from llama_assay.store.keys import Recipe, Ref

RUNS = "runs.json"
FUSED = "fused "
"""Before an operation's name, it stands for the tests of its fusions."""


class BackendOpsRecipe(Recipe):
    stage: Literal["backend_ops"] = "backend_ops"
    sides: tuple[Side, Side]
    cases: Ref
    ops: tuple[str, ...]
    device: str


class BackendOpsPlan(StagePlan):
    jobs: tuple[Ref, ...]
    """None where ggml is the baseline's."""


class Try(Record):
    passed: int
    total: int
    fault: str
    """How it ended, unless all went well."""


class OfOperation(Record):
    op: str
    """Empty for all of them."""
    tries: tuple[Try, ...]
    """Its inputs are random, so after a failure there is a second."""
    baseline: Try | None = None
    """Only after a failure."""


class Runs(Record):
    operations: tuple[OfOperation, ...]
