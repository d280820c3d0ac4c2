"""The cases stage: both builds' harnesses, the one with counters, and the search among cases."""

import contextlib
import filecmp
import re
import shutil
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from llama_assay.llamacpp.backends import bears_on
from llama_assay.llamacpp.instruction_sets import CROSS_COMPILER
from llama_assay.plan.context import PROGRAMS, Context
from llama_assay.stages.cases import CasesRecipe, watching
from llama_assay.stages.cases.case import Case
from llama_assay.stages.cases.choosing import Chooser
from llama_assay.stages.cases.comparing import Pair
from llama_assay.stages.cases.evidence import CASES, CasesEvidence
from llama_assay.stages.cases.search import Limits, Search
from llama_assay.stages.cases.sides import DEVICE, Harness, variables
from llama_assay.stages.cases.upstream import UpstreamCases
from llama_assay.stages.counted import NEVER_RAN, hunks
from llama_assay.stages.counted.counters import Counters, before_any_run, open_branches
from llama_assay.stages.counted.evidence import Counted, ReachEvidence, assess
from llama_assay.stages.harness import GRAPHS, PROBLEM, PROGRAM
from llama_assay.system import environment
from llama_assay.system.host import probe_record
from llama_assay.system.process import Command
from llama_assay.text import some_of, suggestion
from llama_assay.verdicts.cases import finding, gravity

_BLOCKS = "blocks"
_SECONDS_A_FILE, _MOST_FILES, _EMULATED = 7.0, 4, 5
# A driver compiles a shader for most new cases.
_ON_A_GPU, _TO_COMPILE = 4, 60.0
# Threads that outnumber the CPUs must sleep while they wait.
_PASSIVE = {"OMP_WAIT_POLICY": "passive"}
_OPENMP = re.compile(rb"lib(gomp|i?omp5?)\.")


def make(recipe: CasesRecipe, context: Context) -> None:
    lines = before_any_run(recipe.counted, context) if recipe.counted else None
    (evidence := find(recipe, lines, context)).write(context.draft.folder / CASES)
    if worst := max(evidence.examples, key=lambda e: gravity(finding(e.trial)), default=None):
        context.log.say(f"{finding(worst.trial)}: {worst.case}: {worst.seen}")
    elif evidence.tallies:
        context.log.say(f"all {sum(each.cases for each in evidence.tallies):,} cases pass")


def find(recipe: CasesRecipe, lines: ReachEvidence | None, context: Context) -> CasesEvidence:
    seed = int(recipe.key()[:6], 16) if recipe.seed is None else recipe.seed
    evidence, folders = (
        CasesEvidence(seed=seed, lines=lines),
        list(map(context.folder, recipe.harnesses)),
    )
    if (
        _have_same_libraries(folders, recipe.device)
        and recipe.sides[0].env == recipe.sides[1].env
        and not recipe.ops
    ):
        return evidence.model_copy(update={"same_code": True})
    for own, folder in enumerate(folders):
        if (folder / PROBLEM).exists():
            problem = (folder / PROBLEM).read_text()
            return evidence.model_copy(update={"problem": problem, "by_its_own_doing": bool(own)})
    with contextlib.ExitStack() as running:
        return _Job(recipe, evidence, running, context).run(folders)


def _have_same_libraries(folders: Sequence[Path], device: str) -> bool:
    """A GPU's cases do not use the CPU's library."""
    one, other = folders
    names, others = ({file.name for file in each.glob("libggml*")} for each in folders)
    used = (name for name in names if not (device and name.startswith("libggml-cpu")))
    return names == others and all(filecmp.cmp(one / n, other / n, shallow=False) for n in used)


