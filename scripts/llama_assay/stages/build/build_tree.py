"""A Ninja tree that all builds of one commit, toolchain and option set take turns in.

Only the files that differ are rewritten between turns, so a patch costs its own compiles.
"""

import contextlib
import os
import re
import shutil
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from llama_assay.errors import StageError
from llama_assay.plan.context import Context
from llama_assay.stages.build import BuildRecipe, cmake
from llama_assay.stages.source import patch
from llama_assay.stages.source.git import Git, isolated, stored_repository
from llama_assay.store.keys import digest, keyed
from llama_assay.store.results import Results
from llama_assay.system import locks, process
from llama_assay.system.process import Command

_OF_ONE_TURN = ("patched", "check", "targets", "wishes")
_TURNS, _PLACE = "turns.txt", "place.txt"
_COMPILED_ALONE = (".c", ".cc", ".cpp", ".md")
# What the compiler or CMake reports as its input, and what no build reads.
_WATCHED = re.compile(
    r"(\.(c|cc|cpp|cxx|h|hh|hpp|inc|inl|m|mm|cu|cuh|cmake|in|md)|CMakeLists\.txt)$"
)
_GENERATING = r"configure_file|file *\((GENERATE|WRITE|COPY|READ)|execute_process|add_custom_"


@dataclass(frozen=True)
class BuildTree:
    folder: Path

    @property
    def source(self) -> Path:
        return self.folder / "src"

    @property
    def build(self) -> Path:
        return self.folder / "build"


def home(results: Results) -> Path:
    return results.shared_work / "ninja"


def folder_of(recipe: BuildRecipe, results: Results) -> Path:
    shared = keyed(recipe.model_copy(update=dict.fromkeys(_OF_ONE_TURN)))
    # One for each user of a store, since CMake sets the modes of files that it writes again.
    return home(results) / digest([recipe.version, shared, os.getuid()])


def builds_of(folder: Path) -> set[str]:
    """The keys of the builds that have had a turn in a build tree."""
    return set((folder / _TURNS).read_text().split()) if (folder / _TURNS).is_file() else set()


@contextlib.contextmanager
def holding(recipe: BuildRecipe, context: Context) -> Iterator[BuildTree]:
    """The build tree, ours alone, with exactly the tree that passed the fresh-clone check."""
    folder = folder_of(recipe, context.results)
    with locks.hold(folder.with_suffix(".lock"), context.log.say):
        ours = BuildTree(folder)
        # Copying a tree gives its files new times, and Ninja goes by times.
        if not (folder / _PLACE).is_file() or (folder / _PLACE).read_bytes() != _place(folder):
            _clear(folder)
        try:
            _switch(ours, recipe, context)
        except StageError as error:
            context.log.note(f"building from scratch, since the tree is damaged: {error}")
            _clear(folder)
            _switch(ours, recipe, context)
        with (folder / _TURNS).open("a") as turns:
            turns.write(f"{recipe.key()}\n")
        yield ours


def _place(folder: Path) -> bytes:
    return b"%s %d" % (bytes(folder), folder.stat().st_ino)


def _clear(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    (folder / _PLACE).write_bytes(_place(folder))


def _switch(ours: BuildTree, recipe: BuildRecipe, context: Context) -> None:
    tree = (context.folder(recipe.check) / patch.TREE).read_text().strip()
    for stale in (ours.folder / "git").glob("*.lock"):
        stale.unlink()
    git = Git(ours.folder / "git", context.log, ours.source)
    patched = context.folder(recipe.patched) / patch.OBJECTS
    git.create(stored_repository(recipe.checkout, context) / "objects", patched)
    if (ours.build / ".ninja_log").exists():
        come_or_gone = git("diff-index", "--cached", "--name-only", "--diff-filter=AD", tree)
        names = {Path(name).name for name in come_or_gone.splitlines()}
        if unseen := _unseen_change(git, tree, names):
            context.log.note(f"building from scratch, since Ninja may not see {unseen}")
            shutil.rmtree(ours.build)
        else:
            _forget_includers(ours, names)
            _forget_empty_outputs(ours)
            _await_later_time(ours.build / ".ninja_log")
    git("read-tree", "--reset", "-u", tree)
    git("clean", "-ffdxq")
    if (actual := git.tree_of_files()) != tree:
        raise StageError(f"the files to build are tree {actual}, not the checked {tree}")
    context.log.note(f"building tree {tree}, which passed the fresh-clone check")


def _unseen_change(git: Git, tree: str, come_or_gone: set[str]) -> str | None:
    """A change from the last turn that might leave an old object in the programs."""
    for name in git("diff-index", "--cached", "--name-only", tree).splitlines():
        if not _WATCHED.search(name):
            return f"the change to {name}"
    if git("diff-index", "--cached", "--name-only", f"-G{_GENERATING}", tree):
        return "a change to generated files"
    for name in sorted(come_or_gone):
        asked = ["-F", "-e", "__has_include", "--and", "-e", name]
        if not name.endswith(_COMPILED_ALONE) and git.attempt("grep", *asked, tree).stdout:
            return f"that {name} came or went"
    return None


def _forget_includers(ours: BuildTree, names: set[str]) -> None:
    """A new header can hide another of its name, and Ninja watches only the one that it saw."""
    headers = tuple(f"/{name}" for name in names if not name.endswith(_COMPILED_ALONE))
    if not headers:
        return
    listing = process.run(Command((cmake.tool("ninja"), "-t", "deps"), isolated(), ours.build))
    if listing.fault:
        shutil.rmtree(ours.build)
        ours.build.mkdir()
        (ours.build / ".ninja_log").touch()
        return
    for entry in listing.stdout.split("\n\n"):
        title, *included = entry.strip("\n").split("\n")
        if any(line.endswith(headers) for line in included):
            (ours.build / title.partition(": #deps")[0]).unlink(missing_ok=True)


def _forget_empty_outputs(ours: BuildTree) -> None:
    """A power cut leaves files empty. Ninja would keep them, and a linker takes them silently."""
    for file in (*ours.build.rglob("*.o"), *ours.build.glob("bin/*")):
        if file.is_file() and not file.stat().st_size:
            file.unlink()


def _await_later_time(last_written: Path) -> None:
    """Where file times are coarse, a file rewritten too soon would not look new to Ninja."""
    probe = last_written.with_name("now")
    for _ in range(50):
        probe.touch()
        if probe.stat().st_mtime_ns > last_written.stat().st_mtime_ns:
            return
        time.sleep(0.05)
