"""Counting which changed lines the timed workloads run, and which the output check does."""

import contextlib
from collections.abc import Collection, Iterator, Sequence

from llama_assay.drivers.runner import Runner
from llama_assay.errors import InputError
from llama_assay.llamacpp import backends, building
from llama_assay.plan.context import Context
from llama_assay.plan.inputs import Fetched, UserFile
from llama_assay.plan.launch import Run
from llama_assay.stages.build.build_tree import BuildTree
from llama_assay.stages.build.run import configured
from llama_assay.stages.hook.preload import NotAttached, library_for_graphs
from llama_assay.stages.output.groups import by_arguments, timed_shapes
from llama_assay.stages.output.script import SMALL, THREADS, script
from llama_assay.stages.reach import (
    COUNTS,
    LOADING,
    NEVER_RAN,
    RAN,
    RAN_UNCHECKED,
    ReachRecipe,
    hunks,
    tables,
)
from llama_assay.stages.reach.counting import CountingRuns
from llama_assay.stages.reach.coverage import CountingBuild, NoCoverage
from llama_assay.stages.reach.evidence import (
    Change,
    Counted,
    LineCounts,
    Reached,
    ReachEvidence,
    added,
    assess,
)
from llama_assay.stages.reach.tiny_runs import TinyRuns
from llama_assay.stages.source.patch import with_trees
from llama_assay.text import redact
from llama_assay.verdicts.outputs import ScriptLine

_MOST_FILES = 200
_SLOWER = 20


def make(recipe: ReachRecipe, context: Context) -> None:
    build, file = recipe.build, context.draft.folder / COUNTS
    git, trees = with_trees(context, recipe.older, (build.checkout, build.patched))
    # Sources so far apart, such as a fork's, would have to be compiled again as a whole.
    if (count := len(git("diff-tree", "-r", "--name-only", *trees).splitlines())) > _MOST_FILES:
        ReachEvidence(too_many_files=count).write(file)
        return
    diff = context.empty_folder() / "change.diff"
    git("diff-tree", "-p", "--no-renames", f"--output={diff}", *trees)
    # read_text would take a lone carriage return for the end of a line.
    text = diff.read_bytes().decode(errors="replace")
    with configured(build, context, afresh=False) as tree:
        try:
            evidence = _Search(recipe, tree, context).run(text)
        except NoCoverage as reason:
            evidence = ReachEvidence(unknown=str(reason))
    evidence.write(file)


class _Source:
    """The files of a build, which keeps what it is asked for."""

    def __init__(self, build: CountingBuild) -> None:
        self._build = build
        self.files: dict[str, tuple[str, ...]] = {}
        self.preprocessed: dict[str, frozenset[int]] = {}

    def code(self, file: str) -> Sequence[str]:
        if file not in self.files:
            self.files[file] = tuple(hunks.code_lines(redact(self._build.text(file))))
        return self.files[file]

    def survivors(self, file: str) -> Collection[int]:
        if file not in self.preprocessed:
            self.preprocessed[file] = frozenset(self._build.survivors(file))
        return self.preprocessed[file]


