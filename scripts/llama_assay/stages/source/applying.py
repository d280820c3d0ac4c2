"""Applying one patch: in the folder that it was made for, and in the function that it names."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from llama_assay.errors import BadPatch
from llama_assay.stages.source import Patch, landing
from llama_assay.stages.source.git import Git
from llama_assay.study.patches import touched_files
from llama_assay.system.process import Finished

_COPY_AND_FILE = re.compile(r"^--- (?![abciow]/)(\w[\w./-]*)\n\+\+\+ (\w[\w./-]*)\n@@", re.M | re.A)
_VENDORED = re.compile(r"(?:.*?/)??(?:ik_)?llama[._-]?cpp/")
_CHANGED_FILE = re.compile(r'^--- (?!/dev/null$)"?(.*?)"?\n\+\+\+ ', re.M)


@dataclass(frozen=True)
class _Reading:
    """How a patch's names become the tree's: so many folders go, and one may come."""

    depth: int
    folder: str = ""
    title: str = ""

    @property
    def options(self) -> list[str]:
        return [f"-p{self.depth}", *([f"--directory={self.folder}"] if self.folder else [])]

    def path(self, name: str) -> str:
        return str(Path(self.folder, *name.split("/")[self.depth :]))


def apply(patch: Patch, git: Git, scratch: Path, target: str) -> list[str]:
    """`target` is git's --cached or --index. Returns what the user has to be told."""
    diff = _COPY_AND_FILE.sub(lambda pair: _known(pair, git), patch.diff)
    (file := scratch / "patch.diff").write_bytes(diff.encode("latin-1"))
    git.log.note(f"applying {patch.name}, SHA-256 {patch.sha256}")
    options = [target, "--whitespace=nowarn"]
    if not re.search(r"^ ", diff, re.M):
        # Or git would put the added lines of a diff without context at the end of the file.
        options.append("--unidiff-zero")

    def fits(reading: _Reading, *more: str) -> bool:
        return not git.attempt("apply", "--check", *more, *options, *reading.options, file).fault

    reading = _Reading(_depth(patch.diff, git))
    if (reading.depth > 1 and re.search("^--- a/", diff, re.M)) or not fits(reading):
        others = list(_other_readings(diff, reading, git))
        if len(fitting := list(filter(fits, others))) > 1:
            choices = "; ".join(each.title for each in fitting[:8])
            advice = "make it again from the top of the repository"
            raise BadPatch(f"the patch {patch.name} fits in several ways: {choices}; {advice}")
        reading = (*fitting, *others[: len(others) == 1], reading)[0]
    elif not _CHANGED_FILE.search(diff):
        reading = _for_new_files(diff, reading)
    notes = [f"the patch {patch.name} was applied {reading.title}"] if reading.title else []
    if fits(reading):
        notes += _check_landings(patch.name, diff, reading, git, scratch)
    applied = git.attempt("apply", "--verbose", *options, *reading.options, file)
    if applied.fault:
        undoable = fits(reading, "--reverse")
        hint = "its changes are already there" if undoable else "rebase it onto the pinned commit"
        if not undoable and ", part 1 of " in patch.name:
            hint += ", and if it is from git log -p, add --reverse"
        raise BadPatch(
            f"the patch {patch.name} does not apply: {_conflict(patch, applied)}; {hint}"
        )
    return notes


def _other_readings(diff: str, usual: _Reading, git: Git) -> Iterator[_Reading]:
    """Those by which the tree has every file that the patch changes.

    A project that vendors the source has more folders before each name, and a subfolder fewer.
    """
    changed = list(map(_as_utf8, _CHANGED_FILE.findall(diff)))
    names = [_as_utf8(name).strip('"').split("/") for name in touched_files(diff)]
    files = git("ls-files", "-z").split("\0")
    known, first = set(files), int(all(re.fullmatch("[abciow]", name[0]) for name in names))
    for depth in range(first, min(map(len, names), default=0) * bool(changed)):
        if len({tuple(name[max(first, usual.depth) : depth]) for name in names}) > 1:
            return
        gone = "/".join(names[0][first:depth])
        tail = _Reading(depth).path(changed[0])
        # Dropping some folders and adding others would fit almost any name.
        ends = (file for file in files if file.endswith(f"/{tail}") and depth == first)
        readings = [_Reading(depth, title=(f"without the leading {gone}/" if gone else ""))]
        readings += [_Reading(depth, f := end.removesuffix(tail), f"in {f}") for end in ends]
        for reading in readings:
            if all(reading.path(name) in known for name in changed):
                yield reading


