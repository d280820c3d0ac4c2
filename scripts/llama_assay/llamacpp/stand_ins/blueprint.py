"""All that a model's header says of its shapes."""

import math
import re
from collections.abc import Mapping
from typing import Self

from llama_assay.errors import InputError
from llama_assay.llamacpp.scan.header import SIZES, Setting
from llama_assay.llamacpp.scan.model import ScanError, model_headers
from llama_assay.records import Record

EMBEDDINGS, OUTPUT = "token_embd.weight", "output.weight"
_LAYER = re.compile(r"\bblk\.(\d{1,9})\.")
_MOST_LAYERS = 512


class Weights(Record):
    name: str
    shape: tuple[int, ...]
    """The length of a row comes first."""
    type: str = "F32"

    @property
    def layer(self) -> int | None:
        return int(found[1]) if (found := _LAYER.search(self.name)) else None

    @property
    def bytes(self) -> int:
        return math.prod(self.shape) // SIZES[self.type].block * SIZES[self.type].bytes

    def in_layer(self, number: int) -> Self:
        return self.model_copy(update={"name": _LAYER.sub(f"blk.{number}.", self.name)})


class Blueprint(Record):
    architecture: str
    settings: dict[str, Setting]
    """The architecture's own keys, without its name."""
    tensors: tuple[Weights, ...]

    def number(self, key: str) -> int:
        """The largest, if it goes by layer. 0 if there is none."""
        value = self.settings[key].value if key in self.settings else 0
        values = value if isinstance(value, tuple) else (value,)
        return max((each for each in values if isinstance(each, int)), default=0)

    @property
    def layers(self) -> int:
        """Without those that only draft tokens, which a plain run skips."""
        return self.number("block_count") - self.number("nextn_predict_layers")

    @property
    def vocabulary(self) -> int:
        rows = (each.shape[-1] for each in self.tensors if each.name == EMBEDDINGS)
        return next(rows, self.number("vocab_size"))

    @property
    def bytes(self) -> int:
        return sum(each.bytes for each in self.tensors)

    def with_types(self, types: Mapping[str, str]) -> Self:
        tensors = (t.model_copy(update={"type": types.get(t.name, t.type)}) for t in self.tensors)
        return self.model_copy(update={"tensors": tuple(tensors)})


def read_blueprint(reference: str) -> Blueprint:
    """The file may end after its header."""
    name, headers = model_headers(reference)
    architecture = headers[0].texts.get("general.architecture", "")
    tensors = [each for header in headers for each in header.tensors]
    found = Blueprint(
        architecture=architecture,
        settings={
            key.removeprefix(f"{architecture}."): setting
            for key, setting in headers[0].settings.items()
            if key.startswith(f"{architecture}.")
        },
        tensors=tuple(Weights(name=t.name, shape=t.shape, type=t.type) for t in tensors),
    )
    try:
        _require_a_model(found, headers[0].texts.get("general.type", "model"))
    except InputError as error:
        raise ScanError(name, str(error)) from None
    return found


def _require_a_model(found: Blueprint, kind: str) -> None:
    if kind != "model" or found.architecture == "clip":
        raise InputError(f"it is no language model, but of the kind '{kind}'")
    if not re.fullmatch(r"[\w.-]+", found.architecture, re.ASCII):
        raise InputError("its header names no architecture")
    if not 0 < found.layers <= _MOST_LAYERS or not found.vocabulary:
        raise InputError("its header gives no vocabulary, or no number of layers up to 512")
    if not any(each.layer is not None for each in found.tensors):
        raise InputError("its header lists the weights of no layer")
    for each in found.tensors:
        if each.type not in SIZES:
            raise InputError(f"{each.name} has a type that we do not know, {each.type}")
        if not (each.shape and all(each.shape)):
            raise InputError(f"corrupt header: {each.name} has no values")
        if (each.layer or 0) >= found.number("block_count"):
            raise InputError(f"corrupt header: {each.name} lies beyond its last layer")
