"""What a command asks of a repository, be it a folder or a URL. Nothing in it is changed."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from llama_assay.errors import InputError
from llama_assay.llamacpp import commits
from llama_assay.llamacpp.scan.references import label
from llama_assay.secrets import finding
from llama_assay.store.keys import digest
from llama_assay.store.results import Results
from llama_assay.study import pins
from llama_assay.study.drafts import git
from llama_assay.system import environment
from llama_assay.system.progress import tell
from llama_assay.text import one_line, redact

_RELATIVE = re.compile("[~^]")
_OWN_DEFAULTS = ("master", "main")
_REMOTE_DEFAULTS = [f"{r}/{b}" for r in ("upstream", "origin") for b in ("HEAD", *_OWN_DEFAULTS)]
# git's own number for no limit.
_ANY_DEPTH = f"--depth={2**31 - 1}"


@dataclass(frozen=True)
class Folder:
    path: Path

    def __str__(self) -> str:
        return self.address

    @property
    def address(self) -> str:
        return str(self.path)

    def commit(self, name: str) -> str | None:
        return git.ask(self.path, *pins.resolving(name))

    def fork_point(self, commit: str) -> str | None:
        """The newest, since a fork's default branch may be far behind upstream's."""
        for names in (_REMOTE_DEFAULTS, _OWN_DEFAULTS):
            if tips := list(filter(None, map(self.commit, names))):
                base = git.ask(self.path, "merge-base", commit, *tips)
                if base and base != commit:
                    count = git.ask(self.path, "rev-list", "--count", f"{base}..{commit}")
                    tell(f"the baseline is {base[:9]}; commits since then: {count}")
                return base
        return None

    def first_parent(self, commit: str) -> str | None:
        return self.commit(f"{commit}^1")

    def between(self, good: str, bad: str) -> dict[str, str]:
        """Each commit's subject, along the first parents, from `good` to `bad`."""
        log = ("log", "--no-show-signature", "--first-parent", "--reverse", "--format=%H %P:%s")
        lines = git.run(self.path, *log, f"{good}..{bad}", "--").decode(errors="replace")
        found = [line.partition(":") for line in lines.split("\n")[:-1]]
        if not found:
            raise InputError(f"{bad[:9]} is not after {good[:9]}; name the older commit first")
        if not (base := found[0][0].split()[1:2]):
            advice = "if the clone is shallow, run git fetch --unshallow"
            raise InputError(f"the history of {bad[:9]} does not reach {good[:9]}; {advice}")
        if base != [good]:
            problem = f"{good[:9]} is not among the first parents of {bad[:9]}"
            raise InputError(f"{problem}; start from the nearest one, {base[0][:9]}")
        first = git.run(self.path, *log, "-1", good, "--").decode(errors="replace").partition(":")
        return {hashes.split()[0]: one_line(subject) for hashes, _, subject in (first, *found)}

    def mentions(self, commit: str, text: str, files: str) -> bool:
        return git.ask(self.path, "grep", "-qiF", "-e", text, commit, "--", files) is not None

    def remote(self) -> "Remote | None":
        urls = (git.ask(self.path, "remote", "get-url", name) for name in ("upstream", "origin"))
        return next((Remote(url) for url in urls if url), None)


@dataclass(frozen=True)
class Remote:
    url: str

    def __post_init__(self) -> None:
        finding.learn(self.url)

    def __str__(self) -> str:
        return redact(self.url)

    @property
    def address(self) -> str:
        return self.url

    @property
    def public_url(self) -> str:
        """For others, who have credentials of their own."""
        return label(self.url) if self.url.startswith(("http://", "https://")) else self.url

    def commit_in(self, ref: str, start: str) -> str | None:
        """The commit whose hash starts like this, among those of a ref that clones lack."""
        if pins.is_hash(start):
            return start.lower()
        self._require_reachable(ref)
        return self._history(f"+{ref}:{ref}").commit(start)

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

    def first_parent(self, commit: str) -> str | None:
        self._require_reachable(f"the parent of {commit[:9]}")
        return self._history(commit).first_parent(commit)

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
        tell(f"reading the history of {self}")
        # With a filter, git asks a plain HTTP server for each object by a fetch within the fetch,
        # without end. Such a server cannot limit the depth either, and that stops git first.
        try:
            return self._fetch(folder, wanted, _ANY_DEPTH, "--filter=tree:0")
        except InputError:
            if not self.url.startswith(("http://", "https://")) or self.url == commits.UPSTREAM:
                raise
        return self._fetch(folder.with_suffix(".whole"), wanted)

    def _fetch(self, folder: Path, wanted: Sequence[str], *options: str) -> Folder:
        """The address may hold a token, so it goes into no file."""
        folder.mkdir(parents=True, exist_ok=True)
        git.run(folder, "init", "--quiet", "--bare", ".")
        git.call(folder, "config", "--unset-all", "remote.origin.url")
        settings = {"remote.origin.url": self.url, **environment.GIT_PATIENCE}
        words = [word for setting in settings.items() for word in ("-c", "=".join(setting))]
        words += ["fetch", "--quiet", *options, "origin", "+HEAD:refs/remotes/upstream/HEAD"]
        try:
            done = git.call(folder, *words, *wanted, GIT_NO_LAZY_FETCH="1")
        finally:
            (folder / "FETCH_HEAD").unlink(missing_ok=True)
        if done.returncode:
            raise InputError(f"cannot read the history of {self}: {git.complaint(done)}")
        return Folder(folder)