def _for_new_files(diff: str, usual: _Reading) -> _Reading:
    """New files fit anywhere, so only a folder with llama.cpp's name tells of a vendored copy."""
    paths = (usual.path(_as_utf8(name).strip('"')) for name in touched_files(diff))
    leading = {found and found[0] for found in map(_VENDORED.match, paths)}
    if len(leading) > 1 or not (gone := next(iter(leading), None)):
        return usual
    return _Reading(usual.depth + gone.count("/"), title=f"without the leading {gone}")


def _check_landings(name: str, diff: str, reading: _Reading, git: Git, scratch: Path) -> list[str]:
    """git takes the nearest lines that fit, though they may be in a twin of the function."""

    def files_with(heading: str) -> str:
        found = git.attempt("grep", "--cached", "-lF", "-e", _as_utf8(heading))
        return ", ".join(found.stdout.splitlines()[:3])

    notes = []
    for section in re.split(r"^(?=--- .*\n\+\+\+ .*\n@@ )", diff, flags=re.M):
        if not (found := _CHANGED_FILE.match(section)):
            continue
        file, copies = reading.path(_as_utf8(found[1])), scratch / "before"
        if git.attempt("checkout-index", "--force", f"--prefix={copies}/", "--", file).fault:
            continue
        lines = (copies / file).read_bytes().decode("latin-1") if (copies / file).is_file() else ""
        for number, doubt, grave in landing.doubts(section, lines.split("\n"), files_with):
            text = f"hunk {number} of {file} {_as_utf8(doubt)}"
            if grave:
                raise BadPatch(f"the patch {name} does not apply: {text}; rebase it")
            notes.append(f"in the patch {name}, {text}")
    return notes


def _as_utf8(text: str) -> str:
    return text.encode("latin-1").decode(errors="replace")


def _known(pair: re.Match[str], git: Git) -> str:
    """Of the two names in `diff -u x.c x_new.c`, the one that the tree has, for both."""
    known = [n for n in pair.groups() if git("--literal-pathspecs", "ls-files", "--", n)]
    return f"--- {known[0]}\n+++ {known[0]}\n@@" if len(known) == 1 else pair[0]


def _depth(diff: str, git: Git) -> int:
    """How many folders lead each name: a/ and b/ in git's diffs, anything in diff -u's."""
    if re.search(r"^diff --git (.+) \1$", diff, re.M):
        return 0
    names = [_as_utf8(name).strip('"') for name in touched_files(diff)]
    lettered = all(re.match("[abciow]/", name) for name in names)
    paths: Sequence[list[str]] = [name.lstrip("/").split("/") for name in names]
    # Files that it adds are not there to be found, and could be taken for their namesakes.
    changes = re.search(r"^--- (?!/dev/null$).*\n\+\+\+ ", diff, re.M)
    if lettered and (not changes or re.search(r"^diff --git a/(.+) b/\1$", diff, re.M)):
        return 1
    for depth in range(lettered, max(map(len, paths))):
        candidates = ["/".join(path[depth:]) for path in paths if path[depth:]]
        if git("--literal-pathspecs", "ls-files", "--", *candidates):
            return depth + names[0].startswith("/")
    if lettered:
        return 1
    # It only adds files. Their folders tell, or else nothing leads them.
    folders = ["/".join(path[1:-1]) for path in paths if len(path) > 2]
    known = git("--literal-pathspecs", "ls-files", "--", *(path[0] for path in paths))
    return int(not known and bool(folders))


def _conflict(patch: Patch, applied: Finished) -> str:
    if not (failed := re.search(r"^error: patch failed: (.*):(\d+)$", applied.stderr, re.M)):
        return applied.last_words().replace("error: ", "").replace("in index", "at this commit")
    file, line = failed.groups()
    for section in re.split(r"^(?=--- .*\n\+\+\+ )", patch.diff, flags=re.M):
        names = _as_utf8(section).split("\n")[:2]
        for number, hunk in enumerate(re.findall(r"^@@ .*? @@", section, re.M), 1):
            if any(name.endswith(Path(file).name) for name in names) and re.match(
                rf"@@ -{line}\b", hunk
            ):
                return f"hunk {number} of {file} ({hunk}) does not match"
    return f"the hunk at line {line} of {file} does not match"
