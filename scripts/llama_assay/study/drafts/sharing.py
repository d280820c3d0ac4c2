"""A command that works on someone else's machine, and tells nothing private about this one."""

import base64
import gzip
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from llama_assay.llamacpp import commits
from llama_assay.llamacpp.scan.references import is_remote, label
from llama_assay.llamacpp.shapes import MODELS, STAND_IN, TINY
from llama_assay.secrets import finding
from llama_assay.store.results import Results
from llama_assay.study.drafts.changes import Change, Side, titles
from llama_assay.study.drafts.repository import Folder, Remote
from llama_assay.study.patches import read_patch

# A shell takes 128 KiB in a word, and a pull request half of that in all.
_LONGEST_INLINE = 20_000
# A path may hold spaces, so it goes on to the next option or list item.
_PATH = re.compile(
    r"""(?:^|(?<=[\s=,;:@'"])|(?<=-[BFIL])|(?<=-isystem)|(?<=-include))"""
    r"""(?:file://)?(?:/(?!/)|~[\w.-]*/|\.\./)(?:(?!\s+-|:/)[^,;'"])*"""
)
_ON_EVERY_HOST = re.compile(
    r"/(usr|bin|lib|lib64|dev|opt/(cuda|rocm|intel|homebrew)[\d.-]*)(/[^\s.]\S*)?"
)
_VARIABLE = re.compile(r"\0(\w+)\0")


@dataclass
class _Command:
    steps: list[str] = field(default_factory=list)
    words: list[str] = field(default_factory=list)
    """Quoted for a shell."""
    files: list[str] = field(default_factory=list)
    """Those that the receiver has to be given."""
    places: list[str] = field(default_factory=list)
    variables: dict[tuple[str, str], str] = field(default_factory=dict)
    """By the kind and the text that each stands for."""

    def add(self, *words: str) -> None:
        finding.learn(words)
        for word in words:
            word = _PATH.sub(self._for_path, word)
            word = finding.replaced(word, lambda secret: self._variable("TOKEN", secret))
            pieces = enumerate(_VARIABLE.split(word))
            quoted = (
                f'"${{{each}:?}}"' if n % 2 else shlex.quote(each) for n, each in pieces if each
            )
            self.words.append("".join(quoted) or "''")

    def add_patch(self, patch: Path, option: str, *, whole: bool = False) -> None:
        """A short one is unpacked into a new folder, where it replaces no file."""
        diffs = read_patch(patch)
        packed = [_packed(diff) for diff in diffs]
        # We cannot see a secret in a binary file.
        private = any(finding.found_in(diff) or "\nGIT binary patch\n" in diff for diff in diffs)
        if (
            private
            or (whole and packed[1:])
            or sum(map(len, (*self.steps, *packed))) > _LONGEST_INLINE
        ):
            name = f"{len(self.files) + 1}-{patch.name}" if patch.name in self.files else patch.name
            self.files.append(name)
            if patch.parent == Results().root / "patches":
                self.places.append(f" (the author's is in {patch.parent})")
            self.add(option + (f"./{name}" if name.startswith("-") else name))
            return
        for each in packed:
            folder = f"assay{len(self.steps) + 1}"
            file = f'"${folder}"/{shlex.quote(patch.name)}'
            self.steps.append(f"{folder}=$(mktemp -d) && echo {each} | base64 -d | gunzip > {file}")
            self.words.append(option + file)

    def completed(
        self, repository: Folder | Remote, models: Sequence[str], flags: Sequence[str]
    ) -> tuple[str, str]:
        if isinstance(repository, Remote) and repository.public_url != commits.UPSTREAM:
            self.add("--repo", repository.public_url)
        files = []
        for model in models:
            name = model.removeprefix(STAND_IN)
            if re.fullmatch(r"[\w.-]+/[\w.-]+:[\w.-]*", model):
                self.add("-m", model)
                continue
            is_named = model.startswith(TINY) or (name != model and name.lower() in MODELS)
            files += [] if is_named or is_remote(name) else [Path(name).name]
            shown = label(name) if is_remote(name) else Path(name).name
            self.add("-m", model.removesuffix(name) + shown)
        self.add(*flags)
        needs = "" if isinstance(repository, Remote) else ", in a checkout that has the commits"
        if files := [*files, *self.files]:
            needs += f", with {' and '.join(files)} in the current folder{''.join(self.places[:1])}"
        if self.variables:
            needs += f", with your own in the variables {', '.join(self.variables.values())}"
        return needs, " && ".join([*self.steps, " ".join(["llama-assay", *self.words])])

    def _for_path(self, path: re.Match[str]) -> str:
        return path[0] if _ON_EVERY_HOST.fullmatch(path[0]) else self._variable("PATH", path[0])

    def _variable(self, kind: str, text: str) -> str:
        number = 1 + sum(known == kind for known, _ in self.variables)
        return f"\0{self.variables.setdefault((kind, text), f'{kind}_{number}')}\0"


def for_others(
    name: str, change: Change, models: Sequence[str], flags: Sequence[str]
) -> tuple[str, str]:
    """What the receiver needs, as the end of a sentence, and the command, with a short patch."""
    command, baseline, is_each = _Command(), change.baseline, bool(change.others)
    option = "--baseline=" if baseline.patch_files or is_each else ""
    command.add(name, option + baseline.commit)
    for patch in baseline.patch_files:
        command.add_patch(patch, option)
    for candidate in change.sides[1:]:
        if is_each and candidate.patch_files and candidate.commit != baseline.commit:
            # One word cannot name both. The study can.
            return "", ""
        if candidate.commit != baseline.commit or not candidate.patch_files:
            command.add(candidate.commit)
        for patch in candidate.patch_files:
            command.add_patch(patch, "", whole=is_each)
    more, names = ["--each"] if is_each else [], [each.title or each.name for each in change.sides]
    if titles(change) and not any("," in each for each in names):
        more.append(f"--names={','.join(names)}")
    return command.completed(change.candidate.repository, models, [*more, *flags])


def of_one_side(
    words: Sequence[str], side: Side, models: Sequence[str], flags: Sequence[str]
) -> tuple[str, str]:
    """The same for a command that builds one commit with its patches."""
    command = _Command()
    command.add(*words, side.commit)
    for patch in side.patch_files:
        command.add_patch(patch, "")
    return command.completed(side.repository, models, flags)


def with_flags(
    words: Sequence[str], repository: Folder | Remote, models: Sequence[str], flags: Sequence[str]
) -> tuple[str, str]:
    """The same for a command that names only commits."""
    command = _Command()
    command.add(*words)
    return command.completed(repository, models, flags)


def _packed(diff: str) -> str:
    return base64.b64encode(gzip.compress(diff.encode("latin-1"), mtime=0)).decode()
