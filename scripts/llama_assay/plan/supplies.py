"""Recipes for what experiments run on: sources, builds, corpora and models."""

from typing import Literal

from llama_assay.records import Record
from llama_assay.store.keys import Recipe, Ref, Unkeyed
from llama_assay.system.facts import Compiler, Cpu


class UserFile(Record):
    sha256: str
    path: Unkeyed[str]


class Origin(Record):
    mirror: bool
    git: str | None = None
    sdist: str | None = None
    sha256: str | None = None


class SourceRecipe(Recipe):
    stage: Literal["source"] = "source"
    commit: str
    origins: Unkeyed[tuple[Origin, ...]]


class Checkout(Record):
    source: Ref
    commit: str


class Patch(Record):
    sha256: str
    name: Unkeyed[str]
    diff: Unkeyed[str]


class PatchRecipe(Recipe):
    stage: Literal["patch"] = "patch"
    checkout: Checkout
    patches: tuple[Patch, ...]


class CheckRecipe(Recipe):
    stage: Literal["check"] = "check"
    checkout: Checkout
    patches: tuple[Patch, ...]
    patched: Ref


class Toolchain(Record):
    system: str
    c: Compiler
    cxx: Compiler
    programs: tuple[UserFile, UserFile]
    """A wrapper, or a patched compiler, has the version of the real one."""


class BuildRecipe(Recipe):
    stage: Literal["build"] = "build"
    checkout: Checkout
    patched: Ref
    check: Ref
    toolchain: Toolchain
    options: dict[str, str]
    cpu: Cpu | None
    files: tuple[UserFile, ...] = ()
    """In an option's value, {study#N} stands for the Nth of these."""
    dependencies: tuple[tuple[str, UserFile], ...] = ()
    targets: tuple[str, ...] = ()
    wishes: tuple[str, ...] = ()
    """Targets that are built if the project has them."""


class BuildUse(Record):
    """A build by what it is: its key without targets, so that one more program changes nothing."""

    identity: str
    local: Unkeyed[tuple[UserFile, ...]] = ()
    """If others built it: its programs, and then its libraries."""


class Fetched(Record):
    """A file that is the user's or that a job makes."""

    artifact: Ref
    local: Unkeyed[tuple[UserFile, ...]] = ()


class LocalRecipe(Recipe):
    stage: Literal["local"] = "local"
    files: tuple[UserFile, ...]


class DownloadRecipe(Recipe):
    stage: Literal["download"] = "download"
    sha256: str
    url: Unkeyed[str]
    name: str


class HubRecipe(Recipe):
    stage: Literal["hub"] = "hub"
    repository: str
    revision: str
    file: str | None


class EnvironmentRecipe(Recipe):
    stage: Literal["environment"] = "environment"
    requirements: tuple[UserFile, ...]
    platform: tuple[str, ...]
    checkout: Unkeyed[Checkout]


class ConvertRecipe(Recipe):
    stage: Literal["convert"] = "convert"
    checkout: Checkout
    weights: Ref
    name: str
    environment: Ref


class RandomRecipe(Recipe):
    stage: Literal["random"] = "random"
    seed: int


class CorpusRecipe(Recipe):
    stage: Literal["corpus"] = "corpus"
    file: Fetched | None = None
    checkout: Checkout | None = None
    globs: tuple[str, ...] = ()
    half: int | None = None
    """Only the files at even (0) or odd (1) places in the sorted list."""


class ImatrixRecipe(Recipe):
    stage: Literal["imatrix"] = "imatrix"
    model: Fetched
    build: BuildUse
    corpus: Ref
    chunks: int
    context: int
    requantize: Unkeyed[bool]


class QuantizeRecipe(Recipe):
    stage: Literal["quantize"] = "quantize"
    model: Fetched
    build: BuildUse
    type: str
    imatrix: Ref | None = None
    requantize: bool = False
