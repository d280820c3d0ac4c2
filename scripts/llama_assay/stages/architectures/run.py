"""The architectures stage: which tiny models run the change, and the check of their output."""

import math
import shutil
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from llama_assay.drivers.runner import Runner
from llama_assay.llamacpp import building
from llama_assay.plan.context import Context
from llama_assay.plan.launch import Run
from llama_assay.stages.architectures import SURVEY, ArchitecturesRecipe, Survey
from llama_assay.stages.architectures.entering import Entering, script_for
from llama_assay.stages.counted.evidence import LineCounts, added
from llama_assay.stages.model.tiny import write_tiny
from llama_assay.stages.output import EVIDENCE, OutputRecipe
from llama_assay.stages.output.other_caches import on_a_file
from llama_assay.stages.output.run import check_if_it_can_run, llama_differs
from llama_assay.system.progress import Status
from llama_assay.verdicts import outputs

# One for each kind of cache. They come before the rest, for which the time may run out.
_FIRST = ("llama", "gpt-oss", "mamba2", "qwen35", "deepseek2", "nemotron_h_moe", "gemma4", "lfm2")
_SECONDS = 20.0
# A small micro-batch makes a sliding window's ring small, so that it wraps early.
_USUAL, _OTHERS = ("-ub", "64"), (("-fa", "0"), ("-fa", "1", "-ctk", "q8_0", "-ctv", "q8_0"))
_MOST_WRONG = 3


def make(recipe: ArchitecturesRecipe, context: Context) -> None:
    _survey(recipe, context).write(context.draft.folder / SURVEY)


def _survey(recipe: ArchitecturesRecipe, context: Context) -> Survey:
    assert recipe.baseline.build
    programs = context.programs(recipe.baseline.build)
    if not (recipe.of_all or llama_differs(recipe.baseline, recipe.launch, context)):
        return Survey()
    if not (programs / building.ARCHITECTURES).exists():
        return Survey(problem=f"the baseline has no {building.ARCHITECTURES}")
    models = write_tiny(programs, "", context)
    names = sorted(models, key=lambda name: (name not in _FIRST, models[name].stat().st_size))
    runner = Runner(recipe.setup, context)
    checks, lines = _Checks(recipe, runner, models), LineCounts()
    if entering := Entering.of(recipe, runner, models):
        found, needed = entering.among(names, _USUAL)
    else:
        found, needed = names, [name for name in names if name in _FIRST]
    checked = checks.run(needed, found)
    for args, some in checks.done.items():
        counted = [name for name in some if name in needed]
        lines = added(lines, entering.lines(counted, args)) if entering else lines
    return Survey(
        known=len(names),
        entering=tuple(found),
        checked=checked,
        is_wrong=checks.is_wrong,
        lines=lines,
        hunks=entering.hunks(needed) if entering else {},
    )


class _Checks:
    def __init__(
        self, recipe: ArchitecturesRecipe, runner: Runner, models: Mapping[str, Path]
    ) -> None:
        self._runner, self._models, self._wrong = runner, models, 0
        shared = {name: value for name, value in recipe if name in OutputRecipe.model_fields}
        self._seconds = math.inf if recipe.of_all else _SECONDS
        self._check = OutputRecipe(**shared | {"stage": "output", "label": ""})
        self.is_wrong = False
        self.done: dict[tuple[str, ...], list[str]] = {}
        """By their flags, the models that both sides have run."""

    def run(self, needed: Sequence[str], more: Sequence[str]) -> tuple[str, ...]:
        """The `needed` ones with every kind of cache, and `more` while there is time."""
        end = time.monotonic() + self._seconds
        for name in (names := list(dict.fromkeys((*needed, *more)))):
            is_enough = self._wrong >= _MOST_WRONG and math.isfinite(end)
            if is_enough or (name not in needed and time.monotonic() > end):
                break
            text = f"architecture {names.index(name) + 1} of at most {len(names)}: {name}"
            self._runner.context.log.progress.show(Status(text))
            for args in ((), *(_OTHERS if name in needed else ())):
                self._one(name, args)
        return tuple(self.done.get(_USUAL, ()))

    def _one(self, name: str, args: tuple[str, ...]) -> None:
        context = self._runner.context
        folder = context.draft.folder / "".join((name, *args))
        title = " ".join((f"a tiny {name}", *(("with", *args) if args else ())))
        model = context.draft.folder / f"{name}.gguf"
        if is_new := not model.exists():
            model.hardlink_to(self._models[name])
        check, run = on_a_file(self._check, model, context), Run(generate=1, args=_USUAL + args)
        lines = script_for(model)
        found = check_if_it_can_run(check, self._runner, run, lines, folder, f"{title}, ")
        if found:
            self.done.setdefault(run.args, []).append(name)
        sections = outputs.assess(found).sections if found else ()
        if any(each.wrong or each.precision in ("approximate", "wrong") for each in sections):
            self._wrong += 1
            self.is_wrong |= any(each.wrong or each.precision == "wrong" for each in sections)
            return
        # The models would fill the store, and only a fault has to be seen again.
        for file in folder.iterdir():
            if file.name != EVIDENCE:
                file.unlink()
        if is_new:
            model.unlink()
        if not found:
            shutil.rmtree(folder)
