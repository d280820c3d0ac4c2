"""Checking every timed shape: operation by operation under the hook, or else by logits alone."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from llama_assay.drivers.runner import Runner
from llama_assay.llamacpp import bench, spelling
from llama_assay.plan.context import Context
from llama_assay.plan.launch import Launch, Run, Shape
from llama_assay.stages.hook.preload import NotAttached, library
from llama_assay.stages.output import AGAIN, SHAPES, Batches, ShapesCheck, ShapesRecipe
from llama_assay.stages.output.logits import Logits, Uncheckable
from llama_assay.stages.output.pairing import Events, Unshared, run_pair
from llama_assay.stages.output.run import by_arguments, prefix_of
from llama_assay.stages.output.script import SEQUENCES, SMALL, ScriptLine, script, title
from llama_assay.system.process import Finished
from llama_assay.verdicts.precision import precision

_LONGEST_WITHOUT_HOOK = 2048


def make(recipe: ShapesRecipe, context: Context) -> None:
    runner = Runner(recipe.setup, context)
    for number, runs in enumerate(by_arguments(recipe.setup.runs)):
        folder = context.draft.folder / str(number)
        check_shapes(recipe, runner, runs, folder, prefix_of(runs[0], recipe.setup))
    runner.check_files([recipe.baseline, recipe.launch])


def check_shapes(
    recipe: ShapesRecipe, runner: Runner, runs: Sequence[Run], folder: Path, prefix: str = ""
) -> None:
    """The runs have the same arguments. `prefix` goes before the name of each section."""
    folder.mkdir()
    starts = (runner.start(recipe.launch, run, "time") for run in runs)
    shapes = [shape for start in starts for shape in runner.driver.shapes(start)]
    try:
        check = _under_the_hook(recipe, runner, runs[0], shapes, folder)
    except NotAttached as reason:
        (folder / AGAIN).unlink(missing_ok=True)
        sections = tuple(_by_logits(recipe, runner, runs[0], shapes))
        check = ShapesCheck(sections=sections, fallback=str(reason))
    named = (each.model_copy(update={"name": prefix + each.name}) for each in check.sections)
    check.model_copy(update={"sections": tuple(named)}).write(folder / SHAPES)


def _under_the_hook(
    recipe: ShapesRecipe, runner: Runner, run: Run, shapes: list[Shape], folder: Path
) -> ShapesCheck:
    hooks = [library(hook, runner.context) for hook in recipe.hooks]
    starts = [runner.start(launch, run, "time") for launch in (recipe.baseline, recipe.launch)]

    def against_itself(lines: Sequence[ScriptLine]) -> Events:
        runner.context.log.note("the baseline against itself, to see whether it fails too")
        twins = [runner.start(recipe.baseline, run, "time") for _ in starts]
        return run_pair(twins, [hooks[0]] * 2, lines, runner.context.empty_folder())

    def attempt(*, shared: bool) -> ShapesCheck:
        events = run_pair(starts, hooks, lines := script(shapes, shared=shared), folder)
        if events.failure:
            alike = recipe.baseline == recipe.launch
            events = events.blamed(events if alike else against_itself(lines))
        if events.failure:
            problem = f"with {lines[events.line].what or 'a new context'}, {events.failure}"
            runner.crashed(Finished("", "", 0, None, events.failure), starts[1], problem)
        sections = tuple(_sections(lines, events))
        deep = {line.section for line in lines if re.fullmatch("depth [1-9].*", line.text)}
        off = {each.name for each in sections if each.precision in ("approximate", "wrong")}
        if off and off <= deep:
            # The arm may only keep its cache in another form, and so misread the baseline's.
            raise Unshared
        return ShapesCheck(
            sections=sections, fallback=events.blind, by_its_own_doing=events.arm_alone_is_blind
        )

    try:
        return attempt(shared=True)
    except Unshared:
        runner.context.log.note("again, with each side computing its own depth")
        return attempt(shared=False)


def _sections(lines: Sequence[ScriptLine], events: Events) -> Iterator[Batches]:
    if events.failure or events.unchecked:
        line = lines[events.line]
        wrong = events.failure and f"with {line.what or 'a new context'}, {events.failure}"
        yield Batches(name=line.section, wrong=wrong, unchecked=events.unchecked)
        return
    exact = not (events.blind or events.recut or any(d.error for d in events.differences))
    for name in dict.fromkeys(line.section for line in lines):
        numbers = {n for n, line in enumerate(lines) if line.section == name}
        scores = {n: score for n, score in events.scores.items() if n in numbers}
        tokens = sum(score["scored"] for score in scores.values())
        found, node = precision([each for each in events.differences if each.line in numbers])
        racy = next((lines[n].what for n, score in scores.items() if exact and score["unlike"]), "")
        yield Batches(
            name=name,
            tokens=int(tokens),
            kl_divergence=max(0, sum(score["divergence"] for score in scores.values()) / tokens),
            top_token_agreement=sum(score["agreeing"] for score in scores.values()) / tokens,
            precision=None if events.blind else found,
            node=None if events.blind else node,
            batch=lines[node.line].what if node else "",
            wrong=racy
            and f"with {racy}, each operation is right by itself and the logits are not: "
            "threads race between two operations",
        )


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
