"""The check of logits that no hook touches: one batch, and single tokens."""

from collections import defaultdict
from collections.abc import Iterable

from llama_assay.drivers.runner import Runner
from llama_assay.llamacpp import bench, perplexity
from llama_assay.llamacpp.building import PERPLEXITY
from llama_assay.plan.context import Context
from llama_assay.plan.launch import Run, Setup
from llama_assay.plan.metrics import DECODE, PREFILL
from llama_assay.records import Record
from llama_assay.stages.output import OutputRecipe
from llama_assay.stages.output.logits import Illegal, Logits, Uncheckable

CHECK = "output.json"

_SIZES = {PREFILL: 256, DECODE: 128}
# 128 tokens are the fewest that KleidiAI shares between SME and NEON.
_EMULATED_SIZES = {PREFILL: 128, DECODE: 32}


class Pass(Record):
    phase: str
    tokens: int
    score: perplexity.Score


class OutputCheck(Record):
    passes: tuple[Pass, ...] = ()
    unchecked: str | None = None
    """Why this pair of arms cannot be compared."""
    illegal: bool = False


def make(recipe: OutputRecipe, context: Context) -> None:
    runner = Runner(recipe.setup, context)
    logits = Logits(runner, recipe.baseline, recipe.launch, recipe.plain)
    sizes = _EMULATED_SIZES if recipe.launch.emulator else _SIZES
    try:
        passes = [
            # Batches of one token go through the decode kernels.
            Pass(
                phase=f"{prefix_of(run, recipe.setup)}{phase}",
                tokens=size,
                score=logits.compare(run, size, ["-ub", "1"] * (phase == DECODE)),
            )
            for run, *_ in by_arguments(recipe.setup.runs)
            for phase, size in sizes.items()
        ]
        check = OutputCheck(passes=tuple(passes))
    except Illegal:
        check = OutputCheck(unchecked=f"{PERPLEXITY} dies of an illegal instruction", illegal=True)
    except Uncheckable as reason:
        context.log.note(f"the logits are not compared: {reason}")
        check = OutputCheck(unchecked=str(reason))
    runner.check_files([recipe.baseline, recipe.launch])
    check.write(context.draft.folder / CHECK)


def prefix_of(run: Run, setup: Setup) -> str:
    """What tells the checks of a matrix's cells apart."""
    own = [run.model_name, f"t{run.threads}" if run.threads else ""]
    varied = len({(each.model, each.threads) for each in setup.runs}) > 1
    return f"{' '.join(filter(None, own))}, " if varied else ""


def by_arguments(runs: Iterable[Run]) -> list[list[Run]]:
    """Runs that differ in their sizes and depths alone can be checked in one process."""
    groups: defaultdict[object, list[Run]] = defaultdict(list)
    for run in runs:
        groups[bench.without_depth(run.args), run.files, run.model, run.threads].append(run)
    return list(groups.values())
