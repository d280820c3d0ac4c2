"""Reading the counters of a build that has them, after it has run."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import zip_longest
from pathlib import Path

from llama_assay.errors import StageError
from llama_assay.plan.context import PROGRAMS, Context
from llama_assay.plan.inputs import UserFile
from llama_assay.plan.launch import Launch
from llama_assay.records import Packed
from llama_assay.stages.counted import COUNTS, INSTRUMENTS, exports
from llama_assay.stages.counted.evidence import KERNELS, UNNAMED, Change, LineCounts, ReachEvidence
from llama_assay.stages.counted.hunks import Function
from llama_assay.stages.gpu.counting import LIBRARY, UNKNOWN, counting, read_stretches
from llama_assay.store.keys import Ref
from llama_assay.store.results import PROVISIONAL
from llama_assay.system import environment
from llama_assay.system.process import Command

# If a part of such a line never ran, that part can only be the body.
_PLAIN_IF = re.compile(r"\s*if ?\((?!.*(&&|\|\||\?|\belse\b)).*;[ }]*$")
# llvm-cov gives a count to every line of a block, and to the lines of a macro.
_NO_INSTRUCTIONS = re.compile(
    r"\s*($|#|(typedef|using|static_assert|\w*UNUSED)\b[^;]*;?$|\(void\) ?\w+;$)"
)


class Instruments(Packed):
    tools: tuple[str, ...]
    """gcov, or llvm-profdata and llvm-cov."""
    notes: tuple[str, ...]
    """The files in which the compiler has told those about each object's counters."""
    source: str
    build: str
    """With `source`, the folders that it was compiled in."""
    symbols: tuple[tuple[str, Function], ...] = ()
    shaders: frozenset[str] = frozenset()
    """The keys of all that the build has. A driver's quirk can make ggml dispatch another."""

    @property
    def of_clang(self) -> bool:
        return len(self.tools) > 1

    def in_source(self, path: str) -> str:
        return in_source(path, self.build, self.source)


def in_source(path: str, build: str, source: str) -> str:
    """A compiler's name for a file, as git has it; empty for a file from elsewhere."""
    whole = os.path.normpath(os.path.join(build, path))  # noqa: PTH118
    return whole.removeprefix(f"{source}/") if whole.startswith(f"{source}/") else ""


def before_any_run(counted: Ref, context: Context) -> ReachEvidence:
    folder = context.folder(counted)
    if (folder / PROVISIONAL).exists():
        context.only_for_now((folder / PROVISIONAL).read_text().strip())
    return ReachEvidence.read(folder / COUNTS)


