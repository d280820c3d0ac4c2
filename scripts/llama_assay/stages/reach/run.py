"""Running the timed workloads once with counters, and looking for what reaches the rest."""

import contextlib
import functools
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from llama_assay.drivers.runner import Runner
from llama_assay.errors import ArmFailed
from llama_assay.llamacpp import backends, building
from llama_assay.plan.context import PROGRAMS, Context
from llama_assay.plan.inputs import Fetched, UserFile
from llama_assay.plan.launch import Launch, Run
from llama_assay.stages.build.build_tree import BuildTree
from llama_assay.stages.build.run import compile_targets, configured, copy_out
from llama_assay.stages.output.shapes import check_shapes
from llama_assay.stages.reach import (
    NEVER_RAN,
    NO_CODE,
    NOT_COMPILED,
    ON_A_GPU,
    RAN,
    REACH,
    Detour,
    Reach,
    ReachedHunk,
    ReachRecipe,
    hunks,
)
from llama_assay.stages.reach.coverage import CountingBuild, NoCoverage
from llama_assay.stages.reach.hunks import Counts, Hunk
from llama_assay.stages.reach.tiny_models import TinyModel, tiny_models
from llama_assay.stages.source.patch import with_trees
from llama_assay.store.keys import Ref
from llama_assay.system.progress import Step

_MOST_CHECKS, _MOST_FILES = 4, 200
_SIZES = ((0, 4), (67, 0))
_SLOWER = 20


def make(recipe: ReachRecipe, context: Context) -> None:
    build = recipe.build
    git, trees = with_trees(context, recipe.older, (build.checkout, build.patched))
    # Sources so far apart, such as a fork's, would have to be compiled again as a whole.
    if (count := len(git("diff-tree", "-r", "--name-only", *trees).splitlines())) > _MOST_FILES:
        Reach(too_many_files=count).write(context.draft.folder / REACH)
        return
    diff = context.empty_folder() / "change.diff"
    git("diff-tree", "-p", "--no-renames", f"--output={diff}", *trees)
    change = hunks.read_hunks(diff.read_text("utf-8", "replace"))
    with configured(build, context, afresh=False) as tree:
        try:
            reach = Reach(hunks=tuple(_Search(recipe, tree, change, context).run()))
        except NoCoverage as reason:
            reach = Reach(unknown=str(reason))
    reach.write(context.draft.folder / REACH)


