"""The model that a stand-in is to be like, and why there can be none."""

from llama_assay.llamacpp.shapes import MODELS
from llama_assay.llamacpp.stand_ins.blueprint import Blueprint, read_blueprint
from llama_assay.llamacpp.stand_ins.built_in import blueprint_of
from llama_assay.llamacpp.stand_ins.layers import Layers
from llama_assay.store.keys import digest

# The file is mapped, and each of two arms may repack a copy of it.
_IN_MEMORY, _USABLE = 3, 0.9


def blueprint(reference: str) -> Blueprint:
    return blueprint_of(MODELS[reference]) if reference in MODELS else read_blueprint(reference)


def digest_of(whole: Blueprint) -> str:
    return digest(whole.model_dump_json())


def bytes_of(whole: Blueprint, bits: float | None) -> float:
    """Of its smallest stand-in, with so many bits for each weight, or else in its own types."""
    smallest = Layers(whole).cuts(0)[0].blueprint
    if bits is None:
        return smallest.bytes
    return smallest.with_types({each.name: "F32" for each in smallest.tensors}).bytes * bits / 32


def too_large(size: float, memory: int) -> str:
    if _IN_MEMORY * size <= _USABLE * memory:
        return ""
    return (
        f"it is too large for this machine: a stand-in takes at least {size / 2**30:,.1f} GiB, two "
        f"arms need {_IN_MEMORY} times that, and there are {memory / 2**30:.0f} GiB of memory"
    )
