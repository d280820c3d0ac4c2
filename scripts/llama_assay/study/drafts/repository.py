"""What a command asks of a repository, be it a folder or a URL. Nothing in it is changed."""

import os
import re
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from llama_assay.errors import InputError
from llama_assay.llamacpp import commits
from llama_assay.store.keys import digest
from llama_assay.store.results import Results
from llama_assay.study import pins
from llama_assay.study.drafts import saving
from llama_assay.system import environment
from llama_assay.system.progress import tell
from llama_assay.text import one_line, redact

_SOURCE_FILE = re.compile(r"(\.(c|cc|cpp|cxx|h|hh|hpp|inc|inl|S|m|mm|cmake|in)|CMakeLists\.txt)$")
_RELATIVE = re.compile("[~^]")
_OWN_DEFAULTS = ("master", "main")
_REMOTE_DEFAULTS = [f"{r}/{b}" for r in ("upstream", "origin") for b in ("HEAD", *_OWN_DEFAULTS)]
_AS_A_PATCH = ("-p", "--binary", "--no-color", "--no-ext-diff", "--no-textconv")


def _git(folder: Path, *words: str) -> subprocess.CompletedProcess[bytes]:
    env = environment.for_git() | {"GIT_OPTIONAL_LOCKS": "0"}
    try:
        return subprocess.run(["git", "-C", folder, *words], capture_output=True, env=env)
    except FileNotFoundError:
        raise InputError("git is not installed; llama-assay doctor says how to get it") from None


def _try_git(folder: Path, *words: str) -> str | None:
    done = _git(folder, *words)
    return None if done.returncode else os.fsdecode(done.stdout).removesuffix("\n")


def _run_git(folder: Path, *words: str) -> bytes:
    done = _git(folder, *words)
    if done.returncode:
        said = one_line(done.stderr.decode(errors="replace"))[-300:]
        raise InputError(redact(f"git {words[0]} failed: {said}"))
    return done.stdout


def top_of(folder: Path) -> Path | None:
    """The checkout or the bare repository that a folder is in."""
    top = _try_git(folder, "rev-parse", "--show-toplevel")
    top = top or _try_git(folder, "rev-parse", "--absolute-git-dir")
    return Path(top) if top else None


