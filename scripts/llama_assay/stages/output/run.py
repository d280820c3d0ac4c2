"""Checking every timed shape: operation by operation under the hook, or else by logits alone."""

from collections.abc import Sequence
from pathlib import Path

from llama_assay.drivers.runner import Runner
from llama_assay.llamacpp import bench, building
from llama_assay.plan.context import Context
from llama_assay.plan.launch import Launch, Run, Shape
from llama_assay.stages.hook.preload import NotAttached, library_for_graphs
from llama_assay.stages.model import is_stand_in
from llama_assay.stages.output import AGAIN, EVIDENCE, OutputRecipe, other_caches
from llama_assay.stages.output.groups import by_arguments, prefix_of, timed_shapes
from llama_assay.stages.output.pairing import ArmNotAttached, NotStarted, run_pair, write_again
from llama_assay.stages.output.perplexity import IllegalInstruction, Logits
from llama_assay.stages.output.script import script, with_own_depths
from llama_assay.system.process import Finished
from llama_assay.verdicts import outputs
from llama_assay.verdicts.outputs import Batches, Failure, OutputEvidence, Pairing, ScriptLine

# A ring holds the window and a micro-batch, rounded up to 256 cells.
_RING_PADDING = 256 + 8


def make(recipe: OutputRecipe, context: Context) -> None:
    runner = Runner(recipe.setup, context)
    for number, runs in enumerate(by_arguments(recipe.setup.runs)):
        folder = context.draft.folder / str(number)
        check_output(recipe, runner, runs, folder, prefix := prefix_of(runs[0], recipe.setup))
        found = outputs.assess(OutputEvidence.read(folder / EVIDENCE)).sections
        if {each.precision for each in found} <= {"identical", "rounding"} and not any(
            each.wrong for each in found
        ):
            context.log.say(f"{prefix}no operation of the model is off")
    others = other_caches.checks(recipe, runner) if recipe.other_caches else ()
    for number, (check, run, title) in enumerate(others):
        lines = script_for(check, runner, run, [other_caches.DEEP])
        folder = context.draft.folder / f"tiny-{number}"
        check_if_it_can_run(check, runner, run, lines, folder, title)
    runner.check_files([recipe.baseline, recipe.launch])


def check_if_it_can_run(
    recipe: OutputRecipe,
    runner: Runner,
    run: Run,
    lines: Sequence[ScriptLine],
    folder: Path,
    prefix: str,
) -> OutputEvidence | None:
    """Nobody has asked for this model and these flags, so a commit need not take them."""
    folder.mkdir()
    try:
        evidence = _under_the_hook(recipe, runner, run, lines, folder)
    except (NotAttached, NotStarted) as reason:
        runner.context.log.note(f"{prefix}{reason}")
        if not (isinstance(reason, NotStarted) and reason.is_the_arms_crash):
            return None
        failure = Failure(kind="arm", line=0, text=reason.finished.describe("it"))
        pairing = Pairing(lines=tuple(lines), failure=failure)
        try:
            control = _twins(recipe, runner, run, lines[:1])
        except (NotAttached, NotStarted):
            return None
        evidence = OutputEvidence(attempts=(pairing,), control=control)
    if evidence.control and outputs.instability(evidence.control):
        return None
    if any(each.failure and each.failure.kind == "baseline" for each in evidence.attempts):
        return None
    evidence.model_copy(update={"prefix": prefix}).write(folder / EVIDENCE)
    return evidence


def check_output(
    recipe: OutputRecipe, runner: Runner, runs: Sequence[Run], folder: Path, prefix: str = ""
) -> None:
    """The runs have the same arguments. `prefix` goes before the name of each section."""
    folder.mkdir()
    shapes = timed_shapes(recipe.launch, runner, runs)
    try:
        lines = script_for(recipe, runner, runs[0], shapes)
        evidence = _under_the_hook(recipe, runner, runs[0], lines, folder)
    except NotAttached as reason:
        (folder / AGAIN).unlink(missing_ok=True)
        evidence = _without_the_hook(recipe, runner, runs[0], shapes, reason)
    evidence.model_copy(update={"prefix": prefix}).write(folder / EVIDENCE)


