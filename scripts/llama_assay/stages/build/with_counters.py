"""Compiling an object again with line counters, which can be done while the build itself runs."""

import contextlib
import json
import re
import shlex
import shutil
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from llama_assay.plan.context import Context
from llama_assay.stages.build import cmake
from llama_assay.stages.build.build_tree import BuildTree
from llama_assay.store.keys import digest
from llama_assay.system import process
from llama_assay.system.process import Command

# Counters that threads share have to be atomic: most counts are worked out from a few.
_ATOMIC = "-fprofile-update=atomic"
# Before it counts, gcc would drop lines such as `size = 64;`, and merge small functions into their
# callers. Clang needs no such options.
_LEVELS = ("-O1 -fdisable-tree-early_optimizations -fno-early-inlining", "-O1", "")
_AHEAD, _MOST_AHEAD = "counted", 2


def options(*, of_clang: bool) -> str:
    return "-fprofile-instr-generate -fcoverage-mapping" if of_clang else "--coverage"


def object_name(made: str) -> str:
    """The files of counts are named after it, and all lie in one folder."""
    return f"{digest(made)}.o"


def compiling(command: str, made: str, path: Path, *, of_clang: bool) -> str:
    """Optimizing less halves the wait, but some intrinsics need the build's own level."""
    start = f"{redirected(command, {made: path})} {options(of_clang=of_clang)} {_ATOMIC}"
    return " || ".join(f"{start} {level}" for level in _LEVELS)


def redirected(command: str, moved: Mapping[str, Path]) -> str:
    for made, path in moved.items():
        quoted = shlex.quote(str(path))
        command = re.sub(
            rf"(?<= ){re.escape(made)}(?=(\.d)?( |$))", quoted.replace("\\", r"\\"), command
        )
    return command


def made_ahead(tree: BuildTree, command: str, made: str, *, of_clang: bool) -> Path:
    """Where such an object lies, if it was compiled from these very files."""
    return tree.folder / _AHEAD / digest([tree.files, command, of_clang]) / object_name(made)


@contextlib.contextmanager
def ahead(
    tree: BuildTree,
    files: Collection[str],
    env: Mapping[str, str],
    of_clang: bool,
    context: Context,
) -> Iterator[None]:
    """The change of one file leaves the other CPUs idle. What fails here is tried again later."""
    shutil.rmtree(tree.folder / _AHEAD, ignore_errors=True)
    if not (files and tree.only_sources_changed):
        yield
        return
    listed = context.ask(Command((cmake.tool("ninja"), "-t", "compdb"), env, tree.build)).stdout
    paths = {str(tree.source / file) for file in files}
    edges = [
        e for e in json.loads(listed or "[]") if e["file"] in paths and e["output"].endswith(".o")
    ]
    with contextlib.ExitStack() as running:
        started = []
        for edge in edges if len(edges) <= max(_MOST_AHEAD, context.threads // 2) else ():
            path = made_ahead(tree, edge["command"], edge["output"], of_clang=of_clang)
            (draft := path.parent.with_suffix(".draft")).mkdir(parents=True)
            line = compiling(edge["command"], edge["output"], draft / path.name, of_clang=of_clang)
            command = Command(("sh", "-c", line), {**env, "CCACHE_DISABLE": "1"}, tree.build)
            context.log.command(command)
            started.append((running.enter_context(process.Child(command)), draft))
        yield
        for child, draft in started:
            if not child.finish().fault:
                draft.rename(draft.with_suffix(""))
