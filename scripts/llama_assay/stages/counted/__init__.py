"""A copy of a build in which the changed files count their lines, and what such counts say."""

from typing import Literal

from llama_assay.plan.inputs import BuildUse, Checkout
from llama_assay.records import Record
from llama_assay.stages.build import BuildRecipe
from llama_assay.store.keys import Recipe, Ref, Unkeyed

RAN, NEVER_RAN, NOT_COMPILED, NO_CODE = "ran", "never ran", "not compiled here", "no code"
ON_A_GPU, UNCOUNTED = "on a GPU", "cannot be counted"
LOADING, RAN_UNCHECKED = "ran while loading", "ran unchecked"
COUNTS, INSTRUMENTS = "counts.json.gz", "instruments.json.gz"


class CountedRecipe(Recipe):
    """Its artifact has the programs, and COUNTS before anything has run."""

    bulky = True
    stage: Literal["counted"] = "counted"
    older: tuple[Checkout, Ref]
    """The baseline's source and patched tree."""
    use: BuildUse
    build: Unkeyed[BuildRecipe]
    target: str
    """Empty for all that the build has."""
    gpus: tuple[str, ...]
    """The back ends whose cards the arm sees."""
    older_build: BuildUse | None = None
    """The baseline's, where its shaders are to be held against the arm's."""


class TinyRun(Record):
    """A run of a built-in model's miniature."""

    like: str
    type: str
    """Empty for the model's own."""
    prompt: bool
    generate: bool
    args: tuple[str, ...]

    @property
    def title(self) -> str:
        flags = ("with", *self.args) if self.args else ()
        return " ".join((self.like, *(("as", self.type) if self.type else ()), *flags))
