"""Ninja trees that all builds of one toolchain and option set take turns in, whatever the commit.

Only the files that differ are rewritten between turns, so a commit or a patch costs its own
compiles. Sources that are far apart get a tree each, or every turn would be a whole build.
"""

import contextlib
import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from llama_assay.errors import StageError
from llama_assay.plan.context import Context
from llama_assay.stages.build import BuildRecipe, leftovers
from llama_assay.stages.source import patch
from llama_assay.stages.source.git import Git, stored_repository
from llama_assay.store.keys import digest, keyed
from llama_assay.store.results import Results
from llama_assay.system import locks

_OF_ONE_TURN = ("checkout", "patched", "check", "targets", "optional_targets")
_TURNS, _PLACE, _FILES = "turns.txt", "place.txt", "files.txt"
_MOST_TREES = 4
# Sources are far apart when more of their files differ than both of these.
_FAR_FILES, _FAR_SHARE = 50, 1 / 3


@dataclass(frozen=True)
class BuildTree:
    folder: Path
    files: str = ""
    """git's hash of its source."""
    before: str = ""
    """The same for its last turn."""
    only_sources_changed: bool = False
    """Since its last turn, and so CMake would find all as it did then."""

    @property
    def source(self) -> Path:
        return self.folder / "src"

    @property
    def build(self) -> Path:
        return self.folder / "build"


def home(results: Results) -> Path:
    return results.shared_work / "ninja"


def method_of(recipe: BuildRecipe) -> str:
    """All of a build but its source and its targets."""
    return digest([recipe.version, keyed(recipe.model_copy(update=dict.fromkeys(_OF_ONE_TURN)))])


def folders_of(recipe: BuildRecipe, results: Results) -> list[Path]:
    # Each user of a store has their own, since CMake sets the modes of files that it writes again.
    names = (digest([method_of(recipe), os.getuid(), n]) for n in range(_MOST_TREES))
    return [home(results) / name for name in names]


def builds_of(folder: Path) -> set[str]:
    """The keys of the builds that have had a turn in a build tree."""
    return _lines(folder / _TURNS)


@contextlib.contextmanager
def holding(recipe: BuildRecipe, context: Context, *, spread: bool) -> Iterator[BuildTree]:
    """A build tree, ours alone, with exactly the patched tree.

    With `spread`, a job on another node does not wait for the nearest tree while one is free.
    """
    git, (tree,) = patch.with_trees(context, (recipe.checkout, recipe.patched))
    listing = context.empty_folder() / _FILES
    git(
        "diff-tree", "-r", f"--output={listing}", git("hash-object", "-t", "tree", os.devnull), tree
    )
    folders = folders_of(recipe, context.results)
    with contextlib.ExitStack() as held:
        with locks.hold(home(context.results) / "choosing.lock", context.log.say):
            free = [each for each in folders if not locks.is_held(each.with_suffix(".lock"))]
            folder = _nearest(free if spread and free else folders, _lines(listing))
            lock = locks.hold(folder.with_suffix(".lock"), context.log.say)
            if folder in free:
                held.enter_context(lock)
        if folder not in free:
            held.enter_context(lock)
        # Copying a tree gives its files new times, and Ninja goes by times.
        if not (folder / _PLACE).is_file() or (folder / _PLACE).read_bytes() != _place(folder):
            _clear(folder)
        try:
            ours = _switch(folder, recipe, context)
        except StageError as error:
            context.log.note(f"building from scratch, since the tree is damaged: {error}")
            _clear(folder)
            ours = _switch(folder, recipe, context)
        shutil.copyfile(listing, folder / _FILES)
        with (folder / _TURNS).open("a") as turns:
            turns.write(f"{recipe.key()}\n")
        yield ours


def _lines(file: Path) -> set[str]:
    return set(file.read_text(errors="replace").splitlines()) if file.is_file() else set()


def _nearest(folders: list[Path], files: set[str]) -> Path:
    held = {folder: _lines(folder / _FILES) for folder in folders}
    nearest = min(folders, key=lambda folder: (not held[folder], len(files - held[folder])))
    if len(files - held[nearest]) <= max(_FAR_FILES, _FAR_SHARE * len(files)):
        return nearest
    return min(folders, key=lambda f: (f / _FILES).stat().st_mtime if held[f] else 0)


def _place(folder: Path) -> bytes:
    return b"%s %d" % (bytes(folder), folder.stat().st_ino)


def _clear(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    (folder / _PLACE).write_bytes(_place(folder))


def _switch(folder: Path, recipe: BuildRecipe, context: Context) -> BuildTree:
    ours, tree = (
        BuildTree(folder),
        (context.folder(recipe.patched) / patch.TREE).read_text().strip(),
    )
    for stale in (ours.folder / "git").glob("*.lock"):
        stale.unlink()
    git = Git(ours.folder / "git", context.log, ours.source)
    patched = patch.objects_of(recipe.patched, context)
    git.create(stored_repository(recipe.checkout, context) / "objects", patched)
    before = git.attempt("write-tree", "--missing-ok").stdout.strip()
    is_alike = (ours.build / ".ninja_log").exists() and leftovers.forget(ours.build, git, tree)
    git("read-tree", "--reset", "-u", tree)
    git("clean", "-ffdxq")
    if (actual := git.tree_of_files()) != tree:
        raise StageError(f"the files to build are tree {actual}, not {tree}")
    context.log.note(f"building tree {tree}")
    return BuildTree(folder, tree, before, is_alike)
