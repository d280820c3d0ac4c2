"""Telling that two builds have the same programs, whichever commits they name."""

import re
from pathlib import Path

from llama_assay.plan.context import PROGRAMS
from llama_assay.stages.build import BuildRecipe
from llama_assay.store.results import Results

# The linker's hash of all else in the file, and so of the commit too.
_BUILD_ID = re.compile(rb"\x04\0\0\0\x14\0\0\0\x03\0\0\0GNU\0.{20}", re.S)


def embedded_commit(recipe: BuildRecipe) -> str:
    return recipe.checkout.commit[:9]


def files(recipe: BuildRecipe, results: Results) -> dict[str, Path]:
    folder = results.artifact(recipe.ref()) / PROGRAMS
    return {file.name: file for file in folder.glob("*") if not file.is_symlink()}


def are_identical(one: BuildRecipe, other: BuildRecipe, results: Results) -> bool:
    """But for the embedded commit. One of them may have been asked for more programs."""
    ours, theirs = files(one, results), files(other, results)
    common = min(ours, theirs, key=len)
    if (one.targets, one.optional_targets) == (other.targets, other.optional_targets) and len(
        ours
    ) != len(theirs):
        return False
    return (
        bool(common)
        and common.keys() <= ours.keys() & theirs.keys()
        and all(_code(ours[name], one) == _code(theirs[name], other) for name in common)
    )


def _code(file: Path, recipe: BuildRecipe) -> bytes:
    return _BUILD_ID.sub(b"", file.read_bytes().replace(embedded_commit(recipe).encode(), b"?"))
