"""The backend_ops stage."""

import re

from llama_assay.llamacpp import backends, building
from llama_assay.plan.context import Context
from llama_assay.stages.backend_ops import FUSED, RUNS, BackendOpsRecipe, OfOperation, Runs, Try
from llama_assay.stages.cases import Side
from llama_assay.stages.cases.evidence import CASES, CasesEvidence
from llama_assay.stages.cases.sides import variables
from llama_assay.system import environment
from llama_assay.system.process import Command
from llama_assay.system.progress import Status

_COUNT = re.compile(r"^ *(\d+)/(\d+) tests passed", re.M)
_NONE = re.compile("no test case matches|^ *0/0 tests passed", re.M)
_MOST_SECONDS = 3 * 3600


def make(recipe: BackendOpsRecipe, context: Context) -> None:
    evidence = CasesEvidence.read(context.folder(recipe.cases) / CASES)
    changed = recipe.ops or [tally.op for tally in evidence.tallies if tally.reaching]
    ops = [op for fusion in changed for op in fusion.split("+")]
    ops += [FUSED + fusion.partition("+")[0] for fusion in changed if "+" in fusion]
    ops = [] if evidence.same_code else list(dict.fromkeys(ops)) or [""]
    found = tuple(_of_operation(op, recipe, context) for op in ops)
    Runs(operations=found).write(context.draft.folder / RUNS)


def _of_operation(op: str, recipe: BackendOpsRecipe, context: Context) -> OfOperation:
    if not (first := _try(op, recipe.sides[1], recipe.device, context)).fault:
        return OfOperation(op=op, tries=(first,))
    baseline, second = (_try(op, side, recipe.device, context) for side in recipe.sides)
    return OfOperation(op=op, tries=(first, second), baseline=baseline)


def _try(op: str, side: Side, device: str, context: Context) -> Try:
    argv = [str(context.programs(side.build) / building.BACKEND_OPS), "test"]
    argv += [] if device == backends.ANY_DEVICE else ["-b", device or "CPU"]
    # Its tests of fusions have names of their own, such as RMS_NORM_MUL_ADD.
    name = op.removeprefix(FUSED)
    argv += ["-o", op if name == op else f".*{name}_.*|.*_{name}"] if op else []
    env = environment.for_arm(folder := context.empty_folder()) | variables(side, device, context)
    command = Command(tuple(argv), env, folder, timeout=_MOST_SECONDS)
    ended = context.log.attempt(command, lambda _: Status(op or "all operations"))
    counts = [(int(passed), int(total)) for passed, total in _COUNT.findall(ended.stdout)]
    passed, total = (sum(each[n] for each in counts) for n in (0, 1))
    if passed < total:
        fault = f"{total - passed:,} of {total:,} failed"
    else:
        fault = "" if not total and _NONE.search(ended.output) else ended.fault or ""
    return Try(passed=passed, total=total, fault=fault)