class _Job:
    def __init__(
        self,
        recipe: CasesRecipe,
        evidence: CasesEvidence,
        running: contextlib.ExitStack,
        context: Context,
    ) -> None:
        self._recipe, self._evidence, self._running, self._context = (
            recipe,
            evidence,
            running,
            context,
        )
        self._work, self._slowness = context.empty_folder(), _EMULATED if recipe.emulator else 1
        self._emulator = self._emulator_words()
        self._counted: Command | None = None
        self._counters: Counters | None = None
        self._replayed = 0
        lines = evidence.lines
        self._changed = watching.changed_hunks(lines, recipe.backends) if lines else []

    def run(self, folders: Sequence[Path]) -> CasesEvidence:
        recipe, context = self._recipe, self._context
        theirs, ours = (self._command(folder, n) for n, folder in enumerate(folders))
        if (made := context.log.attempt(replace(theirs, argv=(*theirs.argv, _BLOCKS)))).fault:
            return self._evidence.model_copy(
                update={"problem": made.describe("the baseline's harness")}
            )
        upstream = UpstreamCases(exported := context.folder(recipe.upstream))
        (self._work / GRAPHS).symlink_to(upstream.file)
        pair = Pair(
            self._start(theirs),
            self._start(ours),
            self._slowness,
            _TO_COMPILE if recipe.device else 0,
        )
        listed = pair.baseline.ask("- @list", pair.patience).said.get("families", {})
        shares = {op: share for ops, share in listed.items() for op in ops.split()}
        if unknown := [op for op in recipe.ops if op not in (known := {*shares, *upstream.by_op})]:
            problem = (
                f"there are no cases of {some_of(unknown)}; {suggestion(unknown[0], sorted(known))}"
            )
            return self._evidence.model_copy(update={"problem": problem})
        chooser = Chooser(shares, upstream, recipe.ops, self._evidence.seed)
        context.log.note(f"seed {self._evidence.seed}")
        counted, limits = self._start_counted(folders[1]), self._limits(folders[1])
        search = Search(pair, counted, chooser, upstream, limits, context.draft.folder, context.log)
        search.run(lambda: self._count_lines(chooser.telling, search))
        self._count_lines(chooser.telling, search)
        if search.examples:
            shutil.copy(self._work / _BLOCKS, context.draft.folder)
        env = _PASSIVE | dict(recipe.env) | dict(recipe.sides[1].env)
        env |= {DEVICE: recipe.device, **environment.visible_devices()} if recipe.device else {}
        lines = self._evidence.lines
        keys = watching.kernel_keys(lines, self._changed) if lines else []
        found = {
            "chosen": frozenset(key for n, key in enumerate(keys, 1) if n in search.moved),
            "program": (
                "env",
                *(f"{name}={value}" for name, value in env.items()),
                *self._emulator,
            ),
            "tallies": tuple(search.tallies()),
            "examples": tuple(example for _, example in search.examples.values()),
            "had_counters": counted is not None,
            "uncompared": search.uncompared,
            "without_upstream": (exported / PROBLEM).read_text()
            if (exported / PROBLEM).exists()
            else "",
        }
        return self._evidence.model_copy(update=found)

    def _emulator_words(self) -> tuple[str, ...]:
        if not (emulator := self._recipe.emulator):
            return ()
        asked = Command((CROSS_COMPILER, "-print-file-name=libc.so.6"), environment.for_build())
        root = Path(self._context.ask(asked).stdout.strip()).resolve().parents[1]
        return (
            str(self._context.user_file(emulator.qemu)),
            "-cpu",
            emulator.cpu.model,
            "-L",
            str(root),
        )

    def _command(self, folder: Path, side: int, more: Mapping[str, str] | None = None) -> Command:
        env = environment.for_arm(self._work) | _PASSIVE | dict(self._recipe.env)
        env |= variables(self._recipe.sides[side], self._recipe.device, self._context)
        env |= dict(more or {})
        return Command((*self._emulator, str(folder / PROGRAM)), env, self._work)

    def _start(self, command: Command) -> Harness:
        return self._running.enter_context(Harness(command, self._context))

    def _start_counted(self, harness: Path) -> Harness | None:
        lines, context = self._evidence.lines, self._context
        if not (self._recipe.counted and lines and self._changed):
            return None
        artifact, folder = context.folder(self._recipe.counted), context.empty_folder()
        shutil.copy(harness / PROGRAM, folder)
        for library in (artifact / PROGRAMS).glob("libggml*"):
            (folder / library.name).symlink_to(library)
        self._counters = Counters(artifact, context)
        self._counted = self._counting(folder, self._counters)
        listed, instruments = folder / "counters", self._counters.instruments
        if not watching.write_counters(
            lines, self._changed, instruments, artifact / PROGRAMS, listed, context
        ):
            return None
        # This one is killed, and so writes no counts. It also runs cases that are not compared.
        unread = Counters(artifact, context, instruments)
        return self._start(self._counting(folder, unread, LLAMA_ASSAY_COUNTERS=str(listed)))

    def _counting(self, folder: Path, counters: Counters, **more: str) -> Command:
        command = self._command(folder, 1, counters.variables | more)
        return counters.on_the_gpu_too(command, dry=True) if self._recipe.device else command

    def _limits(self, harness: Path) -> Limits:
        recipe, files = self._recipe, len({hunk.file for hunk in self._changed})
        seconds = _SECONDS_A_FILE * min(files or 2, _MOST_FILES) * self._slowness
        if recipe.device:
            return Limits(recipe.budget or _ON_A_GPU * seconds, (), 0, 1, on_a_gpu=True)
        can_sleep = any(_OPENMP.search(file.read_bytes()) for file in harness.glob("libggml-cpu*"))
        cheap_threads = 0 if can_sleep else probe_record().usable_cpus
        return Limits(recipe.budget or seconds, recipe.threads, cheap_threads, self._slowness)

    def _count_lines(self, telling: Sequence[Case], search: Search) -> bool:
        """Of cases that were compared. Returns whether every changed line and branch has run."""
        lines, counters = self._evidence.lines, self._counters
        if not (lines and counters and self._counted):
            return False
        if not self._replayed or telling[self._replayed - 1 :]:
            self._replay(telling[max(self._replayed - 1, 0) :])
            self._replayed = len(telling) + 1
            exported = [
                e for e in counters.exported(branches=True) if e.path in lines.counted.whole
            ]
            types = frozenset(tally.type for tally in search.tallies())
            whole = counters.line_counts(exported, lines.code) | counters.dispatches(lines.change)
            counted = Counted(whole=whole, types=types)
            lines, untaken = lines.model_copy(update={"counted": counted}), open_branches(exported)
            places = tuple(
                f"{hunk.file}:{line}"
                for hunk in self._changed
                for line in hunks.changed_code(hunk, lines.code(hunk.file))
                if line in untaken[hunk.file] and not hunks.is_aside(line, lines.code(hunk.file))
            )
            self._evidence = self._evidence.model_copy(
                update={"lines": lines, "open_branches": places}
            )
        reached = (
            e
            for e in assess(lines.change, lines.counted, lines)
            if bears_on(e.hunk.file, self._recipe.backends)
        )
        return not (
            self._evidence.open_branches
            or any(e.unchecked or e.status == NEVER_RAN for e in reached)
        )

    def _replay(self, cases: Iterable[Case]) -> None:
        """A process that dies takes its counts with it, so the other cases run again."""
        assert self._counted
        waiting, harness = list(cases), self._start(self._counted)
        harness.ask("- @list", 20 * self._slowness)
        while lost := next(
            (c for c in waiting if not harness.ask(str(c), 20 * self._slowness).said), None
        ):
            waiting.remove(lost)
        harness.finish()
