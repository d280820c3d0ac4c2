"""Checking every timed shape: operation by operation under the hook, or else by logits alone."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from llama_assay.drivers.runner import Runner
from llama_assay.llamacpp import bench, spelling
from llama_assay.plan.context import Context
from llama_assay.plan.launch import Launch, Run, Shape
from llama_assay.stages.hook.preload import NotAttached, library
from llama_assay.stages.output import AGAIN, EVIDENCE, ShapesRecipe
from llama_assay.stages.output.logits import Logits, Uncheckable
from llama_assay.stages.output.pairing import ArmNotAttached, run_pair, write_again
from llama_assay.stages.output.run import by_arguments, prefix_of
from llama_assay.stages.output.script import SEQUENCES, SMALL, script, title
from llama_assay.system.process import Finished
from llama_assay.verdicts import outputs
from llama_assay.verdicts.outputs import Batches, Pairing, ShapesEvidence

_LONGEST_WITHOUT_HOOK = 2048


def make(recipe: ShapesRecipe, context: Context) -> None:
    runner = Runner(recipe.setup, context)
    for number, runs in enumerate(by_arguments(recipe.setup.runs)):
        folder = context.draft.folder / str(number)
        check_shapes(recipe, runner, runs, folder, prefix_of(runs[0], recipe.setup))
    runner.check_files([recipe.baseline, recipe.launch])


def timed_shapes(launch: Launch, runner: Runner, runs: Sequence[Run]) -> list[Shape]:
    starts = (runner.start(launch, run, "time") for run in runs)
    return [shape for start in starts for shape in runner.driver.shapes(start)]


def check_shapes(
    recipe: ShapesRecipe, runner: Runner, runs: Sequence[Run], folder: Path, prefix: str = ""
) -> None:
    """The runs have the same arguments. `prefix` goes before the name of each section."""
    folder.mkdir()
    shapes = timed_shapes(recipe.launch, runner, runs)
    try:
        evidence = _under_the_hook(recipe, runner, runs[0], shapes, folder)
    except NotAttached as reason:
        (folder / AGAIN).unlink(missing_ok=True)
        evidence = ShapesEvidence(
            not_attached=str(reason),
            baseline_attached=isinstance(reason, ArmNotAttached),
            by_logits=tuple(_by_logits(recipe, runner, runs[0], shapes)),
        )
    evidence.model_copy(update={"prefix": prefix}).write(folder / EVIDENCE)


def _under_the_hook(
    recipe: ShapesRecipe, runner: Runner, run: Run, shapes: list[Shape], folder: Path
) -> ShapesEvidence:
    context, hooks = runner.context, [library(recipe.hooks[0], runner.context)]
    try:
        hooks.append(library(recipe.hooks[1], context))
    except NotAttached as reason:
        raise ArmNotAttached(reason) from None
    starts = [runner.start(launch, run, "time") for launch in (recipe.baseline, recipe.launch)]
    attempts = [run_pair(starts, hooks, script(shapes, shared=True))]
    if outputs.may_misread_the_depth(attempts[0]):
        context.log.note("again, with each side computing its own depth")
        attempts.append(run_pair(starts, hooks, script(shapes, shared=False)))
    pairings, control = outputs.standing(attempts), None
    write_again(starts, hooks, pairings[0].lines, folder)
    for pairing in pairings:
        other_build = recipe.baseline.build != recipe.launch.build
        if not (accused := outputs.accusation(pairing, other_build=other_build)):
            continue
        alike = recipe.baseline == recipe.launch
        control = pairing if alike else _against_itself(recipe, runner, run, pairing, accused)
        if pairing.failure and not outputs.instability(control):
            runner.crashed(
                Finished("", "", 0, None, pairing.failure.text), starts[1], accused.wrong
            )
        break
    return ShapesEvidence(attempts=tuple(attempts), control=control)


def _against_itself(
    recipe: ShapesRecipe, runner: Runner, run: Run, pairing: Pairing, accused: Batches
) -> Pairing:
    """The baseline on both sides, as far as the first section that speaks against the arm."""
    runner.context.log.note("the baseline against itself, to see whether it fails too")
    last = max(n for n, line in enumerate(pairing.lines) if line.section == accused.name)
    twins = [runner.start(recipe.baseline, run, "time") for _ in range(2)]
    hook = library(recipe.hooks[0], runner.context)
    return run_pair(twins, [hook, hook], pairing.lines[: last + 1])


def _by_logits(
    recipe: ShapesRecipe, runner: Runner, run: Run, shapes: list[Shape]
) -> Iterator[Batches]:
    logits = Logits(runner, recipe.baseline, recipe.launch)
    wanted: dict[str, tuple[int, list[str], int]] = {SMALL: (64, ["-ub", "7"], 1)}
    for shape in shapes:
        if shape.sequences > 1:
            wanted[SEQUENCES] = (64, [], min(shape.sequences, 8))
        elif shape.tokens > _LONGEST_WITHOUT_HOOK:
            beyond = f"without the hook, nothing is checked beyond {_LONGEST_WITHOUT_HOOK} tokens"
            yield Batches(name=title(shape), unchecked=beyond)
        else:
            wanted[title(shape)] = (max(shape.tokens, 32), ["-ub", str(shape.prompt or 1)], 1)
    defaults = _default_flags(recipe.launch, runner, run)
    for name, (size, flags, sequences) in wanted.items():
        try:
            score = logits.compare(run, size, [*flags, *defaults], sequences)
        except Uncheckable as reason:
            yield Batches(name=name, unchecked=str(reason))
            return
        measured = score.model_dump(include={"kl_divergence", "top_token_agreement"})
        yield Batches(name=name, tokens=size * sequences, **measured)


def _default_flags(launch: Launch, runner: Runner, run: Run) -> list[str]:
    """llama-bench's defaults for attention and for GPUs need not be those of llama-perplexity."""
    given, settings = set(runner.user_arguments(launch, run)), runner.driver.settings
    wanted = [
        name for name in ("flash_attn", "n_gpu_layers") if given.isdisjoint(settings.get(name, ()))
    ]
    if "n_gpu_layers" not in settings or not wanted:
        return []
    brief = run.model_copy(update={"prompt": 0, "generate": 1})
    reported = runner.run(runner.start(launch, brief, "probe"), "the arm")[1].settings
    on = spelling.attention(reported.get("flash_attn", "auto"))
    flags = ["-fa", "on" if on else "off"] if "flash_attn" in wanted and on is not None else []
    if "n_gpu_layers" in wanted and bench.uses_gpu(reported):
        layers = reported.get("n_gpu_layers", "")
        flags += ["-ngl", layers if layers.isdecimal() else "999"]
    return flags
