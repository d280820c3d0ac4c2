"""A copy of a build in which only the changed files, and those that include them, count lines."""

import json
import os
import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from llama_assay.plan.context import PROGRAMS, Context
from llama_assay.stages.build import cmake
from llama_assay.stages.build.build_tree import BuildTree
from llama_assay.stages.build.run import compile_targets, copy_out, environment_of
from llama_assay.system.gcov import gcov_of
from llama_assay.system.process import Command

# Counters that threads share have to be atomic: gcov works out most counts from a few.
_COUNTING = "--coverage -fprofile-update=atomic"
# gcc would drop lines such as `size = 64;` before it counts them. Clang needs no such option.
_LEVELS = ("-O1 -fdisable-tree-early_optimizations", "-O1", "")
_COUNT = re.compile(r"^ *(\d+|#####|=====)(\*?): *(\d+):(.*)", re.M)
# A star marks a line of which a part never ran. In these lines, that part can only be the body.
_PLAIN_IF = re.compile(r"\s*if ?\((?!.*(&&|\|\||\?|\belse\b)).*;[ }]*$")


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

    def compiles(self, file: str) -> bool:
        return file in self._includers

    def sources(self) -> list[str]:
        """The files of the source that are compiled by themselves."""
        return [file for file in self._includers if file.endswith((".c", ".cc", ".cpp"))]

    def instrument(self, files: Iterable[str]) -> None:
        including = (made for file in files for made in self._includers[file])
        objects = dict.fromkeys(made for made in including if not made.endswith(".cu.o"))
        self._objects = {made: self._folder / f"{n}.o" for n, made in enumerate(objects)}
        self._context.log.note(f"objects to compile again, with counters: {len(objects)}")
        # Optimizing less halves the wait, but some intrinsics need the build's own level.
        lines = [
            " || ".join(f"{command} {_COUNTING} {level}" for level in _LEVELS)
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
                self._run_all([linking.replace(" -o ", " --coverage -o ", 1)])
                # What uses a shared library need not be linked again.
                moved |= {made: target} if made.endswith(".a") else {}

    def reset(self) -> None:
        for file in self._folder.glob("*.gcda"):
            file.unlink()

    def counts(self) -> dict[str, dict[int, int]]:
        """By file and line. Of a template, any instance counts."""
        found: defaultdict[str, Counter[int]] = defaultdict(Counter)
        for path in self._objects.values():
            said = self._ask(*self._gcov, "--stdout", str(path))
            for section in re.split(r"^ *-: *0:Source:", said, flags=re.M)[1:]:
                if file := self._in_source(section.partition("\n")[0]):
                    for count, star, line, text in _COUNT.findall(section):
                        ran = count.isdecimal() and not (star and _PLAIN_IF.match(text))
                        found[file][int(line)] += int(count) if ran else 0
        return {file: dict(lines) for file, lines in found.items()}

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

    @cached_property
    def _gcov(self) -> list[str]:
        name, command = gcov_of(self._compiler, self._ask)
        if not command:
            self._context.only_for_now(problem := f"{name} is not installed")
            raise NoCoverage(problem)
        return command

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


def _redirected(command: str, moved: Mapping[str, Path]) -> str:
    for made, path in moved.items():
        quoted = shlex.quote(str(path))
        command = re.sub(
            rf"(?<= ){re.escape(made)}(?=(\.d)?( |$))", quoted.replace("\\", r"\\"), command
        )
    return command
