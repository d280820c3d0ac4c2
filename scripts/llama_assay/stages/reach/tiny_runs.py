"""Looking for a stand-in that reaches what the workloads do not, by trying their miniatures."""

import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from llama_assay.drivers.runner import Runner
from llama_assay.errors import MachineFault, StageError
from llama_assay.llamacpp import building
from llama_assay.llamacpp.shapes import TO_TRY, USUAL
from llama_assay.plan.context import PROGRAMS
from llama_assay.plan.inputs import Fetched
from llama_assay.plan.launch import Run
from llama_assay.stages.build.run import compile_targets, configured, copy_out
from llama_assay.stages.counted import TinyRun
from llama_assay.stages.model.stand_in import Maker
from llama_assay.stages.output.other_caches import fetched, on_a_file
from llama_assay.stages.output.run import check_output
from llama_assay.stages.reach import ReachRecipe
from llama_assay.system import environment
from llama_assay.system.process import Command
from llama_assay.system.progress import Status

_MOST_CHECKS, _MOST_TYPES = 4, 3
_COMMONEST = ("Q4_0", "Q8_0")
_SIZES = ((0, 4), (128, 0))
# The mixture that consists mostly of a type, where that has another name.
_MIXTURES = {"iq2_s": "IQ2_M", "mxfp4": "MXFP4_MOE"}

Trial = Callable[[Fetched, Sequence[Run]], set[int]]
"""The numbers of the hunks that run with this model."""


class TinyRuns:
    def __init__(self, recipe: ReachRecipe, runner: Runner, trial: Trial) -> None:
        self._recipe, self._runner, self._trial = recipe, runner, trial
        self._context = runner.context

    def find(
        self, texts: Mapping[int, str], types: Sequence[str], of_architectures: set[int]
    ) -> dict[int, TinyRun]:
        """`texts` has the code of each hunk that never ran, by number. `types` may reach them.

        No flag is tried for the hunks `of_architectures`, which build one's graph.
        """
        found: dict[int, TinyRun] = {}
        if not (texts and self._runner.driver.program):
            return found
        missed, models = set(texts), []
        # Another model is nearer to what people run than another flag is.
        for like, kind, path in self._miniatures(" ".join(texts.values()), types):
            models.append((like, kind, path))
            found |= self._try(like, kind, path, [()], missed, found)
            if not (missed := missed - found.keys()):
                return found
        for like, kind, path in models if missed - of_architectures else ():
            found |= self._try(like, kind, path, self._runner.driver.other_paths, missed, found)
            if not (missed := missed - found.keys()):
                break
        return found

    def _miniatures(self, change: str, types: Sequence[str]) -> Iterator[tuple[str, str, Path]]:
        """Each with the name of its model, and its type unless that is the model's own."""
        context, names = self._context, [building.BENCH, building.QUANTIZE]
        tools = (folder := context.empty_folder()) / PROGRAMS
        with configured(self._recipe.build, context, afresh=False) as tree:
            wanted = [self._recipe.setup.program, *names]
            copy_out(compile_targets(tree, (), wanted, context), tools)
        if not all((tools / name).exists() for name in names):
            return
        helped = context.ask(Command((str(tools / names[1]),), environment.for_arm(folder)))
        offered = {kind.lower(): kind for kind in building.quantization_types(helped.output)}
        by_name = {**offered, **_MIXTURES}
        named = [*(n for n in by_name if "q" in n and n in change.lower()), *map(str.lower, types)]
        kinds = list(dict.fromkeys(by_name[name] for name in named if name in by_name))
        others = [(like, kind) for like in USUAL for kind in kinds[:_MOST_TYPES]]
        maker = Maker(tools, context)
        first = [(USUAL[0], kind) for kind in ("", *_COMMONEST)]
        for like, kind in dict.fromkeys([*first, *((like, "") for like in TO_TRY), *others]):
            path = folder / "-".join(filter(None, (like, kind, "miniature.gguf")))
            try:
                maker.write_miniature(path, like, kind)
            except MachineFault:
                raise
            except StageError as error:
                context.log.note(f"no {path.name}: {error}")
                continue
            yield like, kind, path

    def _try(
        self,
        like: str,
        kind: str,
        model: Path,
        paths: Sequence[tuple[str, ...]],
        missed: set[int],
        earlier: Mapping[int, TinyRun],
    ) -> dict[int, TinyRun]:
        self._context.log.progress.show(Status(f"looking for a run that reaches it: {model.stem}"))
        file, found = fetched(model, self._context), dict[int, TinyRun]()
        runs = {args: [self._run(size, args) for size in _SIZES] for args in paths}
        if missed.isdisjoint(self._trial(file, [run for own in runs.values() for run in own])):
            return found
        for args, own in runs.items():
            left = missed - found.keys()
            reached = {run: left & self._trial(file, [run]) for run in own if left}
            if not (reaching := [run for run, hunks in reached.items() if hunks]):
                continue
            tiny_run = TinyRun(
                like=like,
                type=kind,
                prompt=any(run.prompt for run in reaching),
                generate=any(run.generate for run in reaching),
                args=args,
            )
            self._check(model, tiny_run, reaching, len({*earlier.values(), *found.values()}))
            found |= {hunk: tiny_run for hunks in reached.values() for hunk in hunks}
        return found

    def _run(self, size: tuple[int, int], args: tuple[str, ...]) -> Run:
        """A server keeps its requests, which mix both phases."""
        prompt, generate = size
        text, traffic = self._runner.driver.prompt(prompt, None), self._recipe.setup.runs[0].traffic
        return Run(prompt=prompt, generate=generate, text=text, args=args, traffic=traffic)

    def _check(self, model: Path, tiny_run: TinyRun, runs: Sequence[Run], number: int) -> None:
        folder = self._context.draft.folder
        if (check := self._recipe.check) and number < _MOST_CHECKS:
            tiny = on_a_file(check, Path(shutil.copy(model, folder)), self._context)
            title = f"a miniature of {tiny_run.title}, "
            check_output(tiny, self._runner, runs, folder / str(number), title)
