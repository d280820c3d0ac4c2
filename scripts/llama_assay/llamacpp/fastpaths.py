"""Which weights each of ggml's CPU buffer types takes, by commit, CPU and build.

The loader offers a weight to AMX, then KleidiAI, then the repacking buffer; the first whose
`supports_op` accepts it holds it. The tables follow amx/amx.cpp, kleidiai/ and repack.cpp under
ggml/src/ggml-cpu.
"""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from llama_assay.llamacpp.fastpaths_cpu import Options, TargetCpu, compiled_features, is_on
from llama_assay.llamacpp.fastpaths_tensors import rank

FastPath = Literal["amx", "kleidiai", "repack"]
KernelPath = Literal[FastPath, "neither", "unknown"]

BUFFERS: dict[FastPath, str] = {"amx": "AMX", "kleidiai": "CPU_KLEIDIAI", "repack": "CPU_REPACK"}

# For each type: any one of these features, with the number that the rows must be a multiple of.
_REPACK: dict[str, dict[str, int]] = {
    "Q4_0": {"avx2": 8, "asimddp": 4, "i8mm": 4},
    "Q8_0": {"asimddp": 4, "i8mm": 4},
    "Q2_K": {"avx512f": 8},
    "Q4_K": {"avx2": 8, "asimddp": 8, "i8mm": 8},
    "Q5_K": {"asimddp": 8, "i8mm": 8},
    "Q6_K": {"asimddp": 8, "i8mm": 8},
    "IQ4_NL": {"avx2": 8, "asimddp": 4},
    "MXFP4": {"avx2": 8, "asimddp": 4},
}
# For each type: any one of these features.
_KLEIDIAI = {"Q4_0": "asimddp sme2", "Q8_0": "asimddp sme"}
# For each type: the packed size over the size in the file.
_AMX = {
    "F16": 1.0,
    "Q4_0": 1.0,
    "Q4_1": 1.0,
    "Q8_0": 38 / 34,
    "Q4_K": 148 / 144,
    "Q5_K": 180 / 176,
    "Q6_K": 1.0,
    "IQ4_XS": 138 / 136,
}
# The same for KleidiAI, at most: it widens Q6_K to 8 bits, and keeps more scales for Q4_K.
_KLEIDIAI_GROWTH = {"Q6_K": 256 / 210, "Q4_K": 192 / 144}


@dataclass(frozen=True)
class Rules:
    commit: str
    repack: Mapping[str, Mapping[str, int]]
    kleidiai: Mapping[str, str]
    kleidiai_needs_compiler_flags: bool
    seen: Mapping[str, Mapping[KernelPath, str]]
    """Types seen on each path in a real load, by named CPU. The Arm loads ran under QEMU."""
    mistakes_sme_for_sme2: bool = False


_SEEN_ON_AVX2: dict[KernelPath, str] = {
    "repack": "Q4_0 Q4_K IQ4_NL MXFP4",
    "neither": "F32 F16 BF16 Q4_1 Q5_0 Q5_1 Q8_0 Q2_K Q3_K Q5_K Q6_K IQ3_S IQ4_XS TQ1_0 TQ2_0 Q1_0",
}

KNOWN = (
    Rules(
        commit="f5e6915c28f10330885fcb9243a93ae98d3115ab",
        repack={**_REPACK, "Q1_0": {"asimddp": 4, "i8mm": 4}},
        kleidiai={**_KLEIDIAI, "F32": "sme", "Q6_K": "asimddp sme", "Q4_K": "sme2"},
        kleidiai_needs_compiler_flags=False,
        seen={
            "avx2": _SEEN_ON_AVX2,
            "neoverse-n1": {"kleidiai": "Q4_0 Q8_0 Q6_K"},
            "neoverse-n2": {"kleidiai": "Q4_0 Q8_0 Q6_K", "repack": "Q4_K"},
            "sme2": {"kleidiai": "Q4_0 Q8_0 Q6_K Q4_K"},
        },
    ),
    Rules(
        commit="4df29be4f4c3673f428170fda944a5b19f743bb8",
        repack=_REPACK,
        kleidiai={**_KLEIDIAI, "F32": "sme"},
        kleidiai_needs_compiler_flags=True,
        seen={"avx2": _SEEN_ON_AVX2},
    ),
    Rules(
        commit="78d2f524682d9fee790a6460c93d018dafeb5229",
        repack=_REPACK,
        kleidiai=_KLEIDIAI,
        kleidiai_needs_compiler_flags=True,
        seen={"avx2": _SEEN_ON_AVX2, "neoverse-n2": {"repack": "Q4_K"}},
        mistakes_sme_for_sme2=True,
    ),
)
NEWEST = KNOWN[0]


