"""The base of every typed record that is written to a file."""

import functools
import gzip
import importlib
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

from pydantic import BaseModel, ConfigDict, PlainSerializer, PlainValidator

from llama_assay.errors import NewerFormat
from llama_assay.secrets import marking

FORMAT_VERSION = 2


class Record(BaseModel):
    # Each job uses few of the records, so their validators are built on first use.
    model_config = ConfigDict(frozen=True, defer_build=True, populate_by_name=True)

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls.model_validate_json(path.read_bytes())

    def write(self, path: Path) -> None:
        write_whole(path, self.model_dump_json(indent=1, by_alias=True) + "\n")


class Versioned(Record):
    """A record that outlives a run. A later format may have other fields, so that comes first."""

    format_version: int = FORMAT_VERSION

    @classmethod
    def read(cls, path: Path) -> Self:
        format_of(data := path.read_bytes(), path)
        return cls.model_validate_json(data)


def format_of(data: bytes, path: Path) -> int:
    """Of a versioned record. Raises NewerFormat for one that we cannot know."""
    if (version := Versioned.model_validate_json(data).format_version) > FORMAT_VERSION:
        raise NewerFormat(f"{path} has format version {version}; upgrade llama-assay")
    return version


class Packed(Record):
    """A record with many like parts, which is stored compressed."""

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls.model_validate_json(gzip.decompress(path.read_bytes()))

    def write(self, path: Path) -> None:
        write_whole(path, gzip.compress(self.model_dump_json().encode(), 6, mtime=0))


class WithSecrets(Record):
    """A record that may hold secrets. Its file has marks in their place."""

    @classmethod
    def read(cls, path: Path) -> Self:
        if marking.has_mark(text := path.read_text(encoding="utf-8")):
            text = json.dumps(map_texts(json.loads(text), marking.restored))
        return cls.model_validate_json(text)

    def write(self, path: Path) -> None:
        content = json.loads(self.model_dump_json(by_alias=True))
        marked = map_texts(content, functools.cache(marking.marked))
        write_whole(path, json.dumps(marked, indent=1) + "\n")


def map_texts(content: Any, change: Callable[[str], str]) -> Any:
    """Lists and mappings, with each text in them changed. Keys stay."""
    if isinstance(content, dict):
        return {name: map_texts(item, change) for name, item in content.items()}
    if isinstance(content, list | tuple):
        return [map_texts(item, change) for item in content]
    return change(content) if isinstance(content, str) else content


def _tag(record: Record) -> list[object]:
    module = type(record).__module__.removeprefix(f"{__package__}.")
    return [module, type(record).__name__, record.model_dump(mode="json")]


def _untag(value: Any) -> Any:
    if isinstance(value, Record):
        return value
    module, name, fields = value
    try:
        kind = getattr(importlib.import_module(f"{__package__}.{module}"), name)
    except (ImportError, AttributeError):
        raise ValueError(f"no record is named {module}.{name}") from None
    return kind.model_validate(fields)


_R = TypeVar("_R", bound=Record)
Subclass = Annotated[_R, PlainValidator(_untag), PlainSerializer(_tag)]
"""A field that is written with the name of its class, so that no list of the classes is needed."""


def write_whole(path: Path, content: str | bytes) -> None:
    """Write a file so that no reader ever sees a part of it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        draft.write_bytes(content.encode() if isinstance(content, str) else content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
