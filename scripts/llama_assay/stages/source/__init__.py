"""From a pinned commit and its patches to a tree that a fresh clone also gives."""

from typing import Literal

from llama_assay.plan.inputs import Checkout
from llama_assay.records import Record
from llama_assay.store.keys import Recipe, Ref, Unkeyed


class Origin(Record):
    mirror: bool
    git: str | None = None
    sdist: str | None = None
    sha256: str | None = None


class Patch(Record):
    sha256: str
    name: Unkeyed[str]
    path: Unkeyed[str]
    diff: Unkeyed[str]


class _OfSource(Recipe):
    any_host = True
    bulky = True


class SourceRecipe(_OfSource):
    maker = "fetch:make"
    stage: Literal["source"] = "source"
    commit: str
    origins: Unkeyed[tuple[Origin, ...]]

    def origin(self) -> list[str]:
        return [f"commit {self.commit} of {self.origins[0].git}"]


class PatchRecipe(_OfSource):
    maker = "patch:make"
    stage: Literal["patch"] = "patch"
    checkout: Checkout
    patches: tuple[Patch, ...]

    def origin(self) -> list[str]:
        return [f"{patch.name}, SHA-256 {patch.sha256}" for patch in self.patches] or ["no patches"]


class CheckRecipe(_OfSource):
    maker = "patch:make_check"
    stage: Literal["check"] = "check"
    checkout: Checkout
    patches: tuple[Patch, ...]
    patched: Ref
