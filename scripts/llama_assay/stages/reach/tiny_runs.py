"""Looking for a tiny model that reaches what the workloads do not, and checking its output."""

import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from llama_assay.drivers.runner import Runner
from llama_assay.llamacpp import building
from llama_assay.plan.context import PROGRAMS
from llama_assay.plan.inputs import Fetched
from llama_assay.plan.launch import Run
from llama_assay.stages.build.run import compile_targets, configured, copy_out
from llama_assay.stages.counted import TinyRun
from llama_assay.stages.output.other_caches import fetched, on_a_file
from llama_assay.stages.output.run import check_output
from llama_assay.stages.reach import ReachRecipe
from llama_assay.stages.reach.tiny_models import TinyModel, tiny_models
from llama_assay.system.progress import Status

_MOST_CHECKS = 4
_SIZES = ((0, 4), (67, 0))

Trial = Callable[[Fetched, Sequence[Run]], set[int]]
"""The numbers of the hunks that run with this model."""


class TinyRuns:
    def __init__(self, recipe: ReachRecipe, runner: Runner, trial: Trial) -> None:
        self._recipe, self._runner, self._trial = recipe, runner, trial
        self._context = runner.context

    def find(self, texts: Mapping[int, str], types: Sequence[str]) -> dict[int, TinyRun]:
        """`texts` has the code of each hunk that never ran, by number. `types` may reach them."""
        found: dict[int, TinyRun] = {}
        if not (texts and self._runner.driver.program):
            return found
        context, missed = self._context, set(texts)
        tools, programs = context.empty_folder() / PROGRAMS, [self._recipe.setup.program]
        with configured(self._recipe.build, context, afresh=False) as tree:
            copy_out(compile_targets(tree, (), [*programs, building.QUANTIZE], context), tools)
        if not (tools / building.QUANTIZE).exists():
            return found
        change = " ".join(texts.values())
        for model in tiny_models(tools / building.QUANTIZE, change, types, context):
            context.log.progress.show(Status(f"looking for a run that reaches it: {model.title}"))
            paths = [(), *self._runner.driver.other_paths]
            runs = [self._tiny_run(size, args) for args in paths for size in _SIZES]
            file = fetched(model.path, context)
            if missed.isdisjoint(self._trial(file, runs)):
                continue
            for run in runs:
                if reached := missed & self._trial(file, [run]):
                    found |= dict.fromkeys(
                        reached, self._keep(model, run, len(set(found.values())))
                    )
                    missed -= reached
                if not missed:
                    return found
        return found

    def _tiny_run(self, size: tuple[int, int], args: tuple[str, ...]) -> Run:
        """A server keeps its requests, which mix both phases."""
        prompt, generate = size
        text, traffic = self._runner.driver.prompt(prompt, None), self._recipe.setup.runs[0].traffic
        return Run(prompt=prompt, generate=generate, text=text, args=args, traffic=traffic)

    def _keep(self, model: TinyModel, run: Run, number: int) -> TinyRun:
        """Keep the model, and check the output on it."""
        folder = self._context.draft.folder
        kept = Path(shutil.copy(model.path, folder))
        title = " ".join((model.title, *(("with", *run.args) if run.args else ())))
        if (check := self._recipe.check) and number < _MOST_CHECKS:
            tiny = on_a_file(check, kept, self._context)
            check_output(tiny, self._runner, [run], folder / str(number), f"{title}, ")
        return TinyRun(
            model=kept.name, title=title, prompt=run.prompt, generate=run.generate, args=run.args
        )
