"""Which repository a command is about. Upstream's never stands in for the user's own."""

import re
from collections.abc import Sequence
from pathlib import Path

from llama_assay.errors import InputError
from llama_assay.llamacpp import commits
from llama_assay.study import pins
from llama_assay.study.drafts import git
from llama_assay.study.drafts.pulls import read_pull
from llama_assay.study.drafts.repository import Folder, Remote

# A hash, or a release's tag.
_THE_SAME_EVERYWHERE = re.compile(r"([0-9a-fA-F]{7,40}|b\d+)([~^]\d*)*")
_OF_A_CHECKOUT = re.compile(r"(@|([A-Z]+_)?HEAD)([~^@{].*)?")
_VENDORED = ("*/ggml/CMakeLists.txt", "*/include/llama.h", "llama.cpp", "*/llama.cpp")
_ADVICE = "name a git checkout of llama.cpp, or its URL, with --repo"


def repository_for(given: str | None, names: Sequence[str]) -> Folder | Remote:
    """Where these names are looked up, a pull request's apart."""
    if given:
        return Remote(given) if pins.is_address(given) else _given(Path(given).expanduser())
    here = Path.cwd()
    tree, top = _source_tree(here), _top_of(here)
    if tree and _top_of(tree) == tree:
        return Folder(tree)
    if top and ((top / "ggml").is_dir() or git.ask(top, "rev-parse", "--verify", "HEAD:ggml")):
        return Folder(top)
    pulls = [read_pull(name) for name in names]
    urls = [pull.url for pull in pulls if pull and pull.url]
    if names and len(urls) == len(names):
        return Remote(urls[0])
    local = [name for name, pull in zip(names, pulls, strict=True) if not pull]
    unsure = [name for name in local if not _THE_SAME_EVERYWHERE.fullmatch(name)]
    if tree and (unsure or not names or (tree / ".git").exists()):
        raise _no_checkout(tree)
    if top and not names and git.ask(top, "ls-files", "--", *_VENDORED):
        raise InputError(
            f"{top} holds a copy of llama.cpp, and we cannot tell of which commit; "
            f"name that commit, or {_ADVICE}"
        )
    for name in unsure:
        if _OF_A_CHECKOUT.fullmatch(name) or (top and Folder(top).commit(name)):
            raise InputError(
                f"{here} is in no checkout of llama.cpp to look up {name} in; {_ADVICE}"
            )
    return Remote((*urls, commits.UPSTREAM)[0])


def _given(folder: Path) -> Folder:
    tree, top = _source_tree(folder.resolve()), _top_of(folder)
    if top and not (tree and top in tree.parents):
        return Folder(top)
    raise _no_checkout(tree or folder)


def _top_of(folder: Path) -> Path | None:
    """The checkout or the bare repository that a folder is in."""
    top = git.ask(folder, "rev-parse", "--show-toplevel")
    top = top or git.ask(folder, "rev-parse", "--absolute-git-dir")
    return Path(top) if top else None


def _source_tree(folder: Path) -> Path | None:
    """The top of the llama.cpp that a folder is in, by its files alone."""
    for each in (folder, *folder.parents):
        has_ggml = (each / "ggml").is_dir()
        if has_ggml and any(
            (each / n).exists() for n in (".git", "CMakeLists.txt", "include/llama.h")
        ):
            return each
    return None


def _no_checkout(folder: Path) -> InputError:
    asked = git.call(folder, "rev-parse", "--git-dir")
    if not asked.returncode:
        return InputError(f"{folder} is a copy of llama.cpp within another project; {_ADVICE}")
    if any((folder / name).exists() for name in (".git", "HEAD")):
        return InputError(f"git cannot use {folder}: {git.complaint(asked)}")
    return InputError(f"{folder} is no git repository, so it has no commits; {_ADVICE}")
