"""Recipes and the keys that they hash to."""

import hashlib
import json
import re
from collections.abc import Iterator
from typing import Annotated, ClassVar, TypeVar

from pydantic import BaseModel, JsonValue

from llama_assay.records import Record

KEY = re.compile("[0-9a-f]{20}")
_T = TypeVar("_T")
_NOT_KEYED = object()

Unkeyed = Annotated[_T, _NOT_KEYED]
"""A field that says where or what for, and not what: a path, a name, an address."""

Conditions = dict[str, str]
"""What a result depends on beside its study, such as the linker or the CPU's governor."""


class Ref(Record):
    """An artifact."""

    stage: str
    key: str


class Recipe(Record):
    """All that a stage needs. Raise `version` when the stage would make something else of it.

    A field at its default is left out of the key, so that a new field spoils no stored key. For
    the same reason a default must never change.
    """

    version: ClassVar[int] = 1
    maker: ClassVar[str] = "run:make"
    """The module of the stage's folder, and the function in it, that makes the artifact."""
    any_host: ClassVar[bool] = False
    """No CPU shapes the artifact, so its rule is a `localrule`."""
    bulky: ClassVar[bool] = False
    """Its files are checked by the jobs that use them, and not for every report."""
    stage: str

    @property
    def is_timed(self) -> bool:
        """Its job needs the machine to itself."""
        return False

    @property
    def checks(self) -> tuple[Ref, ...]:
        """Its job runs beside these, and whatever uses its artifact waits for them."""
        return ()

    def origin(self) -> list[str]:
        """What the artifact is pinned to, in lines for a reader."""
        return []

    def key(self) -> str:
        return digest([self.stage, self.version, keyed(self)])

    def ref(self) -> Ref:
        return Ref(stage=self.stage, key=self.key())


def digest(content: JsonValue) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:20]


def keyed(value: object) -> JsonValue:
    """The part of a value that enters a key. An alias is the name that keys have for a field."""
    if isinstance(value, BaseModel):
        return {
            field.alias or name: keyed(getattr(value, name))
            for name, field in type(value).model_fields.items()
            if _NOT_KEYED not in field.metadata and getattr(value, name) != field.default
        }
    if isinstance(value, dict):
        return {name: keyed(item) for name, item in value.items()}
    if isinstance(value, tuple | list):
        return [keyed(item) for item in value]
    assert value is None or isinstance(value, str | int | float), value
    return value


def find(kind: type[_T], value: object) -> Iterator[_T]:
    """Every record of a kind within a recipe, keyed or not."""
    if isinstance(value, kind):
        yield value
    elif isinstance(value, BaseModel | tuple):
        for item in value if isinstance(value, tuple) else vars(value).values():
            yield from find(kind, item)
