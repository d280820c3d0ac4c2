"""The programs that read a compiler's line counters."""

import re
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
        present = filter(None, (shutil.which(str(place)) for place in places))
        # Another version cannot read the counters. An old llvm-profdata does not tell its own.
        fitting = (p for p in present if name == "llvm-profdata" or _major(p, ask) == major)
        if not (found := next(fitting, None)):
            return f"{name} {major}", []
        paths.append(found)
    return f"{name} {major}", paths


def _major(program: str, ask: Callable[..., str]) -> str:
    found = re.search(r"(?:\) |version )(\d+)\.\d", ask(program, "--version"))
    return found[1] if found else ""