def _under_the_hook(
    recipe: OutputRecipe, runner: Runner, run: Run, lines: Sequence[ScriptLine], folder: Path
) -> OutputEvidence:
    if recipe.launch.emulator:
        raise NotAttached("an emulated run has no hook")
    context, hooks = runner.context, [library_for_graphs(recipe.hooks[0], runner.context)]
    try:
        hooks.append(library_for_graphs(recipe.hooks[1], context))
    except NotAttached as reason:
        raise ArmNotAttached(reason) from None
    starts = [runner.start(launch, run, "time") for launch in (recipe.baseline, recipe.launch)]
    attempts = [run_pair(runner, starts, hooks, lines)]
    if outputs.may_misread_the_depth(attempts[0]):
        context.log.note("again, with each side computing its own depth")
        attempts.append(run_pair(runner, starts, hooks, with_own_depths(lines)))
    pairings, control = outputs.standing(attempts), None
    write_again(runner, starts, hooks, pairings[0], folder)
    for pairing in pairings:
        other_build = recipe.baseline.build != recipe.launch.build
        if not (accused := outputs.accusation(pairing, other_build=other_build)):
            continue
        tell = context.log.note if outputs.has_drifted(pairing) else context.log.say
        tell(f"under suspicion: {accused.name}")
        alike = recipe.baseline == recipe.launch
        control = pairing if alike else _against_itself(recipe, runner, run, pairing, accused)
        if pairing.failure and not outputs.instability(control):
            runner.crashed(
                Finished("", "", 0, None, pairing.failure.text), starts[1], accused.wrong
            )
        break
    rounded = None
    if drifted := next(filter(outputs.has_drifted, pairings), None):
        context.log.note("the baseline with other rounding, to see how far that moves its logits")
        halves = ["halves"] if any(each.halves for each in drifted.differences) else []
        rounded = _twins(recipe, runner, run, drifted.lines, "rounding", *halves)
    return OutputEvidence(attempts=tuple(attempts), control=control, rounded=rounded)


def script_for(
    recipe: OutputRecipe, runner: Runner, run: Run, shapes: Sequence[Shape]
) -> list[ScriptLine]:
    """A cache that was loaded is compact. A sliding window's ring wraps only some tokens later."""
    own = bench.micro_batch(runner.user_arguments(recipe.launch, run)) + _RING_PADDING
    differs = llama_differs(recipe.baseline, recipe.launch, runner.context)
    # It would double the time of a stand-in's check, and cases have such batches too.
    with_long = not is_stand_in(recipe.launch.on(run).model)
    return script(shapes, own if differs else 0, with_long=with_long)


def llama_differs(one: Launch, other: Launch, context: Context) -> bool:
    libraries = []
    for build in filter(None, (one.build, other.build)):
        files = [Path(each.path) for each in build.local] or context.programs(build).iterdir()
        own = filter(building.is_libllama, files)
        libraries.append({context.results.digests.of(file) for file in own})
    return libraries[:1] != libraries[1:]


def _against_itself(
    recipe: OutputRecipe, runner: Runner, run: Run, pairing: Pairing, accused: Batches
) -> Pairing:
    """The baseline on both sides, as far as the first section that speaks against the arm."""
    runner.context.log.note("the baseline against itself, to see whether it fails too")
    last = max(n for n, line in enumerate(pairing.lines) if line.section == accused.name)
    return _twins(recipe, runner, run, pairing.lines[: last + 1])


def _twins(
    recipe: OutputRecipe, runner: Runner, run: Run, lines: Sequence[ScriptLine], *switches: str
) -> Pairing:
    twins = [runner.start(recipe.baseline, run, "time") for _ in range(2)]
    hook = library_for_graphs(recipe.hooks[0], runner.context)
    return run_pair(runner, twins, [hook, hook], lines, *switches)


def _without_the_hook(
    recipe: OutputRecipe, runner: Runner, run: Run, shapes: list[Shape], reason: NotAttached
) -> OutputEvidence:
    logits = Logits(runner, recipe.baseline, recipe.launch, recipe.plain)
    try:
        found = tuple(logits.of_shapes(run, shapes))
    except IllegalInstruction:
        return OutputEvidence(not_attached=str(reason), illegal_instruction=True)
    return OutputEvidence(
        not_attached=str(reason),
        baseline_attached=isinstance(reason, ArmNotAttached),
        by_logits=found,
    )
