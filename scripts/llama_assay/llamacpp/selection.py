"""Which kernels a verbose log says were selected. The banner's KLEIDIAI = 1 says nothing."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from llama_assay.llamacpp.buffers import LINE_START, PLAIN_BUFFERS, model_loads
from llama_assay.llamacpp.fastpaths import BUFFERS
from llama_assay.llamacpp.kernels import members

_PRIMARY = re.compile(rf"{LINE_START}kleidiai: primary (\w+) kernel feature (\w+)", re.M)
_TYPE = re.compile(rf"{LINE_START}llama_model_loader: - type +(\w+): +\d+ tensors", re.M)
# The tensor types that each of KleidiAI's kernel tables serves. Every model has f32 vectors, so
# that type does not show that its table is used.
_SERVES = {"q4": {"q4_0"}, "q4_k": {"q4_K"}, "q8": {"q8_0", "q6_K"}}
# The most advanced first. i8mm has no single-token kernel, so its table borrows dotprod's.
_FEATURES = {
    "SME2": {"sme2"},
    "SME": {"sme"},
    "SVE": {"sve"},
    "I8MM": {"i8mm", "dotprod"},
    "DOTPROD": {"dotprod"},
}


@dataclass(frozen=True)
class Selection:
    name: str
    families: frozenset[str]


def selections(log: str, built: Collection[str]) -> list[Selection] | None:
    """The most advanced first; empty if all weights stay plain, None if not all are the CPU's."""
    if not (loads := model_loads(log)):
        return None
    if not set(+loads[-1].bytes) <= {*PLAIN_BUFFERS, *BUFFERS.values()}:
        return None
    held = [path for path, buffer in BUFFERS.items() if loads[-1].bytes[buffer]]
    found = []
    for path in held:
        group = "AMX" if path == "amx" else path
        found += (path == "kleidiai" and _of_kleidiai(log, built)) or [
            Selection(group, members(group))
        ]
    return found


def _of_kleidiai(log: str, built: Collection[str]) -> list[Selection]:
    types = set(_TYPE.findall(log))
    primary = {said for table, said in _PRIMARY.findall(log) if types & _SERVES.get(table, set())}
    if "SME" in primary and "kleidiai-sme" not in built:
        # Before llama.cpp told them apart, it had SME2 kernels alone and called them SME.
        primary = primary - {"SME"} | {"SME2"}
    return [
        Selection(f"kleidiai-{said.lower()}", frozenset(f"kleidiai-{each}" for each in sets))
        for said, sets in _FEATURES.items()
        if said in primary
    ]
