"""Fetching, converting, calibrating and quantizing models."""

from typing import Literal

from llama_assay.plan.inputs import BuildUse, Checkout, Fetched, UserFile
from llama_assay.records import Record
from llama_assay.store.keys import Recipe, Ref, Unkeyed

MODEL, CORPUS = "model.gguf", "corpus.txt"
ABOUT = "stand-in.json"


class ModelRecipe(Recipe):
    bulky = True


class DownloadRecipe(ModelRecipe):
    maker = "download:make_download"
    any_host = True
    stage: Literal["download"] = "download"
    sha256: str
    url: Unkeyed[str]
    name: str

    def origin(self) -> list[str]:
        return [f"{self.url.partition('?')[0]}, SHA-256 {self.sha256}"]


class HubRecipe(ModelRecipe):
    maker = "download:make_hub"
    any_host = True
    stage: Literal["hub"] = "hub"
    repository: str
    revision: str
    file: str | None

    def origin(self) -> list[str]:
        return [f"{'/'.join(filter(None, (self.repository, self.file)))} at {self.revision}"]


class EnvironmentRecipe(ModelRecipe):
    maker = "convert:make_environment"
    any_host = True
    stage: Literal["environment"] = "environment"
    requirements: tuple[UserFile, ...]
    platform: tuple[str, ...]
    checkout: Unkeyed[Checkout]


class ConvertRecipe(ModelRecipe):
    maker = "convert:make"
    stage: Literal["convert"] = "convert"
    checkout: Checkout
    weights: Ref
    name: str
    environment: Ref

    def origin(self) -> list[str]:
        return [f"converted at commit {self.checkout.commit[:12]}"]


class RandomRecipe(ModelRecipe):
    maker = "random_llama:make"
    any_host = True
    stage: Literal["random"] = "random"
    seed: int

    def origin(self) -> list[str]:
        return [f"random weights, seed {self.seed}"]


class StandInRecipe(ModelRecipe):
    maker = "stand_in:make"
    stage: Literal["stand_in"] = "stand_in"
    reference: Unkeyed[str]
    """A built-in name, a file, or a pinned file on the hub."""
    name: str
    header: str
    """The hash of a local file's header, or of a built-in model's. The hub's goes by its pin."""
    pin: str
    type: str
    cold_bytes: int
    build: BuildUse
    likely_bytes: Unkeyed[int] = 0
    """For a forecast, before it is made."""

    def origin(self) -> list[str]:
        return [f"a stand-in for {self.pin or self.name}" + (self.type and f", as {self.type}")]


class StandIn(Record):
    name: str
    type: str
    layers: int
    """Of the real model."""
    counts: tuple[float, ...]
    """For each of its own layers, the real ones that it stands for."""


def is_stand_in(model: Fetched | None) -> bool:
    return bool(model and model.artifact.stage == "stand_in")


class TinyRecipe(ModelRecipe):
    maker = "tiny:make"
    stage: Literal["tiny"] = "tiny"
    architecture: str
    build: BuildUse

    def origin(self) -> list[str]:
        return [f"a tiny {self.architecture} with random weights, by test-llama-archs"]


class CorpusRecipe(ModelRecipe):
    maker = "fetch:make_corpus"
    any_host = True
    stage: Literal["corpus"] = "corpus"
    file: Fetched | None = None
    checkout: Checkout | None = None
    globs: tuple[str, ...] = ()
    half: int | None = None
    """Only the files at even (0) or odd (1) places in the sorted list."""


class ImatrixRecipe(ModelRecipe):
    maker = "quantize:make_imatrix"
    stage: Literal["imatrix"] = "imatrix"
    model: Fetched
    build: BuildUse
    corpus: Ref
    chunks: int
    context: int
    requantize: Unkeyed[bool]


class QuantizeRecipe(ModelRecipe):
    maker = "quantize:make"
    stage: Literal["quantize"] = "quantize"
    model: Fetched
    parent: Unkeyed[str]
    build: BuildUse
    type: str
    imatrix: Ref | None = None
    requantize: bool = False
    tensor_types: tuple[tuple[str, str], ...] = ()

    def origin(self) -> list[str]:
        own = "".join(f", {pattern} as {kind}" for pattern, kind in self.tensor_types)
        return [
            f"{self.parent} as {self.type}{own}" + (", with an imatrix" if self.imatrix else "")
        ]
