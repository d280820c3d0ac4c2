"""From the words after `compare` to two pinned sides."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from llama_assay.drafting.repository import Folder, Remote, top_of
from llama_assay.errors import InputError
from llama_assay.llamacpp import commits
from llama_assay.store.results import Results

_PULL = re.compile(r"(?:(?P<url>https?://.+)/pull/|(?:refs/)?pull/|#)(?P<number>\d+)(?:[/#?].*)?")
_ADDRESS = re.compile(r"[a-z+]+://|[\w.-]+@[\w.-]+:")


@dataclass(frozen=True)
class Side:
    name: str
    commit: str


@dataclass(frozen=True)
class Change:
    repository: Folder | Remote
    baseline: Side
    candidate: Side
    patches: tuple[Path, ...] = ()
    uncommitted: bytes = b""


def read_change(words: Sequence[str], repo: str | None, ours: Sequence[Path]) -> Change:
    """`ours` are the files that this command writes, which are no part of anyone's change."""
    patches = [Path(word) for word in words if Path(word).is_file()]
    checkouts = [word for word in words if Path(word, ".git").exists()]
    names = [word for word in words if word not in checkouts and Path(word) not in patches]
    if absent := [name for name in names if name.endswith((".patch", ".diff", ".mbox"))]:
        raise InputError(f"there is no patch file {absent[0]}")
    if len(names) > 2 or (checkouts and (patches or repo or len(checkouts) + len(names) > 2)):
        raise InputError("compare takes two commits at most, with patches or with one checkout")
    repository = _repository(repo or next(iter(checkouts), None), names)
    sides = [_side(name, repository) for name in names]
    if checkouts or not words:
        return _uncommitted(repository, sides, ours)
    if patches:
        here = "HEAD" if isinstance(repository, Folder) else commits.PIN
        sides = sides or [Side("stock", _side(here, repository).commit)]
        name = patches[0].stem + (f" and {len(patches) - 1} more" if patches[1:] else "")
        return Change(repository, sides[0], Side(name, sides[-1].commit), tuple(patches))
    if len(sides) == 2:
        return Change(repository, sides[0], sides[1])
    base = repository.fork_point(sides[0].commit)
    if base is None or base == sides[0].commit:
        why = "is already in" if base else "has no known ancestor in common with"
        raise InputError(f"{names[0]} {why} the default branch; name the baseline before it")
    return Change(repository, Side(f"base {base[:9]}", base), sides[0])


def _repository(given: str | None, names: Sequence[str]) -> Folder | Remote:
    pulls = [found for name in names if (found := _PULL.fullmatch(name))]
    given = given or next((found["url"] for found in pulls if found["url"]), None)
    if given and _ADDRESS.match(given):
        return Remote(given)
    top = top_of(Path(given or ".").expanduser())
    if given and not top:
        raise InputError(f"{given} is no git repository")
    if not top or not (given or (top / "ggml").is_dir()):
        return Remote(commits.UPSTREAM)
    # A clone does not have its origin's pull requests.
    absent = any(not Folder(top).commit(_ref(found[0])) for found in pulls)
    return (absent and Folder(top).remote()) or Folder(top)


def _ref(name: str) -> str:
    pull = _PULL.fullmatch(name)
    return f"refs/pull/{pull['number']}/head" if pull else name


def _side(name: str, repository: Folder | Remote) -> Side:
    if not (commit := repository.commit(_ref(name))):
        raise InputError(f"'{name}' is no file, and no commit, branch or tag of {repository}")
    if pull := _PULL.fullmatch(name):
        return Side(f"pull {pull['number']}", commit)
    return Side(commit[:9] if commit.startswith(name.lower()) else name, commit)


def _uncommitted(repository: Folder | Remote, sides: list[Side], ours: Sequence[Path]) -> Change:
    if not isinstance(repository, Folder):
        raise InputError("name commits, a patch or a pull request, or run this in llama.cpp")
    head, results = _side("HEAD", repository), Results()
    diff = repository.uncommitted([*ours, results.root, results.shared, Path(".snakemake")])
    if not diff.strip() and not sides:
        raise InputError(f"{repository} has no uncommitted changes; name commits or a patch")
    candidate = Side("uncommitted", head.commit) if diff.strip() else head
    return Change(repository, (*sides, head)[0], candidate, uncommitted=diff.strip() and diff)
