"""Removing what one turn leaves in a Ninja tree, where Ninja would take it for the next one's."""

import contextlib
import os
import re
import shutil
import time
from collections.abc import Collection, Iterable
from pathlib import Path

from llama_assay.stages.build import cmake
from llama_assay.stages.source.git import Git, isolated
from llama_assay.system import process
from llama_assay.system.process import Command

_COMPILED_ALONE = (".c", ".cc", ".cpp", ".md")
# What the compiler reports as its input, and what no build reads.
_WATCHED = re.compile(r"\.(c|cc|cpp|cxx|h|hh|hpp|inc|inl|m|mm|cu|cuh|comp|glsl|md)$")
_SHADERS = ("*.comp", "*.glsl")
_OF_CMAKE = re.compile(r"(\.cmake|\.in|CMakeLists\.txt)$")
# Ninja knows all the inputs of these.
_KEPT = re.compile(r"(\.(o|gch|pch)|^\.ninja_\w+)$")
_READERS = r"file *\((READ|STRINGS|SHA|MD5|COPY)|configure_file|try_(compile|run)|execute_process"
_SET_ASIDE = "generated-before"


def forget(build: Path, git: Git, tree: str) -> bool:
    """`git` has the last turn's files in its index, and perhaps no longer their objects.

    Returns whether all changes are to files that only a compiler reads.
    """
    changes = git("diff-index", "--cached", "--no-renames", "--name-status", tree).splitlines()
    names = {line: Path(line.partition("\t")[2]).name for line in changes}
    come_or_gone = {name for line, name in names.items() if line[0] in "AD"}
    headers = {name for name in come_or_gone if not name.endswith(_COMPILED_ALONE)}
    unwatched = {name for name in names.values() if not _WATCHED.search(name)}
    if unseen := _unseen(build, git, tree, headers, unwatched):
        git.log.note(f"building from scratch, since Ninja may not see the change to {unseen}")
        shutil.rmtree(build)
        return False
    if headers and not _forget_includers(build, headers):
        shutil.rmtree(build)
        return False
    if unwatched:
        _set_generated_files_aside(build)
    # A power cut leaves files empty. Ninja would keep them, and a linker takes them silently.
    for file in (*build.rglob("*.o"), *build.glob("bin/*")):
        if file.is_file() and not file.stat().st_size:
            file.unlink()
    _await_later_time(build / ".ninja_log")
    edited = set(names.values())
    _touch_including_shaders(edited, git, tree)
    return not (come_or_gone or unwatched or (edited and _cmake_may_read(edited, git, tree)))


def _touch_including_shaders(names: Collection[str], git: Git, tree: str) -> None:
    """A shader has many variants, and Ninja hears only what the last of them has included."""
    if not (more := {name for name in names if any(map(Path(name).match, _SHADERS))}):
        return
    found = git.attempt("grep", "-E", r"^\s*#\s*include", tree, "--", *_SHADERS).stdout
    includes, seen = re.findall(r'^\w+:([^:]+):.*"(?:.*/)?(.+)"', found, re.M), set[str]()
    while more:
        seen |= more
        files = {file for file, included in includes if included in more}
        more = {Path(file).name for file in files} - seen
        for file in files:
            assert git.files
            with contextlib.suppress(FileNotFoundError):
                os.utime(git.files / file)


def _cmake_may_read(names: Collection[str], git: Git, tree: str) -> bool:
    """A header may hold a version, or be embedded. So may a source that a reader names."""
    if not all(name.endswith(_COMPILED_ALONE) for name in names):
        return True
    lines = git.attempt("grep", "-hiE", "-A2", _READERS, tree, "--", "*.cmake", "*CMakeLists.txt")
    return any(name in lines.stdout for name in names)


def restore_times(build: Path) -> None:
    """After configuring. A file that came out as it was need not be compiled again."""
    before = build.with_name(_SET_ASIDE)
    for old in (path for path in before.rglob("*") if path.is_file()):
        new = build / old.relative_to(before)
        with contextlib.suppress(FileNotFoundError):
            if not new.name.endswith(".ninja") and new.read_bytes() == old.read_bytes():
                os.utime(new, ns=(old.stat().st_atime_ns, old.stat().st_mtime_ns))
    shutil.rmtree(before, ignore_errors=True)


def remove_secrets(folders: Iterable[Path], secrets: Collection[str]) -> None:
    """Delete the files that hold one. The next turn checks them out or makes them again."""
    pattern = re.compile(b"|".join(re.escape(os.fsencode(secret)) for secret in secrets))
    for file in [path for folder in folders for path in folder.rglob("*")]:
        if file.is_symlink() or not file.is_file() or not pattern.search(data := file.read_bytes()):
            continue
        if file.suffix == ".ninja":
            # `forget` reads it before CMake writes it again.
            file.write_bytes(pattern.sub(b"***", data))
        else:
            file.unlink()


def _unseen(
    build: Path, git: Git, tree: str, headers: Collection[str], unwatched: Collection[str]
) -> str | None:
    """A file that an object may depend on without a compiler's saying so."""
    if not (headers or unwatched):
        return None
    asking = git.attempt("grep", "-hIE", r"__has_include|\.incbin|# *embed", tree).stdout
    manifest = build / "build.ninja"
    commands = manifest.read_text(errors="replace") if manifest.exists() else ""
    flags = "\n".join(re.findall(r"^ +(?:FLAGS|DEFINES) = .*", commands, re.M))
    data = [name for name in unwatched if not _OF_CMAKE.search(name)]
    found = [name for name in (*headers, *data) if name in asking]
    return min([*found, *(name for name in data if name in flags)], default=None)


def _forget_includers(build: Path, names: Collection[str]) -> bool:
    """A new header can hide another of its name, and Ninja watches only the one that it saw."""
    listing = process.run(Command((cmake.tool("ninja"), "-t", "deps"), isolated(), build))
    endings = tuple(f"/{name}" for name in names)
    for entry in listing.stdout.split("\n\n"):
        title, *included = entry.strip("\n").split("\n")
        if any(line.endswith(endings) for line in included):
            (build / title.partition(": #deps")[0]).unlink(missing_ok=True)
    return not listing.fault


def _set_generated_files_aside(build: Path) -> None:
    """A generator or a linker may read any file, so all that they made is made again."""
    before = build.with_name(_SET_ASIDE)
    shutil.rmtree(before, ignore_errors=True)
    for file in list(build.rglob("*")):
        if file.is_symlink():
            file.unlink()
        elif file.is_file() and not _KEPT.search(file.name):
            (target := before / file.relative_to(build)).parent.mkdir(parents=True, exist_ok=True)
            file.rename(target)


def _await_later_time(last_written: Path) -> None:
    """Where file times are coarse, a file rewritten too soon would not look new to Ninja."""
    probe = last_written.with_name("now")
    for _ in range(50):
        probe.touch()
        if probe.stat().st_mtime_ns > last_written.stat().st_mtime_ns:
            return
        time.sleep(0.05)
