"""Running git with the user's settings."""

import os
import subprocess
from pathlib import Path

from llama_assay.errors import InputError
from llama_assay.system import environment
from llama_assay.text import one_line, redact


def call(folder: Path, *words: str, **variables: str) -> subprocess.CompletedProcess[bytes]:
    env = environment.for_git() | {"GIT_OPTIONAL_LOCKS": "0"} | variables
    try:
        return subprocess.run(["git", "-C", folder, *words], capture_output=True, env=env)
    except FileNotFoundError:
        raise InputError("git is not installed; llama-assay doctor says how to get it") from None


def ask(folder: Path, *words: str) -> str | None:
    """None where git fails."""
    done = call(folder, *words)
    return None if done.returncode else os.fsdecode(done.stdout).removesuffix("\n")


def run(folder: Path, *words: str, **variables: str) -> bytes:
    if (done := call(folder, *words, **variables)).returncode:
        raise InputError(f"git {words[0]} failed: {complaint(done)}")
    return done.stdout


def complaint(done: subprocess.CompletedProcess[bytes]) -> str:
    return redact(one_line(done.stderr.decode(errors="replace")))[-600:]
