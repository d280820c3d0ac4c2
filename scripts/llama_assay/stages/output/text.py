"""The text that a program generates at a fixed seed.

The hook's sampling.c gives the arm's sampler the baseline's logits.
So rounding cannot change its text.
"""

from pathlib import Path

from llama_assay.drivers.runner import Runner
from llama_assay.plan.context import Context
from llama_assay.plan.launch import Launch, Run
from llama_assay.records import Packed, Record
from llama_assay.stages.hook.preload import NotAttached, hooked, library_for_graphs
from llama_assay.stages.output import TEXTS, TextRecipe
from llama_assay.stages.output.pairing import events
from llama_assay.stages.stored import Stored
from llama_assay.store.keys import Ref
from llama_assay.text import redact
from llama_assay.verdicts.outputs import Score


class Generated(Record):
    """In one run. A server has a text for each request."""

    baseline: tuple[str, ...]
    arm: tuple[str, ...]
    control: tuple[str, ...] | None
    """The baseline's once more, if the arm's differ."""
    scores: tuple[Score, ...]
    """Of the arm's own logits, for each token at which it was given the baseline's."""


class TextEvidence(Packed):
    runs: tuple[Generated, ...] = ()
    """None without the hook. The timed rounds' texts are compared all the same."""


def read_texts(ref: Ref, stored: Stored) -> tuple[Generated, ...]:
    return stored.read(TextEvidence, stored.file(ref, TEXTS)).runs


def make(recipe: TextRecipe, context: Context) -> None:
    runner = Runner(recipe.setup, context)
    try:
        hooks = [library_for_graphs(hook, context) for hook in recipe.hooks]
    except NotAttached as reason:
        context.log.note(str(reason))
        TextEvidence().write(context.draft.folder / TEXTS)
        return
    runs = tuple(_compare(recipe, runner, run, hooks) for run in recipe.setup.runs)
    runner.check_files([recipe.baseline, recipe.launch])
    TextEvidence(runs=runs).write(context.draft.folder / TEXTS)


def _compare(recipe: TextRecipe, runner: Runner, run: Run, hooks: list[Path]) -> Generated:
    folder = runner.context.empty_folder()

    def generate(launch: Launch, hook: Path, side: str) -> tuple[str, ...]:
        start = runner.start(launch, run, "text")
        with runner.command(start) as command:
            following = hooked(command, hook, {"logits": folder, "side": side})
            finished = runner.driver.execute(following, start)
        runner.read(finished, start, f"the {side}")
        return tuple(map(redact, runner.driver.texts(finished)))

    theirs = generate(recipe.baseline, hooks[0], "baseline")
    ours = generate(recipe.launch, hooks[1], "arm")
    return Generated(
        baseline=theirs,
        arm=ours,
        scores=tuple(Score(**event) for event in events(folder, "arm") if "scored" in event),
        control=None if ours == theirs else generate(recipe.baseline, hooks[0], "baseline"),
    )
