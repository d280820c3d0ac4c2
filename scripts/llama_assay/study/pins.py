"""Looking up the hash behind a branch or a tag. A study with full hashes never needs this."""

import re
from pathlib import Path

from llama_assay.errors import InputError
from llama_assay.system import environment, process
from llama_assay.system.process import Command
from llama_assay.text import redact

_TIMEOUT_SECONDS = 20.0


def is_hash(text: str) -> bool:
    return re.fullmatch(r"[0-9a-fA-F]{40}", text) is not None


def is_address(text: str) -> bool:
    """Whether git takes it for another host's repository, and not for a folder."""
    return re.match(r"[a-z+]+://|[\w.@-]+:(?!:)", text) is not None


def resolving(name: str) -> list[str]:
    """git's arguments to print the commit that a name stands for in a local repository."""
    return ["rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}"]


def git_commit(repository: str, name: str) -> str | None:
    """None if the repository answers, and has no such name."""
    local = Path(repository).is_dir()
    words = ["ls-remote", "--", repository, name, f"{name}^{{}}"]
    words = ["-C", repository, *resolving(name)] if local else words
    answer = process.run(Command(("git", *words), environment.for_git(), timeout=_TIMEOUT_SECONDS))
    if answer.fault and not local:
        raise InputError(redact(f"cannot reach {repository}: {answer.describe('git')}"))
    # A pattern also matches refs that merely end in it.
    wanted = ("", name, f"refs/{name}", f"refs/heads/{name}", f"refs/tags/{name}")
    lines = [line.partition("\t") for line in answer.stdout.splitlines()]
    found = [commit for commit, _, ref in lines if ref.removesuffix("^{}") in wanted]
    # The last line is the commit that an annotated tag points to.
    return found[-1] if found and not answer.fault else None


def hub_revision(repository: str, name: str | None) -> str:
    from llama_assay.llamacpp.scan import hub

    try:
        return hub.listing(repository, name or "main").commit
    except InputError as error:
        raise InputError(f"cannot look {repository} up on Hugging Face: {error}") from None