class Counters:
    """Programs that get `variables` add to them when they exit."""

    def __init__(
        self, artifact: Path, context: Context, instruments: Instruments | None = None
    ) -> None:
        self.instruments = instruments or Instruments.read(artifact / INSTRUMENTS)
        self._programs = artifact / PROGRAMS
        self._context, self._folder = context, context.empty_folder()
        self._notes = [self._folder / name for name in self.instruments.notes]
        self._gpu_counter, self._dispatches = artifact / LIBRARY, self._folder / "dispatches.txt"
        for note in self._notes:
            note.symlink_to(artifact / note.name)
        self.variables = (
            {"LLVM_PROFILE_FILE": f"{self._folder}/%m.profraw"}
            if self.instruments.of_clang
            else {"GCOV_PREFIX": str(self._folder), "GCOV_PREFIX_STRIP": "999"}
        )

    def launch(self, arm: Launch, program: str) -> Launch:
        """The arm, with the build that counts."""
        assert arm.build
        local = (UserFile(sha256="", path=str(self._programs / (program or "-"))),)
        counting = arm.build.model_copy(update={"local": local, "identity": "counting"})
        return arm.model_copy(
            update={"build": counting, "env": (*arm.env, *self.variables.items())}
        )

    def on_the_gpu_too(self, command: Command, *, dry: bool = False) -> Command:
        if not self._gpu_counter.exists():
            return command
        return counting(command, self._gpu_counter, self._dispatches, dry=dry)

    def dispatches(self, change: Change) -> LineCounts:
        found = sum((counts for _, counts in read_stretches(self._dispatches)), Counter[str]())
        own = {number: found[kernel.key] for number, kernel in enumerate(change.kernels)}
        shaders = self.instruments.shaders
        strangers = (key for key in found if key == UNKNOWN or (shaders and key not in shaders))
        return {KERNELS: own | {UNNAMED: sum(found[key] for key in strangers)}} if own else {}

    def reset(self) -> None:
        self._dispatches.unlink(missing_ok=True)
        for file in (*self._folder.glob("*.profraw"), *self._folder.glob("*.gcda")):
            file.unlink()

    def exported(self, *, branches: bool = False) -> list[exports.Exported]:
        """For the files of the source."""
        found = self._of_llvm_cov() if self.instruments.of_clang else self._of_gcov(branches)
        named = (each._replace(path=self.instruments.in_source(each.path)) for each in found)
        return [each for each in named if each.path]

    def line_counts(
        self, exported: Sequence[exports.Exported], code_of: Callable[[str], Sequence[str]]
    ) -> LineCounts:
        """Of a template, any instance counts."""
        found: defaultdict[str, Counter[int]] = defaultdict(Counter)
        for file, lines, _ in exported:
            code = code_of(file)
            for number, runs, has_part_not_run, _ in lines:
                # A #line directive can name any line.
                before, text = code[number - 1 : number + 1] if number < len(code) else ("", ";")
                is_empty = _NO_INSTRUCTIONS.match(text) or before.endswith("\\")
                if not (self.instruments.of_clang and is_empty):
                    found[file][number] += 0 if has_part_not_run and _PLAIN_IF.match(text) else runs
        return {file: dict(lines) for file, lines in found.items()}

    def counts(self, evidence: ReachEvidence) -> LineCounts:
        """Of the files that bear on its change."""
        wanted = [each for each in self.exported() if each.path in evidence.counted.whole]
        return self.line_counts(wanted, evidence.code) | self.dispatches(evidence.change)

    def _of_gcov(self, branches: bool) -> Iterator[exports.Exported]:
        options = ["--json-format", "--stdout", *(["--branch-probabilities"] if branches else [])]
        for note in self._notes:
            yield from exports.of_gcov(self._ask(*self.instruments.tools, *options, str(note)))

    def _of_llvm_cov(self) -> Iterator[exports.Exported]:
        (profdata, cov), merged = self.instruments.tools, self._folder / "merged.profdata"
        # It needs an input even if nothing has run.
        (empty := self._folder / "empty.proftext").touch()
        inputs = map(str, (empty, *self._folder.glob("*.profraw")))
        self._ask(profdata, "merge", f"--output={merged}", *inputs)
        first, *others = map(str, self._notes)
        options = [f"--instr-profile={merged}", *(f"--object={path}" for path in others)]
        return exports.of_llvm_cov(self._ask(cov, "export", "--skip-expansions", first, *options))

    def _ask(self, *argv: str) -> str:
        if (asked := self._context.ask(Command(argv, environment.for_build(), self._folder))).fault:
            raise StageError(asked.describe(Path(argv[0]).name))
        return asked.stdout


def open_branches(exported: Sequence[exports.Exported]) -> dict[str, set[int]]:
    """The lines that have run, and have a branch that no instance of them has taken."""
    taken: defaultdict[tuple[str, int], list[int]] = defaultdict(list)
    for file, lines, _ in exported:
        for line in (line for line in lines if line.runs):
            pairs = zip_longest(taken[file, line.number], line.branches, fillvalue=0)
            taken[file, line.number] = [one + other for one, other in pairs]
    found: defaultdict[str, set[int]] = defaultdict(set)
    for file, number in (place for place, counts in taken.items() if 0 in counts):
        found[file].add(number)
    return found
