"""What a checkout has that its HEAD lacks. Nothing in it is changed."""

import os
import re
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath

from llama_assay.errors import InputError
from llama_assay.study.diffs import read_diff
from llama_assay.study.drafts import git, saving
from llama_assay.system.progress import tell
from llama_assay.text import some_of

_SOURCE_FILE = re.compile(
    r"\.(c|cc|cpp|cxx|c\+\+|cppm|ixx|h|hh|hpp|hxx|h\+\+|inc|inl|ipp|tpp|tcc|def|s|asm|m|mm|swift"
    r"|cu|cuh|ptx|hip|mu|muh|cl|clh|metal|comp|glsl|hlsl|slang|wgsl|tmpl|ispc|idl"
    r"|cmake|in|ld|lds|rc)$|(^|/)CMakeLists\.txt$",
    re.I,
)
_CMAKE_FILES = ("*CMakeLists.txt", "*.cmake")
_AS_A_PATCH = ("-p", "--binary", "--no-color", "--no-ext-diff", "--no-textconv")
_WORD = re.compile(r"[\w.+-]*\w")
# A larger file that the change happens to name is a model or a data set.
_LARGEST_NAMED = 8 * 2**20


@dataclass(frozen=True)
class Edits:
    diff: bytes
    left_out: tuple[str, ...]


def read_edits(checkout: Path, ours: Sequence[Path]) -> Edits:
    """Staged or not, with the new files that a build could read. `ours` are never among them."""
    diff, untracked = _of_tracked_files(checkout), _untracked(checkout, ours)
    globbed = _globbed_endings(checkout)
    added = {
        name: _as_new(checkout, name)
        for name in untracked
        if _SOURCE_FILE.search(name) or PurePath(name).suffix in globbed
    }
    # An included table, a generator or its data may have any name, and may name the next.
    unread = diff + b"".join(added.values())
    while named := _named_in(unread, [name for name in untracked if name not in added], checkout):
        added |= {name: _as_new(checkout, name) for name in named}
        unread = b"".join(added[name] for name in named)
    left = [name for name in untracked if name not in added] + _changed_submodules(checkout)
    for names, fate in ((sorted(added), "included"), (left, "left out, until you git add them")):
        if names:
            tell(f"untracked, and {fate}: {some_of(names, 5)}")
    return Edits(diff + b"".join(added[name] for name in untracked if name in added), tuple(left))


def _names(checkout: Path, *words: str) -> list[str]:
    return os.fsdecode(git.run(checkout, words[0], "-z", *words[1:])).split("\0")[:-1]


def _of_tracked_files(checkout: Path) -> bytes:
    """Also of those that git was told not to look at, by a copy of the index without that mark."""
    words = ("diff-index", *_AS_A_PATCH, "--ignore-submodules", "HEAD", "--")
    marked = (entry[2:] for entry in _names(checkout, "ls-files", "-v") if entry[0] in "hsS")
    if not (unwatched := [name for name in marked if (checkout / name).exists()]):
        return git.run(checkout, *words)
    with tempfile.TemporaryDirectory() as folder:
        index = git.ask(checkout, "rev-parse", "--git-path", "index")
        copy = str(shutil.copy2(checkout / str(index), folder))
        for flag in ("--no-assume-unchanged", "--no-skip-worktree"):
            unmark = ("update-index", "--no-split-index", flag, "--", *unwatched)
            git.run(checkout, *unmark, GIT_INDEX_FILE=copy)
        return git.run(checkout, *words, GIT_INDEX_FILE=copy)


def _untracked(checkout: Path, ours: Sequence[Path]) -> list[str]:
    """Without models, our own files, and what CMake has written."""
    names = _names(checkout, "ls-files", "--others", "--exclude-standard")
    caches = (checkout / name for name in names if name.endswith("/CMakeCache.txt"))
    barred = {*(path.resolve() for path in ours), *(cache.parent for cache in caches)}
    return [
        name
        for name in names
        if barred.isdisjoint((checkout / name, *(checkout / name).parents))
        and not name.endswith(".gguf")
        and not saving.is_ours(checkout / name)
    ]


def _globbed_endings(checkout: Path) -> set[str]:
    """Those of the files that CMake takes without naming them, as a fork's new back end may."""
    lines = git.ask(checkout, "grep", "-hi", "--untracked", "-e", "glob", "--", *_CMAKE_FILES)
    return set(re.findall(r"\*(\.\w+)", lines or "")) - {".txt", ".md"}


def _named_in(diff: bytes, names: Sequence[str], checkout: Path) -> list[str]:
    lines = (line for _, file in read_diff(os.fsdecode(diff)) for hunk in file for line in hunk)
    words = {word for line in lines if line.is_added for word in _WORD.findall(line.value)}
    files = (name for name in names if "." in (base := PurePath(name).name)[1:] and base in words)
    return [
        name
        for name in files
        if (checkout / name).is_file() and (checkout / name).stat().st_size <= _LARGEST_NAMED
    ]


def _as_new(checkout: Path, name: str) -> bytes:
    prefixes = ("--src-prefix=a/", "--dst-prefix=b/")
    words = ("diff", "--no-index", *_AS_A_PATCH, *prefixes, "--", os.devnull, name)
    if not (diff := git.call(checkout, *words).stdout):
        raise InputError(f"git cannot read the untracked file {name}")
    return diff


def _changed_submodules(checkout: Path) -> list[str]:
    fields = _names(checkout, "diff-index", "--raw", "--ignore-submodules=none", "HEAD", "--")
    pairs = zip(fields[::2], fields[1::2], strict=True)
    return [f"{name}/" for modes, name in pairs if "160000" in modes[1:].split()[:2]]
