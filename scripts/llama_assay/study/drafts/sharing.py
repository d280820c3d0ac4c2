"""A command that works on someone else's machine."""

import base64
import gzip
import shlex
from collections.abc import Sequence
from pathlib import Path

from llama_assay.llamacpp import commits
from llama_assay.llamacpp.scan.references import is_remote
from llama_assay.study.drafts.changes import Change, Side
from llama_assay.study.drafts.repository import Folder, Remote

_LONGEST_INLINE = 2000


def for_others(change: Change, models: Sequence[str], flags: Sequence[str]) -> tuple[str, str]:
    """What the receiver needs, as the end of a sentence, and the command, with a short patch."""
    steps, files = [], []
    names: list[str] = []
    words = ["llama-assay", "compare"]
    patched_baseline = bool(_diffs(change.baseline))
    for side in (change.baseline, change.candidate):
        own = [side.commit]
        if side is change.candidate and _diffs(side) and side.commit == change.baseline.commit:
            own = []
        for name, diff in _diffs(side):
            names.append(name := f"{len(names) + 1}-{name}" if name in names else name)
            packed = base64.b64encode(gzip.compress(diff, mtime=0)).decode()
            if len(packed) <= _LONGEST_INLINE:
                steps.append(f"echo {packed} | base64 -d | gunzip > {shlex.quote(name)}")
            else:
                files.append(name)
            own.append("./" * name.startswith("-") + name)
        as_option = patched_baseline and side is change.baseline
        words += [f"--baseline={word}" for word in own] if as_option else own
    return _completed(steps, words, files, change.candidate.repository, models, flags)


def with_flags(
    words: Sequence[str], repository: Folder | Remote, models: Sequence[str], flags: Sequence[str]
) -> tuple[str, str]:
    """The same for a command that names only commits."""
    return _completed([], ["llama-assay", *words], [], repository, models, flags)


def _completed(
    steps: Sequence[str],
    words: list[str],
    files: Sequence[str],
    repository: Folder | Remote,
    models: Sequence[str],
    flags: Sequence[str],
) -> tuple[str, str]:
    files = [*(Path(model).name for model in models if not is_remote(model)), *files]
    if isinstance(repository, Remote) and repository.url != commits.UPSTREAM:
        words += ["--repo", str(repository)]
    words += [w for m in models for w in ("-m", m if is_remote(m) else Path(m).name)]
    needs = ", in a checkout that has the commits" * (not isinstance(repository, Remote))
    needs += f", with {' and '.join(files)} in the current folder" * bool(files)
    return needs, " && ".join([*steps, shlex.join([*words, *flags])])


def _diffs(side: Side) -> list[tuple[str, bytes]]:
    uncommitted = [("uncommitted.patch", side.uncommitted)] if side.uncommitted else []
    return [*((patch.name, patch.read_bytes()) for patch in side.patches), *uncommitted]