class _Search:
    def __init__(
        self, recipe: ReachRecipe, tree: BuildTree, change: list[Hunk], context: Context
    ) -> None:
        self._recipe, self._tree, self._change, self._context = recipe, tree, change, context
        slower = recipe.setup.model_copy(update={"timeout": _SLOWER * recipe.setup.timeout})
        self._runner = Runner(slower, context)
        self._code = functools.cache(self._read_code)
        assert recipe.launch.build
        stored = [file.name for file in context.programs(recipe.launch.build).iterdir()]
        compiler = context.user_file(recipe.build.toolchain.programs[0])
        programs = [recipe.setup.program] if recipe.setup.program else stored
        self._build = CountingBuild(tree, compiler, programs, context)
        self._survivors = functools.cache(self._build.survivors)
        local = (UserFile(sha256="", path=str(self._build.programs / programs[0])),)
        counting = recipe.launch.build.model_copy(update={"local": local, "identity": "counting"})
        self._launch = recipe.launch.model_copy(update={"build": counting})

    def run(self) -> Iterator[ReachedHunk]:
        of_code = [hunk for hunk in self._change if hunks.changed_code(hunk, self._code(hunk.file))]
        gpus = [device.backend for device in self._launch.devices]
        uncounted = [hunk for hunk in of_code if backends.is_device_code(hunk.file, gpus)]
        compiled = [h for h in of_code if self._build.compiles(h.file) and h not in uncounted]
        found: dict[Hunk, tuple[str, list[int]]] = dict.fromkeys(of_code, (NOT_COMPILED, []))
        found |= dict.fromkeys(uncounted, (ON_A_GPU, []))
        if compiled:
            self._build.instrument({hunk.file for hunk in compiled})
            starts = [
                self._runner.start(self._launch, run, "time") for run in self._recipe.setup.runs
            ]
            # Counters are slow, so the short runs come first, and those that can add nothing never.
            for start in sorted(starts, key=lambda s: self._runner.driver.shapes(s)[0].tokens):
                self._runner.run(start, "the arm, with counters,")
                found |= self._statuses(compiled)
                if not any(not_run or status == NEVER_RAN for status, not_run in found.values()):
                    break
        detours = self._detours([hunk for hunk in compiled if found[hunk][0] == NEVER_RAN])
        for hunk in self._change:
            status, not_run = found.get(hunk, (NO_CODE, []))
            yield ReachedHunk(
                file=hunk.file,
                line=min((*hunk.added, *hunk.removed), default=1),
                function=hunk.function,
                status=status,
                lines_not_run=tuple(not_run),
                detour=detours.get(hunk),
            )

    def _read_code(self, file: str) -> list[str]:
        path = self._tree.source / file
        return hunks.code_lines(path.read_bytes().decode("latin-1") if path.is_file() else "")

    def _statuses(self, wanted: Iterable[Hunk]) -> dict[Hunk, tuple[str, list[int]]]:
        counts, found = self._build.counts(), {}
        for hunk in wanted:
            code, survivors = self._code(hunk.file), functools.partial(self._survivors, hunk.file)
            status = hunks.status(hunk, code, counts[hunk.file], survivors)
            name = None if status else hunks.declared_name(hunk, code)
            names = hunks.aliases(name, code) if name else set()
            found[hunk] = status or (self._of_uses(names, counts), [])
        return found

    def _of_uses(self, names: set[str], counts: Mapping[str, Counts]) -> str:
        """A macro, a constant or a table has run where a line that names it has."""
        named = re.compile(rf"\b({'|'.join(names)})\b")
        uses = [
            count
            for file, lines in counts.items()
            for line, count in lines.items()
            if names and named.search("".join(self._code(file)[line : line + 1]))
        ]
        return NO_CODE if not uses else RAN if any(uses) else NEVER_RAN

    def _detours(self, missed: list[Hunk]) -> dict[Hunk, Detour]:
        found: dict[Hunk, Detour] = {}
        if not (missed and self._runner.driver.program):
            return found
        tools = self._context.empty_folder() / PROGRAMS
        copy_out(
            compile_targets(
                self._tree, (), [self._recipe.setup.program, building.QUANTIZE], self._context
            ),
            tools,
        )
        if not (tools / building.QUANTIZE).exists():
            return found
        text = " ".join(
            " ".join((h.function, *self._code(h.file)[h.first : h.last])) for h in missed
        )
        for model in tiny_models(tools / building.QUANTIZE, text, self._context):
            self._context.log.progress.show(
                Step(f"looking for a run that reaches it: {model.title}")
            )
            paths = [(), *(self._runner.driver.other_paths if model.hinted else ())]
            runs = [self._tiny_run(size, args) for args in paths for size in _SIZES]
            if not self._reached(missed, model, runs):
                continue
            for run in runs:
                if reached := self._reached(missed, model, [run]):
                    found |= dict.fromkeys(
                        reached, self._keep(model, run, len(set(found.values())))
                    )
                    missed = [hunk for hunk in missed if hunk not in reached]
                if not missed:
                    return found
        return found

    def _tiny_run(self, size: tuple[int, int], args: tuple[str, ...]) -> Run:
        """A server keeps its requests, which mix both phases."""
        prompt, generate = size
        text, traffic = self._runner.driver.prompt(prompt, None), self._recipe.setup.runs[0].traffic
        return Run(prompt=prompt, generate=generate, text=text, args=args, traffic=traffic)

    def _reached(self, missed: list[Hunk], model: TinyModel, runs: Iterable[Run]) -> list[Hunk]:
        self._build.reset()
        for run in runs:
            start = self._runner.start(self._with_model(self._launch, model.path), run, "probe")
            # A failure here says nothing until it is held against the baseline.
            with contextlib.suppress(ArmFailed), self._runner.command(start) as command:
                self._runner.driver.execute(command, start)
        return [hunk for hunk, (status, _) in self._statuses(missed).items() if status == RAN]

    def _with_model(self, launch: Launch, path: Path) -> Launch:
        file = UserFile(sha256=self._context.results.digests.of(path), path=str(path))
        model = Fetched(artifact=Ref(stage="local", key=str(path)), local=(file,))
        return launch.model_copy(update={"model": model})

    def _keep(self, model: TinyModel, run: Run, number: int) -> Detour:
        """Keep the model, and check the output on it."""
        folder = self._context.draft.folder
        kept = Path(shutil.copy(model.path, folder))
        title = " ".join((model.title, *(("with", *run.args) if run.args else ())))
        if (check := self._recipe.check) and number < _MOST_CHECKS:
            sides = {
                side: self._with_model(getattr(check, side), kept)
                for side in ("baseline", "launch")
            }
            check_shapes(
                check.model_copy(update=sides),
                self._runner,
                [run],
                folder / str(number),
                f"{title}, ",
            )
        return Detour(
            model=kept.name, title=title, prompt=run.prompt, generate=run.generate, args=run.args
        )
