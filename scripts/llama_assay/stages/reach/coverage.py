"""A copy of a build in which only the changed files, and those that include them, count lines."""

import json
import os
import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from llama_assay.plan.context import PROGRAMS, Context
from llama_assay.stages.build import cmake
from llama_assay.stages.build.build_tree import BuildTree
from llama_assay.stages.build.run import compile_targets, copy_out, environment_of
from llama_assay.stages.dispatch.symbols import readable
from llama_assay.stages.reach import exports
from llama_assay.stages.reach.hunks import Function, code_lines
from llama_assay.system.gcov import gcov_of
from llama_assay.system.process import Command

# Counters that threads share have to be atomic: most counts are worked out from a few.
_ATOMIC = "-fprofile-update=atomic"
# gcc would drop lines such as `size = 64;` before it counts them. Clang needs no such option.
_LEVELS = ("-O1 -fdisable-tree-early_optimizations", "-O1", "")
# If a part of such a line never ran, that part can only be the body.
_PLAIN_IF = re.compile(r"\s*if ?\((?!.*(&&|\|\||\?|\belse\b)).*;[ }]*$")
# llvm-cov gives a count to every line of a block, and to the lines of a macro.
_NO_INSTRUCTIONS = re.compile(
    r"\s*($|#|(typedef|using|static_assert|\w*UNUSED)\b[^;]*;?$|\(void\) ?\w+;$)"
)


class NoCoverage(Exception):
    pass


