"""Looking up the hash behind a branch or a tag. A study with full hashes never needs this."""

import os
import re
from pathlib import Path

from llama_assay.system import environment, process
from llama_assay.system.process import Command

_TIMEOUT_SECONDS = 20.0


def is_hash(text: str) -> bool:
    return re.fullmatch(r"[0-9a-fA-F]{40}", text) is not None


def is_address(text: str) -> bool:
    """Whether git takes it for another host's repository, and not for a folder."""
    return re.match(r"[a-z+]+://|[\w.@-]+:(?!:)", text) is not None


def resolving(name: str) -> list[str]:
    """git's arguments to print the commit that a name stands for in a local repository."""
    return ["rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}"]


def git_commit(repositories: list[str], name: str) -> str | None:
    env = environment.for_git()
    for repository in repositories:
        if Path(repository).is_dir():
            words = ["-C", repository, *resolving(name)]
        else:
            words = ["ls-remote", "--", repository, name, f"{name}^{{}}"]
        answer = process.run(Command(("git", *words), env, timeout=_TIMEOUT_SECONDS))
        # A pattern also matches refs that merely end in it.
        wanted = ("", name, f"refs/{name}", f"refs/heads/{name}", f"refs/tags/{name}")
        lines = [line.partition("\t") for line in answer.stdout.splitlines()]
        found = [commit for commit, _, ref in lines if ref.removesuffix("^{}") in wanted]
        if found and not answer.fault:
            # The last line is the commit that an annotated tag points to.
            return found[-1]
    return None


def hub_revision(repository: str, name: str | None) -> str | None:
    from huggingface_hub import HfApi

    # The library reads HF_ENDPOINT only when it is first imported.
    hub = HfApi(endpoint=os.environ.get("HF_ENDPOINT"))
    try:
        return hub.model_info(repository, revision=name, timeout=_TIMEOUT_SECONDS).sha
    except Exception:
        # The library raises its HTTP client's errors, and changes clients between releases.
        return None
