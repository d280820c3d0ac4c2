"""A change to llama.cpp's own code, checked with the caches and at a depth that nobody has timed.

Cases see ggml alone. What fills a mask or sizes a view shows only in a model. A tiny one will do.
"""

from collections.abc import Iterator
from pathlib import Path

from llama_assay.drivers.runner import Runner
from llama_assay.plan.context import Context
from llama_assay.plan.inputs import Fetched, UserFile
from llama_assay.plan.launch import Launch, Run, Shape
from llama_assay.stages.model.random_llama import write_model
from llama_assay.stages.output import OutputRecipe
from llama_assay.store.keys import Ref

DEEP = Shape(depth=1100, generate=3)
_EXPERTS = 4


def on_a_file(recipe: OutputRecipe, model: Path, context: Context) -> OutputRecipe:
    def on_it(launch: Launch) -> Launch:
        return launch.model_copy(update={"model": fetched(model, context)})

    sides = {"baseline": on_it(recipe.baseline), "launch": on_it(recipe.launch)}
    return recipe.model_copy(update=sides)


def fetched(model: Path, context: Context) -> Fetched:
    file = UserFile(sha256=context.results.digests.of(model), path=str(model))
    return Fetched(artifact=Ref(stage="local", key=str(model)), local=(file,))


def checks(recipe: OutputRecipe, runner: Runner) -> Iterator[tuple[OutputRecipe, Run, str]]:
    """Each with its title."""
    write_model(model := runner.context.draft.folder / "tiny.gguf", 0, _EXPERTS)
    tiny, driver = on_a_file(recipe, model, runner.context), runner.driver
    for args in driver.other_caches:
        text, traffic = driver.prompt(0, None), recipe.setup.runs[0].traffic
        run = Run(generate=DEEP.generate, text=text, args=args, traffic=traffic)
        yield tiny, run, f"a tiny model with {' '.join(args)}, "
