"""From the words after `compare` to two pinned sides."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from llama_assay.errors import InputError
from llama_assay.llamacpp import commits
from llama_assay.store.results import Results
from llama_assay.study.drafts import git
from llama_assay.study.drafts.edits import read_edits
from llama_assay.study.drafts.pulls import Pull, read_pull
from llama_assay.study.drafts.repository import Folder, Remote
from llama_assay.study.drafts.whereabouts import repository_for
from llama_assay.system.progress import tell


@dataclass(frozen=True)
class Side:
    name: str
    commit: str
    repository: Folder | Remote
    patches: tuple[Path, ...] = ()
    uncommitted: bytes = b""
    left_out: tuple[str, ...] = ()

    @property
    def patch_files(self) -> list[Path]:
        """The uncommitted edits come last, in the file that a saved study keeps them in."""
        name = f"uncommitted-{hashlib.sha256(self.uncommitted).hexdigest()[:8]}.patch"
        return [*self.patches, *([Results().root / "patches" / name] if self.uncommitted else [])]


@dataclass(frozen=True)
class Change:
    baseline: Side
    candidate: Side


def read_change(
    words: Sequence[str], baseline: Sequence[str], repo: str | None, ours: Sequence[Path]
) -> Change:
    """`ours` are the files that this command writes, which are no part of anyone's change."""
    if not all(word.strip() for word in (*words, *baseline)):
        raise InputError("one argument is empty; did the command that should have given it fail?")
    if not baseline:
        return _both_sides(words, repo, ours)
    first = read_side(baseline, repo, ours)
    on_the_same = words and all(Path(word).is_file() for word in words)
    if on_the_same:
        patches = tuple(map(Path, words))
        return Change(first, Side(_title(patches), first.commit, first.repository, patches))
    return Change(first, read_side(words or ["."], repo, ours))


def read_side(words: Sequence[str], repo: str | None, ours: Sequence[Path]) -> Side:
    """A commit, patches, a commit and its patches, or a checkout."""
    names = [word for word in words if not (Path(word).is_file() or Path(word, ".git").exists())]
    checkouts = [word for word in words if Path(word, ".git").exists()]
    if names[1:] or (checkouts and words[1:]):
        raise InputError("give one commit, patch files, a commit and patch files, or one checkout")
    if names == list(words) or not words:
        repository = repository_for(repo, names)
        return _side(names[0], repository) if names else _default_side(repository)
    return _both_sides(
        ["HEAD", *words] if checkouts else words, None if checkouts else repo, ours
    ).candidate


def read_commits(names: Sequence[str], repo: str | None) -> list[Side]:
    repository = repository_for(repo, names)
    return [_side(name, repository) for name in names]


def _default_side(repository: Folder | Remote) -> Side:
    here = "HEAD" if isinstance(repository, Folder) else commits.PIN
    if isinstance(repository, Remote):
        tell(f"with no checkout of llama.cpp to start from, the commit is our pin, {here[:9]}")
    return replace(_side(here, repository), name="stock")


def _title(patches: Sequence[Path]) -> str:
    return patches[0].stem + (f" and {len(patches) - 1} more" if patches[1:] else "")


def _both_sides(words: Sequence[str], repo: str | None, ours: Sequence[Path]) -> Change:
    patches = [Path(word) for word in words if Path(word).is_file()]
    checkouts = [word for word in words if Path(word, ".git").exists()]
    names = [word for word in words if word not in checkouts and Path(word) not in patches]
    if absent := [name for name in names if name.endswith((".patch", ".diff", ".mbox"))]:
        raise InputError(f"there is no patch file {absent[0]}")
    if len(names) > 2 or (checkouts and (patches or repo or len(checkouts) + len(names) > 2)):
        raise InputError("compare takes two commits at most, with patches or with one checkout")
    if list(words[: len(names)]) != names or len(checkouts) > 1:
        raise InputError("the baseline is a commit and comes first; patches or a checkout follow")
    repository = repository_for(repo or next(iter(checkouts), None), names)
    sides = [_side(name, repository) for name in names]
    if checkouts or not words:
        return _uncommitted(repository, sides, ours)
    if patches:
        sides, name = sides or [_default_side(repository)], _title(patches)
        if sides[-1].commit != sides[0].commit:
            name = f"{sides[-1].name} + {name}"
        return Change(sides[0], replace(sides[-1], name=name, patches=tuple(patches)))
    if len(sides) == 2:
        return Change(sides[0], sides[1])
    if (pull := read_pull(names[0])) and pull.merge:
        # Its target need not be the default branch.
        base = sides[0].repository.first_parent(sides[0].commit)
    else:
        base = sides[0].repository.fork_point(sides[0].commit)
    if base is None or base == sides[0].commit:
        why = "is already in" if base else "has no known ancestor in common with"
        advice = f"name a baseline too: llama-assay compare BASELINE {names[0]}"
        raise InputError(
            f"{names[0]} {why} the default branch; {advice}{_if_shallow(sides[0].repository)}"
        )
    return Change(replace(sides[0], name=f"base {base[:9]}", commit=base), sides[0])


def _side(name: str, repository: Folder | Remote) -> Side:
    if pull := read_pull(name):
        title, (commit, repository) = pull.title, _of_pull(pull, repository)
    else:
        # llama-server prints `version: 6100` for the release b6100, which a hash may start like.
        release = repository.commit(f"b{name}") if re.fullmatch(r"\d{1,5}", name) else None
        title, commit = f"b{name}" if release else name, release or repository.commit(name)
    if not commit:
        problem = f"'{name}' is no file, and no commit, branch or tag of {repository}"
        raise InputError(problem + _if_shallow(repository))
    return Side(commit[:9] if commit.startswith(name.lower()) else title, commit, repository)


def _if_shallow(repository: Folder | Remote) -> str:
    asked = ("rev-parse", "--is-shallow-repository")
    is_shallow = isinstance(repository, Folder) and git.ask(repository.path, *asked) == "true"
    return ". This clone is shallow: run git fetch --unshallow --tags" if is_shallow else ""


def _of_pull(pull: Pull, repository: Folder | Remote) -> tuple[str | None, Folder | Remote]:
    """The commit, and the repository that has it."""
    if pull.url:
        repository = Remote(pull.url)
    elif isinstance(repository, Folder) and not repository.commit(pull.commit or pull.ref):
        # A clone does not have its origin's pull requests.
        repository = repository.remote() or repository
    if pull.commit and isinstance(repository, Remote):
        return repository.commit_in(pull.ref, pull.commit), repository
    return repository.commit(pull.commit or pull.ref), repository


def _uncommitted(repository: Folder | Remote, sides: list[Side], ours: Sequence[Path]) -> Change:
    if not isinstance(repository, Folder):
        raise InputError("name commits, a patch or a pull request, or run this in llama.cpp")
    head, results = _side("HEAD", repository), Results()
    edits = read_edits(repository.path, [*ours, results.root, results.shared, Path(".snakemake")])
    if not edits.diff.strip() and not sides:
        raise InputError(f"{repository} has no uncommitted changes; name commits or a patch")
    candidate = replace(head, left_out=edits.left_out)
    if edits.diff.strip():
        candidate = replace(candidate, name="uncommitted", uncommitted=edits.diff)
    return Change((*sides, head)[0], candidate)
