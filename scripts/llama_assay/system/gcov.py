"""The program that reads a compiler's line counters."""

import shutil
from collections.abc import Callable
from pathlib import Path


def gcov_of(compiler: Path, ask: Callable[..., str]) -> tuple[str, list[str]]:
    """Its name with the version that it needs, and its command if it is there.

    `ask` runs a command and returns its output.
    """
    major = ask(str(compiler), "-dumpversion").strip().partition(".")[0]
    is_clang = "clang" in ask(str(compiler), "--version")
    name, beside = "llvm-cov" if is_clang else "gcov", compiler.resolve().with_name
    places = (beside(f"{name}-{major}"), f"{name}-{major}", beside(name), name)
    found = next(filter(None, (shutil.which(str(place)) for place in places)), None)
    return f"{name} {major}", [found, *(["gcov"] if is_clang else [])] if found else []
