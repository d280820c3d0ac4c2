"""The ways to name a model: a file, a URL, or a file or repository on Hugging Face."""

import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self
from urllib.parse import unquote, urlsplit, urlunsplit

from llama_assay.errors import InputError
from llama_assay.llamacpp.building import first_shard
from llama_assay.text import read_text

HUB = "https://huggingface.co"

_REPO = r"(?P<repo>\w[\w.-]*/\w[\w.-]*)"
_REVISION = r"(?P<revision>refs/(?:pr|convert)/[^/]+|[^/]+)"
_SHORT = re.compile(rf"hf:(?://)?{_REPO}(?:@{_REVISION})?(?:/(?P<file>.*))?", re.IGNORECASE)
_LINK = re.compile(rf"/{_REPO}(?:/(?P<view>blob|resolve|tree)/{_REVISION}(?:/(?P<file>.*))?)?/?")
_SCHEME = re.compile(r"([a-z][a-z0-9+.-]+)://", re.IGNORECASE)
_MAX_LIST_BYTES = 2**20
_QUOTED = re.compile(r"""(["'])(.*?)\1\s*(?:#.*)?""")
_COMMENT = re.compile(r"(?:^|\s)#.*")


@dataclass(frozen=True)
class LocalFile:
    path: str

    def at(self, path: str) -> Self:
        return replace(self, path=path)

    def __str__(self) -> str:
        return self.path


@dataclass(frozen=True)
class WebFile:
    url: str = field(repr=False)

    @property
    def path(self) -> str:
        return urlsplit(self.url).path

    def at(self, path: str) -> Self:
        return replace(self, url=urlunsplit(urlsplit(self.url)._replace(path=path)))

    def __str__(self) -> str:
        return label(self.url)


@dataclass(frozen=True)
class HubPath:
    repo: str
    revision: str
    path: str
    """A file, a folder, or empty for the whole repository."""
    is_file: bool

    def at(self, path: str) -> Self:
        return replace(self, path=path, is_file=True)

    def __str__(self) -> str:
        revision = self.revision.replace("/", "%2F")
        pinned = "" if revision == "main" else f"@{revision}"
        return f"hf:{self.repo}{pinned}/{self.path}".rstrip("/")


Reference = LocalFile | WebFile | HubPath


def hub_endpoint() -> str:
    return (os.environ.get("HF_ENDPOINT") or HUB).rstrip("/")


def is_remote(text: str) -> bool:
    return text[:3].lower() == "hf:" or _SCHEME.match(text) is not None


def label(text: str) -> str:
    """The reference as it may be shown: a URL loses its password and its query."""
    if _SCHEME.match(text) and text[:3].lower() != "hf:":
        text = re.sub(r"(?<=://)[^/?#]*@", "", text, count=1)
        text = re.split(r"[?#]", text)[0]
    return text.encode("utf-8", "backslashreplace").decode()


def parse_reference(text: str) -> Reference:
    if not text.strip():
        raise InputError("the model's name is empty")
    if not is_remote(text):
        try:
            return LocalFile(str(Path(text).expanduser()))
        except RuntimeError:
            return LocalFile(text)
    if text[:3].lower() == "hf:":
        found = _SHORT.fullmatch(text)
        if not found:
            raise InputError("write a Hugging Face model as hf:owner/repo[@revision][/file.gguf]")
        file = found["file"] or ""
        is_file = file.lower().endswith((".gguf", ".bin", ".safetensors"))
        return HubPath(found["repo"], unquote(found["revision"] or "main"), file, is_file)
    try:
        parts = urlsplit(text)
    except ValueError:
        raise InputError("not a valid URL") from None
    if parts.scheme not in ("http", "https"):
        raise InputError(f"{parts.scheme}:// is not supported; use a path, http(s):// or hf:")
    on_hub = parts.netloc.lower() in ("huggingface.co", "www.huggingface.co", "hf.co")
    if (on_hub or text.startswith(hub_endpoint() + "/")) and (found := _LINK.fullmatch(parts.path)):
        file = unquote(found["file"] or "")
        is_file = bool(file) and found["view"] != "tree"
        return HubPath(found["repo"], unquote(found["revision"] or "main"), file, is_file)
    return WebFile(text)


def models_among(paths: list[str]) -> list[str]:
    """The GGUFs in a listing, with a split model named once, by its first shard."""
    return sorted({first_shard(path) for path in paths if path.lower().endswith(".gguf")})


def read_model_list(path: Path) -> tuple[str, ...]:
    """One reference a line, with `#` comments. A relative path starts at the list's folder."""
    references = []
    # Lists that were joined with `cat` have byte-order marks inside.
    for line in read_text(path, "model list", _MAX_LIST_BYTES).replace("\ufeff", "").splitlines():
        quoted = _QUOTED.fullmatch(line.strip())
        text = quoted[2] if quoted else _COMMENT.sub("", line).strip()
        if text:
            fixed = is_remote(text) or text.startswith("~")
            references.append(text if fixed else str(path.absolute().parent / text))
    if not references:
        raise InputError(f"{path}: the list names no model; write one file, URL or hf: name a line")
    return tuple(references)
