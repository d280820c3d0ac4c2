"""The schema of a study. config/study.schema.json is made from it."""

import re
from typing import Annotated, Self

from pydantic import Field, model_validator

from llama_assay.study.experiment import Experiment
from llama_assay.study.section import Section, Switch
from llama_assay.study.values import (
    Count,
    Label,
    Name,
    Ratio,
    Regex,
    Sha256,
    Text,
    Texts,
    Variable,
    Words,
    one_or_more,
)

STUDY_VERSION = 1


def _one_kind(section: Section, kinds: dict[str, tuple[str, ...]]) -> str:
    """Check that the keys are those of one kind, each named by its first key."""
    fields = type(section).model_fields
    given = {fields[name].alias or name for name in section.model_fields_set}
    chosen = [kind for kind in kinds if kind in given]
    if len(chosen) != 1:
        raise ValueError(f"needs exactly one of: {', '.join(kinds)}")
    if stray := given - {chosen[0], *kinds[chosen[0]]}:
        raise ValueError(f"'{min(stray)}' does not go with '{chosen[0]}'")
    return chosen[0]


def _pinned_url(url: str | None, sha256: str | None) -> None:
    if url is not None and not url.startswith(("http://", "https://")):
        raise ValueError("a url starts with http:// or https://; for a local file, use path")
    if url is not None and sha256 is None:
        raise ValueError("a url needs its sha256")


class Mirror(Section):
    """Another place that holds the commit: a git repository, or a source distribution on PyPI."""

    git: Text | None = None
    sdist: Text | None = None
    sha256: Sha256 | None = None

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if _one_kind(self, {"git": (), "sdist": ("sha256",)}) == "sdist" and not (
            self.sha256 and re.fullmatch(r"\w[\w.-]*==\w[\w.+!-]*", self.sdist or "")
        ):
            raise ValueError("an sdist is written NAME==VERSION, and needs its sha256")
        return self


class Source(Section):
    """A git repository at one commit."""

    git: Text
    commit: Text
    mirrors: Annotated[tuple[Mirror, ...], one_or_more(Mirror)] = ()


class Compilers(Section):
    """A C compiler and its C++ sibling. One name, such as clang-19, stands for both."""

    short_form = "string"
    c: Text
    cxx: Text

    @classmethod
    def from_text(cls, content: object) -> object:
        if not isinstance(content, str):
            return content
        for c, cxx in (("clang", "clang++"), ("gcc", "g++"), ("icx", "icpx"), ("cc", "c++")):
            found = re.fullmatch(rf"(.*)(?:{re.escape(cxx)}|{c})([-\d.]*)", content)
            if found:
                return {"c": f"{found[1]}{c}{found[2]}", "cxx": f"{found[1]}{cxx}{found[2]}"}
        raise ValueError(f"cannot tell the C++ sibling of '{content}'; write {{c: ..., cxx: ...}}")


class Dependency(Section):
    """A local folder or archive that stands in for what CMake's FetchContent would download."""

    short_form = "string"
    path: Text
    sha256: Sha256 | None = None

    @classmethod
    def from_text(cls, content: object) -> object:
        return {"path": content} if isinstance(content, str) else content


class Build(Section):
    """A source, patched and compiled; or else the folder of programs that others built."""

    path: Text | None = None
    source: Name | None = None
    patches: Texts = ()
    cmake: dict[Variable, Text] = Field(default_factory=dict)
    compiler: Compilers | None = None
    toolchain: Text | None = None
    dependencies: dict[Variable, Dependency] = Field(default_factory=dict)
    targets: Texts = ()
    left_out: Texts = ()

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.path is not None:
            _one_kind(self, {"path": ()})
        return self


class Emulator(Section):
    """An Arm CPU as QEMU's user mode emulates it."""

    qemu: Text = "qemu-aarch64"
    cpu: Text


class Corpus(Section):
    """Text: a file, a pinned URL, or files of a pinned source."""

    path: Text | None = None
    url: Text | None = None
    sha256: Sha256 | None = None
    source: Name | None = None
    files: Texts = ()

    @model_validator(mode="after")
    def _complete(self) -> Self:
        _one_kind(self, {"path": (), "url": ("sha256",), "source": ("files",)})
        _pinned_url(self.url, self.sha256)
        if self.source and not self.files:
            raise ValueError("a source needs files, such as [docs/*.md]")
        return self