class _Search:
    def __init__(self, recipe: ReachRecipe, tree: BuildTree, context: Context) -> None:
        self._recipe, self._tree = recipe, tree
        slower = recipe.setup.model_copy(update={"timeout": _SLOWER * recipe.setup.timeout})
        self._runner, hook = Runner(slower, context), None
        assert recipe.launch.build
        stored = [file.name for file in context.programs(recipe.launch.build).iterdir()]
        compiler = context.user_file(recipe.build.toolchain.programs[0])
        programs = [recipe.setup.program] if recipe.setup.program else stored
        self._build = CountingBuild(tree, compiler, programs, context)
        self._source = _Source(self._build)
        local = (UserFile(sha256="", path=str(self._build.programs / programs[0])),)
        counting = recipe.launch.build.model_copy(update={"local": local, "identity": "counting"})
        self._launch = recipe.launch.model_copy(update={"build": counting})
        with contextlib.suppress(NotAttached):
            hook = library_for_graphs(recipe.hook, context)
        self._runs = CountingRuns(self._build, self._runner, hook)

    def run(self, diff: str) -> ReachEvidence:
        change, counted, source = self._change(redact(diff)), Counted(), self._source
        if change.compiled:
            change = self._instrumented(change)
            counted = self._with_check(change, self._of_workloads(change))

        def trial(model: Fetched, runs: Sequence[Run]) -> set[int]:
            seen = self._runs.of_trials(self._launch.model_copy(update={"model": model}), runs)
            return {n for n, each in enumerate(assess(change, seen, source)) if each.status == RAN}

        reached = assess(change, counted, source)
        some_ran = any(each.status == RAN for each in reached)
        missed = {
            number: " ".join((hunk.function, *source.code(hunk.file)[hunk.first : hunk.last]))
            for number, each in enumerate(reached)
            if each.status == NEVER_RAN
            and (hunk := each.hunk)
            and not (some_ran and each.only_in_the_check)
        }
        tiny_runs = TinyRuns(self._recipe, self._tree, self._runner, trial).find(missed)
        kept = source.files.keys() | {each.file for each in change.functions}

        def of_kept(counts: LineCounts) -> LineCounts:
            return {file: lines for file, lines in counts.items() if file in kept}

        return ReachEvidence(
            change=change,
            counted=Counted(
                whole=of_kept(counted.whole),
                loading=of_kept(counted.loading),
                checked=counted.checked and of_kept(counted.checked),
                types=counted.types,
            ),
            files=source.files,
            preprocessed=source.preprocessed,
            tiny_runs=tiny_runs,
        )

    def _change(self, diff: str) -> Change:
        code, gpus = self._source.code, [device.backend for device in self._launch.devices]
        try:
            of_code = [h for h in hunks.read_hunks(diff) if hunks.changed_code(h, code(h.file))]
        except InputError as error:
            raise NoCoverage(str(error)) from None
        on_a_gpu = {hunk.file for hunk in of_code if backends.is_device_code(hunk.file, gpus)}
        compiled = {hunk.file for hunk in of_code if self._build.compiles(hunk.file)} - on_a_gpu
        return Change(
            diff=diff,
            compiled=frozenset(compiled),
            on_a_gpu=frozenset(on_a_gpu),
            own_check=building.MEASURING_FOLDERS.get(self._recipe.setup.program, ()),
        )

    def _instrumented(self, change: Change) -> Change:
        """With its functions, which the compiler tells once it has added the counters."""
        code = self._source.code
        names = {
            name
            for hunk in hunks.read_hunks(change.diff)
            if hunk.file in change.compiled
            and (table := hunks.declared_name(hunk, code(hunk.file)))
            for row in tables.changed_rows(hunk, code(hunk.file), table)
            for name in row.names
        }
        self._build.instrument(change.compiled, names)
        functions = tuple(
            each
            for each in self._build.functions()
            if each.file in change.compiled or each.bare_name in names
        )
        return change.model_copy(update={"functions": functions})

    def _assess(self, change: Change, counted: Counted) -> list[Reached]:
        return assess(change, counted, self._source)

    def _of_workloads(self, change: Change) -> Counted:
        def tokens(run: Run) -> int:
            return timed_shapes(self._launch, self._runner, [run])[0].tokens

        counted = Counted()
        # Counters are slow, so the short runs come first, and those that can add nothing never.
        for run in sorted(self._recipe.setup.runs, key=tokens):
            counted = self._runs.with_workload(counted, self._launch, run)
            timed = self._assess(change, counted.model_copy(update={"checked": None}))
            if not any(each.unchecked or each.status in (NEVER_RAN, LOADING) for each in timed):
                break
        return counted

    def _with_check(self, change: Change, counted: Counted) -> Counted:
        """Without the hook, llama-perplexity checks batches of the timed sizes."""
        if not (self._recipe.check and counted.types):
            return counted
        nothing = {file: dict.fromkeys(lines, 0) for file, lines in counted.whole.items()}
        checked, driver = nothing, self._runner.driver
        if driver.sends_requests:
            for run in self._recipe.setup.runs:
                checked = added(checked, self._runs.of_text_check(self._launch, run))
        elif driver.generates_text:
            # Its text is checked in the very run that is timed.
            checked = counted.whole
        counted = counted.model_copy(update={"checked": checked})
        for run, lines in self._scripts():
            reached = self._assess(change, counted)
            if not any(each.unchecked or each.status == RAN_UNCHECKED for each in reached):
                break
            more = self._runs.of_check(self._launch, run, lines)
            counted = counted.model_copy(update={"checked": added(counted.checked or {}, more)})
        return counted

    def _scripts(self) -> Iterator[tuple[Run, list[ScriptLine]]]:
        """The small batches first, which are enough for most changes."""
        groups = by_arguments(self._recipe.setup.runs)
        shapes = (timed_shapes(self._launch, self._runner, runs) for runs in groups)
        scripts = [script(each, shared=True) for each in shapes]
        for is_small in (True, False):
            for runs, lines in zip(groups, scripts, strict=True):
                part = [
                    line for line in lines[1:] if (line.section in (SMALL, THREADS)) == is_small
                ]
                yield runs[0], [lines[0], *part]
