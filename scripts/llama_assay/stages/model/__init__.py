"""Fetching, converting, calibrating and quantizing models."""

from typing import Literal

from llama_assay.plan.inputs import BuildUse, Checkout, Fetched, UserFile
from llama_assay.store.keys import Recipe, Ref, Unkeyed

MODEL, CORPUS = "model.gguf", "corpus.txt"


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

    def origin(self) -> list[str]:
        return [f"{self.parent} as {self.type}" + (", with an imatrix" if self.imatrix else "")]
