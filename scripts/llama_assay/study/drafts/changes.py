"""From the words after `compare` to two pinned sides."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from llama_assay.errors import InputError
from llama_assay.llamacpp import commits
from llama_assay.secrets import finding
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
    title: str = ""
    """For a summary, where its name means nothing outside this checkout."""

    @property
    def patch_files(self) -> list[Path]:
        """The uncommitted edits come last, in the file that a saved study keeps them in."""
        name = f"uncommitted-{hashlib.sha256(self.uncommitted).hexdigest()[:8]}.patch"
        return [*self.patches, *([Results().root / "patches" / name] if self.uncommitted else [])]


@dataclass(frozen=True)
class Change:
    baseline: Side
    candidate: Side
    others: tuple[Side, ...] = ()
    """More candidates."""

    @property
    def sides(self) -> list[Side]:
        return [self.baseline, self.candidate, *self.others]


def named(change: Change, names: Sequence[str]) -> Change:
    if not names:
        return change
    if len(names) != len(change.sides):
        raise InputError(f"--names needs {len(change.sides)} different names, the baseline's first")
    first, second, *others = (
        replace(side, name=name, title="") for side, name in zip(change.sides, names, strict=True)
    )
    return Change(first, second, tuple(others))


def titles(change: Change) -> dict[str, str]:
    """By name. None at all, if they would make two sides look alike."""
    shown = {side.title or side.name for side in change.sides}
    found = {side.name: side.title for side in change.sides if side.title}
    return found if len(shown) == len(change.sides) else {}


def read_each(
    words: Sequence[str], baseline: Sequence[str], repo: str | None, ours: Sequence[Path]
) -> Change:
    """Each word is a change of its own."""
    _require_words(words, baseline)
    if not baseline and words[1:] and not Path(words[0]).is_file():
        baseline, words = (words[:1], words[1:]) if Path(words[1]).is_file() else ((), words)
    if not words or not (baseline or all(Path(word).is_file() for word in words)):
        raise InputError("--each takes patch files, or else commits and a --baseline")
    if len(set(words)) < len(words):
        raise InputError(f"--each has {max(words, key=list(words).count)} twice")
    first, stems = read_side(baseline, repo, ours), [Path(word).stem for word in words]
    sides = [_beside(first, [word], repo, ours) for word in words]
    second, *others = (
        replace(side, name=f"{Path(word).absolute().parent.name}/{side.name}")
        if side.patches and stems.count(side.name) > 1
        else side
        for side, word in zip(sides, words, strict=True)
    )
    return Change(first, second, tuple(others))


def read_change(
    words: Sequence[str], baseline: Sequence[str], repo: str | None, ours: Sequence[Path]
) -> Change:
    """`ours` are the files that this command writes, which are no part of anyone's change."""
    _require_words(words, baseline)
    if not baseline:
        return _both_sides(words, repo, ours)
    first = read_side(baseline, repo, ours)
    return Change(first, _beside(first, words or ["."], repo, ours))


def _require_words(words: Sequence[str], baseline: Sequence[str]) -> None:
    if not all(word.strip() for word in (*words, *baseline)):
        raise InputError("one argument is empty; did the command that should have given it fail?")
    for word in (*words, *baseline):
        if word.endswith((".patch", ".diff", ".mbox")) and not Path(word).exists():
            raise InputError(f"there is no patch file {word}")


def _beside(baseline: Side, words: Sequence[str], repo: str | None, ours: Sequence[Path]) -> Side:
    if all(Path(word).is_file() for word in words):
        patches = tuple(map(Path, words))
        return Side(_title(patches), baseline.commit, baseline.repository, patches)
    return read_side(words, repo, ours)


def read_working_side(words: Sequence[str], repo: str | None, ours: Sequence[Path]) -> Side:
    """As `read_side`, but with no words a checkout's edits count."""
    if not words and isinstance(repository := repository_for(repo, ()), Folder):
        return read_side([str(repository.path)], None, ours)
    return read_side(words, repo, ours)


def read_side(words: Sequence[str], repo: str | None, ours: Sequence[Path]) -> Side:
    """A commit, patches, a commit and its patches, or a checkout."""
    _require_words(words, ())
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
    return replace(_side(here, repository), name="stock", title="")


def _title(patches: Sequence[Path]) -> str:
    return patches[0].stem + (f" and {len(patches) - 1} more" if patches[1:] else "")


def _both_sides(words: Sequence[str], repo: str | None, ours: Sequence[Path]) -> Change:
    patches = [Path(word) for word in words if Path(word).is_file()]
    checkouts = [word for word in words if Path(word, ".git").exists()]
    names = [word for word in words if word not in checkouts and Path(word) not in patches]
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
        return Change(sides[0], replace(sides[-1], name=name, title="", patches=tuple(patches)))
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
    return Change(replace(sides[0], name=f"base {base[:9]}", title="", commit=base), sides[0])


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
    name = commit[:9] if commit.startswith(name.lower()) else title
    if not (isinstance(repository, Folder) and re.match(r"HEAD\b|@", name)):
        return Side(name, commit, repository)
    branch = name == "HEAD" and git.ask(repository.path, "branch", "--show-current")
    is_plain = branch and not finding.shows_one(branch)
    return Side(name, commit, repository, title=branch if branch and is_plain else commit[:9])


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
        candidate = replace(
            candidate, name="uncommitted", title=f"{head.title}+edits", uncommitted=edits.diff
        )
    return Change((*sides, head)[0], candidate)