@dataclass(frozen=True)
class Folder:
    path: Path

    def __str__(self) -> str:
        return self.address

    @property
    def address(self) -> str:
        return str(self.path)

    def commit(self, name: str) -> str | None:
        return _try_git(self.path, *pins.resolving(name))

    def fork_point(self, commit: str) -> str | None:
        """The newest, since a fork's default branch may be far behind upstream's."""
        for names in (_REMOTE_DEFAULTS, _OWN_DEFAULTS):
            if tips := list(filter(None, map(self.commit, names))):
                base = _try_git(self.path, "merge-base", commit, *tips)
                if base and base != commit:
                    count = _try_git(self.path, "rev-list", "--count", f"{base}..{commit}")
                    tell(f"the baseline is {base[:9]}; commits since then: {count}")
                return base
        return None

    def between(self, good: str, bad: str) -> dict[str, str]:
        """Each commit's subject, along the first parents, from `good` to `bad`."""
        log = ("log", "--no-show-signature", "--first-parent", "--reverse", "--format=%H %P:%s")
        lines = _run_git(self.path, *log, f"{good}..{bad}", "--").decode(errors="replace")
        found = [line.partition(":") for line in lines.split("\n")[:-1]]
        if not found:
            raise InputError(f"{bad[:9]} is not after {good[:9]}; name the older commit first")
        if not (base := found[0][0].split()[1:2]):
            advice = "if the clone is shallow, run git fetch --unshallow"
            raise InputError(f"the history of {bad[:9]} does not reach {good[:9]}; {advice}")
        if base != [good]:
            problem = f"{good[:9]} is not among the first parents of {bad[:9]}"
            raise InputError(f"{problem}; start from the nearest one, {base[0][:9]}")
        first = _run_git(self.path, *log, "-1", good, "--").decode(errors="replace").partition(":")
        return {hashes.split()[0]: one_line(subject) for hashes, _, subject in (first, *found)}

    def mentions(self, commit: str, text: str, files: str) -> bool:
        return _try_git(self.path, "grep", "-qiF", "-e", text, commit, "--", files) is not None

    def remote(self) -> "Remote | None":
        urls = (_try_git(self.path, "remote", "get-url", name) for name in ("upstream", "origin"))
        return next((Remote(url) for url in urls if url), None)

    def uncommitted(self, ours: Sequence[Path]) -> bytes:
        """Staged or not, with the new files that a compiler could read."""
        diff = _run_git(self.path, "diff-index", *_AS_A_PATCH, "--ignore-submodules", "HEAD", "--")
        listing = _run_git(self.path, "ls-files", "-z", "--others", "--exclude-standard")
        barred = [path.resolve() for path in ours]
        new = [
            name
            for name in os.fsdecode(listing).split("\0")[:-1]
            if not any((self.path / name).is_relative_to(path) for path in barred)
        ]
        taken = [name for name in new if _SOURCE_FILE.search(name)]
        others = (name for name in new if not _SOURCE_FILE.search(name))
        left = [name for name in others if not saving.is_ours(self.path / name)]
        for names, fate in ((taken, "included"), (left, "left out, until you git add them")):
            if names:
                tell(f"untracked, and {fate}: {', '.join(names[:5])}" + ", ..." * (len(names) > 5))
        for name in taken:
            prefixes = ("--src-prefix=a/", "--dst-prefix=b/")
            words = ("diff", "--no-index", *_AS_A_PATCH, *prefixes, "--", os.devnull, name)
            if not (added := _git(self.path, *words).stdout):
                raise InputError(f"git cannot read the untracked file {name}")
            diff += added
        return diff


@dataclass(frozen=True)
class Remote:
    url: str

    def __str__(self) -> str:
        return redact(self.url)

    @property
    def address(self) -> str:
        return self.url

    def commit(self, name: str) -> str | None:
        is_short_hash = re.fullmatch(r"[0-9a-f]{7,39}", name)
        if pins.is_hash(name):
            return name.lower()
        if is_short_hash and (known := [c for c in commits.MIRRORS if c.startswith(name)]):
            return known[0]
        self._require_reachable(name)
        if (found := pins.git_commit(self.url, name)) or not (
            is_short_hash or _RELATIVE.search(name)
        ):
            return found
        return self._history("+refs/heads/*:refs/heads/*").commit(name)

    def fork_point(self, commit: str) -> str | None:
        self._require_reachable(f"the base of {commit[:9]}")
        return self._history(commit).fork_point(commit)

    def between(self, good: str, bad: str) -> dict[str, str]:
        self._require_reachable(f"the commits before {bad[:9]}")
        return self._history(good, bad).between(good, bad)

    def _require_reachable(self, wanted: str) -> None:
        if self.url == commits.UPSTREAM and environment.mirrors_only():
            raise InputError(
                f"only {self} knows {wanted}, and LLAMA_ASSAY_MIRRORS_ONLY is set; "
                "name a checkout with --repo"
            )

    def _history(self, *wanted: str) -> Folder:
        """Its commits without their files, kept for the next time."""
        folder = Results().shared_work / "history" / digest(self.url)
        folder.mkdir(parents=True, exist_ok=True)
        tell(f"reading the history of {self}")
        _run_git(folder, "init", "--quiet", "--bare", ".")
        for setting in {"remote.origin.url": self.url, **environment.GIT_PATIENCE}.items():
            _run_git(folder, "config", *setting)
        default = "+HEAD:refs/remotes/upstream/HEAD"
        _run_git(folder, "fetch", "--quiet", "--filter=tree:0", "origin", default, *wanted)
        return Folder(folder)