class Imatrix(Switch):
    """Quantizing with an importance matrix."""

    corpus: Name | None = None
    chunks: Count = 16
    context: Count = 512


class Model(Section):
    """A GGUF: local, downloaded, converted, made of random weights, or quantized from another."""

    like: Text | None = None
    tiny: Annotated[str, Field(pattern=r"^[\w.-]{1,64}$")] | None = None
    random: Annotated[int, Field(ge=0)] | None = None
    path: Text | None = None
    url: Text | None = None
    sha256: Sha256 | None = None
    hf: Text | None = None
    revision: Text | None = None
    file: Text | None = None
    source: Name | None = None
    parent: Name | None = Field(default=None, alias="from")
    quantize: Text | None = None
    tensor_types: dict[Regex, Text] = Field(default_factory=dict)
    imatrix: Imatrix | None = None
    requantize: bool = False
    build: Name | None = None

    @model_validator(mode="after")
    def _complete(self) -> Self:
        kinds: dict[str, tuple[str, ...]] = {
            "like": ("quantize", "build"),
            "tiny": ("build",),
            "random": (),
            "path": ("sha256",),
            "url": ("sha256",),
            "hf": ("revision", "file", "source"),
            "from": ("quantize", "tensor_types", "imatrix", "requantize", "build"),
        }
        _one_kind(self, kinds)
        _pinned_url(self.url, self.sha256)
        if self.hf is not None and not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", self.hf):
            raise ValueError(f"hf is written OWNER/REPOSITORY, and '{self.hf}' is not")
        if self.file is not None and not self.file.endswith(".gguf"):
            raise ValueError("file names a .gguf; leave it out to convert the safetensors")
        if self.parent and not re.fullmatch(r"[A-Za-z]\w*", self.quantize or ""):
            raise ValueError("from needs quantize, with a type such as Q4_0")
        if self.quantize is not None and not re.fullmatch(r"[A-Za-z]\w*", self.quantize):
            raise ValueError("quantize takes a type such as Q4_0")
        for pattern, kind in self.tensor_types.items():
            if not re.fullmatch(r"[^=]+=[A-Za-z]\w*", f"{pattern}={kind}"):
                raise ValueError("tensor_types has a type for each pattern, as in {attn_v: Q8_0}")
        return self


class Scan(Switch):
    """Which fast path the study's models reach, checked against a real load."""

    models: Texts = ()
    build: Name | None = None
    cpus: Texts = ()
    verify: bool = True


class Audit(Section):
    """Which fast path other models would reach, from their headers alone."""

    models: Texts = ()
    list: Text | None = None
    cpus: Texts = ()
    label: Label = ""


class Quality(Section):
    """Perplexity and KL divergence of models against a reference, on the same chunks."""

    reference: Name
    models: Texts = ()
    builds: Texts = ()
    corpus: Name | None = None
    chunks: Count = 16
    context: Annotated[int, Field(ge=32, le=2**17)] = 512
    max_kl: Ratio | None = None
    args: Words = ()
    build: Name | None = None

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if bool(self.models) == bool(self.builds):
            raise ValueError("needs either models or builds, to compare with the reference")
        return self


class Study(Section):
    """A llama-assay study. Paths are relative to its file."""

    version: Annotated[int, Field(ge=1, le=STUDY_VERSION)] = 1
    sources: dict[Name, Source] = Field(default_factory=dict)
    builds: dict[Name, Build] = Field(default_factory=dict)
    emulators: dict[Name, Emulator] = Field(default_factory=dict)
    corpora: dict[Name, Corpus] = Field(default_factory=dict)
    models: dict[Name, Model] = Field(default_factory=dict)
    scan: Scan | None = None
    audit: Audit | None = None
    quality: dict[Name, Quality] = Field(default_factory=dict)
    experiments: dict[Name, Experiment] = Field(default_factory=dict)