class CountingBuild:
    def __init__(
        self, tree: BuildTree, compiler: Path, programs: Sequence[str], context: Context
    ) -> None:
        self._tree, self._compiler, self._context = tree, compiler, context
        self._folder = context.empty_folder()
        self.programs = self._folder / PROGRAMS
        self._env = environment_of(tree) | {"CCACHE_DISABLE": "1"}
        files = compile_targets(tree, (), programs, context)
        copy_out(files, self.programs)
        goals = [str(file.relative_to(tree.build)) for file in files]
        needed = self._ninja("commands", *goals).splitlines()
        edges = {e["command"]: e["output"] for e in json.loads(self._ninja("compdb"))}
        self._commands = {edges[command]: command for command in needed if command in edges}
        self._includers: defaultdict[str, list[str]] = defaultdict(list)
        for entry in self._ninja("deps").split("\n\n"):
            title, *included = entry.strip("\n").split("\n")
            if (made := title.partition(": #deps")[0]) in self._commands and made.endswith(".o"):
                for line in included:
                    self._includers[self._in_source(line.strip())].append(made)
        self._objects: dict[str, Path] = {}
        self._tools: list[str] = []
        self._is_clang = False
        self._code: dict[str, list[str]] = {}

    def compiles(self, file: str) -> bool:
        return file in self._includers

    def instrument(self, files: Iterable[str], functions: Collection[str]) -> None:
        """The objects that include one of these files, or define one of these functions."""
        name, self._tools = gcov_of(self._compiler, self._ask)
        if not self._tools:
            self._context.only_for_now(problem := f"{name} is not installed")
            raise NoCoverage(problem)
        self._is_clang = name.startswith("llvm")
        profile = shlex.quote(f"-fprofile-instr-generate={self._folder}/%m.profraw")
        counting = f"{profile} -fcoverage-mapping" if self._is_clang else "--coverage"
        wanted = [made for file in files for made in self._includers[file]]
        wanted += self._defining(functions) if functions else []
        objects = dict.fromkeys(made for made in wanted if not made.endswith(".cu.o"))
        self._objects = {made: self._folder / f"{n}.o" for n, made in enumerate(objects)}
        self._context.log.note(f"objects to compile again, with counters: {len(objects)}")
        # Optimizing less halves the wait, but some intrinsics need the build's own level.
        lines = [
            " || ".join(f"{command} {counting} {_ATOMIC} {level}" for level in _LEVELS)
            for command in (
                _redirected(self._commands[made], {made: path})
                for made, path in self._objects.items()
            )
        ]
        self._run_all(lines)
        moved = dict(self._objects)
        for made, command in self._commands.items():
            if made not in moved and _redirected(command, moved) != command:
                target = (self._folder if made.endswith(".a") else self.programs) / Path(made).name
                linking = _redirected(command, moved | {made: target})
                self._run_all([linking.replace(" -o ", f" {counting} -o ", 1)])
                # What uses a shared library need not be linked again.
                moved |= {made: target} if made.endswith(".a") else {}

    def reset(self) -> None:
        for file in self._folder.glob("*.profraw" if self._is_clang else "*.gcda"):
            file.unlink()

    def counts(self) -> dict[str, dict[int, int]]:
        """By file and line. Of a template, any instance counts."""
        found: defaultdict[str, Counter[int]] = defaultdict(Counter)
        for file, exported in self._exported():
            if file not in self._code:
                self._code[file] = code_lines(self.text(file))
            code = self._code[file]
            for number, runs, has_part_not_run in exported.lines:
                # A #line directive can name any line.
                before, text = code[number - 1 : number + 1] if number < len(code) else ("", ";")
                if not (self._is_clang and (_NO_INSTRUCTIONS.match(text) or before.endswith("\\"))):
                    found[file][number] += 0 if has_part_not_run and _PLAIN_IF.match(text) else runs
        return {file: dict(lines) for file, lines in found.items()}

    def functions(self) -> list[Function]:
        """Those with counters. gcc leaves out the ones that it has inlined everywhere."""
        found = [(file, *each) for file, said in self._exported() for each in said.functions]
        names = _names([symbol for _, symbol, _, _ in found])
        functions = (
            Function(name, file, first, last)
            for name, (file, _, first, last) in zip(names, found, strict=True)
        )
        return list(dict.fromkeys(functions))

    def text(self, file: str) -> str:
        path = self._tree.source / file
        return path.read_bytes().decode("latin-1") if path.is_file() else ""

    def survivors(self, file: str) -> set[int]:
        """The lines of a file that the preprocessor lets through, for any file that includes it."""
        lines = set()
        for made in self._includers[file][:4]:
            output = self._folder / "preprocessed"
            self._run_all([_redirected(self._commands[made], {made: output}) + " -E -dD"])
            pieces = re.split(r'^# (\d+) "(.*)".*\n', output.read_text("latin-1"), flags=re.M)
            for first, name, text in zip(pieces[1::3], pieces[2::3], pieces[3::3], strict=True):
                if name.endswith(Path(file).name) and self._in_source(name) == file:
                    lines |= {
                        n for n, line in enumerate(text.split("\n"), int(first)) if line.strip()
                    }
        return lines

    def _defining(self, functions: Collection[str]) -> list[str]:
        """Any other function than a global one is in the object that names it."""
        objects = (made for made in self._commands if made.endswith(".o"))
        found = re.findall(r"^(.*): (\S+) T ", self._ask("nm", "-APg", *objects), re.M)
        # macOS starts every symbol with an underscore.
        names = _names([symbol.replace("__Z", "_Z", 1) for _, symbol in found])
        wanted = {name.lstrip("_") for name in functions}
        return [
            made
            for name, (made, _) in zip(names, found, strict=True)
            if name.rpartition("::")[2].lstrip("_") in wanted
        ]

    def _exported(self) -> Iterator[tuple[str, exports.Exported]]:
        """For the files of the source."""
        for exported in self._of_llvm_cov() if self._is_clang else self._of_gcov():
            if file := self._in_source(exported.path):
                yield file, exported

    def _of_gcov(self) -> Iterator[exports.Exported]:
        for path in map(str, self._objects.values()):
            yield from exports.of_gcov(self._ask(*self._tools, "--json-format", "--stdout", path))

    def _of_llvm_cov(self) -> Iterator[exports.Exported]:
        (profdata, cov), merged = self._tools, self._folder / "merged.profdata"
        # It needs an input even if nothing has run.
        (empty := self._folder / "empty.proftext").touch()
        inputs = map(str, (empty, *self._folder.glob("*.profraw")))
        self._ask(profdata, "merge", f"--output={merged}", *inputs)
        first, *others = map(str, self._objects.values())
        options = [f"--instr-profile={merged}", *(f"--object={path}" for path in others)]
        return exports.of_llvm_cov(self._ask(cov, "export", "--skip-expansions", first, *options))

    def _in_source(self, path: str) -> str:
        """A compiler's name for a file, as git has it; empty for a file from elsewhere."""
        whole = os.path.normpath(os.path.join(self._tree.build, path))  # noqa: PTH118
        inside = f"{self._tree.source}/"
        return whole.removeprefix(inside) if whole.startswith(inside) else ""

    def _ninja(self, *tool: str) -> str:
        return self._ask(cmake.tool("ninja"), "-t", *tool)

    def _ask(self, *argv: str) -> str:
        if (asked := self._context.ask(Command(argv, self._env, self._tree.build))).fault:
            raise NoCoverage(asked.describe(Path(argv[0]).name))
        return asked.stdout

    def _run_all(self, lines: Sequence[str]) -> None:
        """Shell commands, side by side."""
        rules = (
            f"build {n}: run\n  line = {line.replace('$', '$$')}\n" for n, line in enumerate(lines)
        )
        (file := self._folder / "build.ninja").write_text(
            f"builddir = {self._folder}\nrule run\n  command = $line\n{''.join(rules)}"
        )
        argv = (cmake.tool("ninja"), f"-j{self._context.threads}", "-f", str(file))
        done = self._context.log.attempt(Command(argv, self._env, self._tree.build))
        if done.fault:
            raise NoCoverage(f"the build with counters fails: {done.last_words()}")


def _names(symbols: Sequence[str]) -> list[str]:
    """Without the arguments of a template, so that its instances have one name."""
    names = readable(symbols)
    while (shorter := [re.sub(r"(?<=\w)<[^<>]*>", "", name) for name in names]) != names:
        names = shorter
    return names


def _redirected(command: str, moved: Mapping[str, Path]) -> str:
    for made, path in moved.items():
        quoted = shlex.quote(str(path))
        command = re.sub(
            rf"(?<= ){re.escape(made)}(?=(\.d)?( |$))", quoted.replace("\\", r"\\"), command
        )
    return command