def rules_at(commit: str) -> Rules | None:
    if re.fullmatch("[0-9a-f]{7,40}", commit := commit.lower()):
        return next((rules for rules in KNOWN if rules.commit.startswith(commit)), None)
    return None


class Placement(NamedTuple):
    path: KernelPath
    why: str = ""
    """What kept the weight from a fast path, where it is not simply its type."""


class Backend:
    """ggml's CPU back end, as one build of one commit finds itself on one CPU."""

    def __init__(self, rules: Rules, cpu: TargetCpu, options: Options) -> None:
        self.rules = rules
        self._cpu = cpu
        compiled = compiled_features(cpu, options)
        self._amx = {"amx_int8", "avx512_vnni"} <= compiled
        self._repack = compiled if is_on(options, "GGML_CPU_REPACK", default=True) else frozenset()
        self.kleidiai_features: frozenset[str] = frozenset()
        if is_on(options, "GGML_CPU_KLEIDIAI", default=False):
            needs_flags = rules.kleidiai_needs_compiler_flags
            self.kleidiai_features = compiled if needs_flags else frozenset(cpu.features)

    def place(self, kind: str, shape: tuple[int, ...], *, experts: bool) -> Placement:
        if not self._cpu.has_rules:
            return Placement("unknown")
        row_length, rows = shape[:2]
        if self._amx and kind in _AMX and not experts and rows % 32 == 0 and row_length % 16 == 0:
            return Placement("amx")
        matrix = rank(shape) == 2 and not experts
        if matrix and self.kleidiai_features & set(self.rules.kleidiai.get(kind, "").split()):
            return Placement("kleidiai")
        wanted = self.rules.repack.get(kind, {})
        multiples = [wanted[feature] for feature in self._repack & wanted.keys()]
        if not multiples:
            return Placement("neither")
        if rank(shape) != (3 if experts else 2):
            return Placement("neither", f"{rank(shape)} dimensions")
        if rows % min(multiples):
            return Placement("neither", f"rows no multiple of {min(multiples)}")
        return Placement("repack")

    def was_seen(self, kind: str, path: KernelPath) -> bool:
        return any(
            TargetCpu.named(name).features == self._cpu.features
            and kind in types.get(path, "").split()
            for name, types in self.rules.seen.items()
        )

    def _packings(self, path: KernelPath) -> int:
        """With SME, KleidiAI may keep a second copy, for the threads that use NEON."""
        return 2 if path == "kleidiai" and "sme" in self.kleidiai_features else 1

    def buffer_range(
        self, path: KernelPath, kind: str, shape: tuple[int, ...], size: int
    ) -> tuple[int, int]:
        """The fewest and the most bytes that a weight takes in its buffer, before alignment."""
        if path == "amx":
            # ggml sizes a packed tensor by its first two dimensions alone.
            packed = size * _AMX[kind]
            return size // max(math.prod(shape[2:]), 1), math.ceil(packed)
        if path == "kleidiai":
            # Rows are padded to a tile, 256 at the widest SME; each gains a sum, scale and bias.
            tile = 256 if self._packings(path) > 1 else 16
            row = size / max(shape[1], 1) * _KLEIDIAI_GROWTH.get(kind, 1.0) + 12
            packed = math.ceil(shape[1] / tile) * tile * row + 256
            return size, math.ceil(packed) * self._packings(path)
        return size, size
