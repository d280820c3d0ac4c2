"""The programs that read a compiler's line counters."""

import shutil
from collections.abc import Callable
from pathlib import Path


def gcov_of(compiler: Path, ask: Callable[..., str]) -> tuple[str, list[str]]:
    """A name with the version that it needs, and the paths of all, or none if that one is missing.

    They are gcov, or else llvm-profdata and llvm-cov. `ask` runs a command and returns its output.
    """
    major = ask(str(compiler), "-dumpversion").strip().partition(".")[0]
    is_clang = "clang" in ask(str(compiler), "--version")
    beside, paths = compiler.resolve().with_name, []
    for name in ("llvm-profdata", "llvm-cov") if is_clang else ("gcov",):
        places = (beside(f"{name}-{major}"), f"{name}-{major}", beside(name), name)
        if not (found := next(filter(None, (shutil.which(str(place)) for place in places)), None)):
            return f"{name} {major}", []
        paths.append(found)
    return f"{name} {major}", paths
