"""A copy of a build in which only the changed files, and those that include them, count lines."""

import json
import re
import shutil
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path

from llama_assay.plan.context import PROGRAMS, Context
from llama_assay.stages.build import cmake, with_counters
from llama_assay.stages.build.build_tree import BuildTree
from llama_assay.stages.build.run import compile_targets, copy_out, environment_of
from llama_assay.stages.build.with_counters import redirected
from llama_assay.stages.counted.counters import Instruments, in_source
from llama_assay.stages.counted.exports import Exported
from llama_assay.stages.counted.hunks import Function
from llama_assay.system.gcov import gcov_of
from llama_assay.system.process import Command
from llama_assay.system.symbols import readable


class NoCoverage(Exception):
    pass


class CountingBuild:
    def __init__(
        self, tree: BuildTree, compiler: Path, programs: Sequence[str], context: Context
    ) -> None:
        self._tree, self._compiler, self._context = tree, compiler, context
        self._folder = context.empty_folder()
        self.programs = context.draft.folder / PROGRAMS
        self._env = environment_of(tree) | {"CCACHE_DISABLE": "1"}
        files = compile_targets(tree, (), programs, context)
        copy_out(files, self.programs)
        goals = [str(file.relative_to(tree.build)) for file in files]
        needed = self._ninja("commands", *goals).splitlines()
        edges = {e["command"]: e["output"] for e in json.loads(self._ninja("compdb"))}
        self.commands = {edges[command]: command for command in needed if command in edges}
        self._includers: defaultdict[str, list[str]] = defaultdict(list)
        for entry in self._ninja("deps").split("\n\n"):
            title, *included = entry.strip("\n").split("\n")
            if (made := title.partition(": #deps")[0]) in self.commands and made.endswith(".o"):
                for line in included:
                    self._includers[self.in_source(line.strip())].append(made)

    def compiles(self, file: str) -> bool:
        return file in self._includers

    def including(self, file: str) -> Sequence[str]:
        return self._includers.get(file, ())

    def without_counters(self) -> Instruments:
        folders = {"source": str(self._tree.source), "build": str(self._tree.build)}
        return Instruments(tools=(), notes=(), **folders)

    def instrument(self, files: Collection[str], functions: Collection[str]) -> Instruments:
        """The objects that include one of these files, or define one of these functions."""
        name, tools = gcov_of(self._compiler, self._ask)
        if not tools:
            self._context.only_for_now(problem := f"{name} is not installed")
            raise NoCoverage(problem)
        is_clang = name.startswith("llvm")
        counting = with_counters.options(of_clang=is_clang)
        wanted = [made for file in files for made in self._includers[file]]
        wanted += self._defining(functions) if functions else []
        # CUDA's objects take minutes each, and all of them include ggml's headers.
        with_cuda = any(file.endswith((".cu", ".cuh")) for file in files)
        objects = dict.fromkeys(made for made in wanted if with_cuda or not made.endswith(".cu.o"))
        moved, lines = (
            {made: self._folder / with_counters.object_name(made) for made in objects},
            [],
        )
        for made, path in moved.items():
            command = self.commands[made]
            if (
                ready := with_counters.made_ahead(self._tree, command, made, of_clang=is_clang)
            ).exists():
                shutil.copytree(ready.parent, self._folder, dirs_exist_ok=True)
            else:
                lines.append(with_counters.compiling(command, made, path, of_clang=is_clang))
        self._context.log.note(
            f"objects with counters: {len(objects)}, of which {len(lines)} are to be compiled"
        )
        self.run_all(lines)
        notes = [path if is_clang else path.with_suffix(".gcno") for path in moved.values()]
        for made, command in self.commands.items():
            if made not in moved and redirected(command, moved) != command:
                target = (self._folder if made.endswith(".a") else self.programs) / Path(made).name
                linking = redirected(command, moved | {made: target})
                self.run_all([linking.replace(" -o ", f" {counting} -o ", 1)])
                # What uses a shared library need not be linked again.
                moved |= {made: target} if made.endswith(".a") else {}
        for note in notes:
            note.rename(self._context.draft.folder / note.name)
        own = {"tools": tuple(tools), "notes": tuple(note.name for note in notes)}
        return self.without_counters().model_copy(update=own)

    def text(self, file: str) -> str:
        path = self._tree.source / file
        return path.read_bytes().decode("latin-1") if path.is_file() else ""

    def survivors(self, file: str) -> set[int]:
        """The lines of a file that the preprocessor lets through, for any file that includes it."""
        lines = set()
        for made in self._includers[file][:4]:
            output = self._folder / "preprocessed"
            self.run_all([redirected(self.commands[made], {made: output}) + " -E -dD"])
            pieces = re.split(r'^# (\d+) "(.*)".*\n', output.read_text("latin-1"), flags=re.M)
            for first, name, text in zip(pieces[1::3], pieces[2::3], pieces[3::3], strict=True):
                if name.endswith(Path(file).name) and self.in_source(name) == file:
                    lines |= {
                        n for n, line in enumerate(text.split("\n"), int(first)) if line.strip()
                    }
        return lines

    def _defining(self, functions: Collection[str]) -> list[str]:
        """Any other function than a global one is in the object that names it."""
        objects = (made for made in self.commands if made.endswith(".o"))
        found = re.findall(r"^(.*): (\S+) T ", self._ask("nm", "-APg", *objects), re.M)
        # macOS starts every symbol with an underscore.
        names = _names([symbol.replace("__Z", "_Z", 1) for _, symbol in found])
        wanted = {name.lstrip("_") for name in functions}
        return [
            made
            for name, (made, _) in zip(names, found, strict=True)
            if name.rpartition("::")[2].lstrip("_") in wanted
        ]

    def in_source(self, path: str) -> str:
        return in_source(path, str(self._tree.build), str(self._tree.source))

    def _ninja(self, *tool: str) -> str:
        return self._ask(cmake.tool("ninja"), "-t", *tool)

    def _ask(self, *argv: str) -> str:
        if (asked := self._context.ask(Command(argv, self._env, self._tree.build))).fault:
            raise NoCoverage(asked.describe(Path(argv[0]).name))
        return asked.stdout

    def run_all(self, lines: Sequence[str]) -> None:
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


def functions_in(exported: Sequence[Exported]) -> tuple[tuple[str, Function], ...]:
    """Those with counters, each with its symbol."""
    found = list(dict.fromkeys((file.path, *each) for file in exported for each in file.functions))
    names = _names([symbol for _, symbol, _, _ in found])
    return tuple(
        (symbol, Function(name, file, first, last))
        for name, (file, symbol, first, last) in zip(names, found, strict=True)
    )


def _names(symbols: Sequence[str]) -> list[str]:
    """Without the arguments of a template, so that its instances have one name."""
    names = readable(symbols)
    while (shorter := [re.sub(r"(?<=\w)<[^<>]*>", "", name) for name in names]) != names:
        names = shorter
    return names
