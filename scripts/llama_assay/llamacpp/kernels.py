"""The names of llama.cpp's matrix kernels, and their families."""

import re
from collections.abc import Mapping

_KLEIDIAI = r"^kai_(run|kernel)_i?matmul_\w*"
# A family, the machine that it is for if not any, and its demangled names; the first match counts.
# What only chooses a kernel, or may decline the work as llamafile_sgemm does, is no kernel.
_FAMILIES = (
    ("generic", "", r"^ggml_(gemm|gemv|vec_dot)_\w+_generic\b"),
    # On Arm, the layout in a repacked kernel's name tells which instructions it was written for.
    ("repack-sve", "aarch64", r"^ggml_gem[mv]_q4_0_8x8_"),
    ("repack-i8mm", "aarch64", r"^ggml_gemm_\w+_\dx8_"),
    ("repack-dotprod", "aarch64", r"^ggml_gem[mv]_\w+_\dx[48]_"),
    ("repack", "", r"^ggml_gem[mv]_\w+"),
    ("vec_dot", "", r"^ggml_vec_dot_\w+"),
    ("tinyBLAS", "", r"\btinyBLAS\w*(<.*>)?::gemm\w*<"),
    ("tiled", "", r"^tiled_run_microtile<"),
    ("AMX", "", r"\btinygemm_kernel_\w+|^ggml_backend_amx_mul_mat\b"),
    ("BLAS", "", r"^ggml_backend_blas_graph_compute\b"),
    ("kleidiai-sme2", "", rf"{_KLEIDIAI}_sme2_"),
    ("kleidiai-sme", "", rf"{_KLEIDIAI}_sme_"),
    ("kleidiai-sve", "", rf"{_KLEIDIAI}_sve_"),
    ("kleidiai-i8mm", "", rf"{_KLEIDIAI}_neon_i8mm"),
    ("kleidiai-dotprod", "", rf"{_KLEIDIAI}_neon_dotprod"),
)
# Those of the first half of 2025, and ik_llama.cpp's. They are no part of a trace's key.
_OF_OTHER_TREES = (
    ("repack", "", r"^ggml::cpu::aarch64::gem[mv]<"),
    ("iqk", "", r"^\(anonymous namespace\)::mul_mat_\w+<"),
)
# Kernels of later commits and of patches are counted too, under no family.
_LIKE_A_KERNEL = (_KLEIDIAI, r"^(?!_Z|kai_)(\w+_)?(gemm|gemv|vec_dot)(_\w+)?$")

FAMILIES = tuple(dict.fromkeys(name for name, _, _ in (*_FAMILIES, *_OF_OTHER_TREES)))
KERNELS = (*(pattern for _, machine, pattern in _FAMILIES if not machine), *_LIKE_A_KERNEL)
WATCHED = (*KERNELS, *(pattern for _, _, pattern in _OF_OTHER_TREES))
NO_FAMILY = "other"
# The libraries that hold kernels. A BLAS library has thousands of functions with such names.
MODULES = "ggml|llama|kleidiai"
GROUPS = tuple(dict.fromkeys(part for name in FAMILIES for part in (name, *name.split("-"))))
"""What a study may name: a family, or all with one library or one instruction set."""


def family(symbol: str, machine: str) -> str:
    for name, wanted, pattern in (*_FAMILIES, *_OF_OTHER_TREES):
        if wanted in ("", machine.replace("arm64", "aarch64")) and re.search(pattern, symbol):
            return name
    return NO_FAMILY


def kernel_of(symbol: str) -> str:
    """One name for a kernel's generic twin, its tile sizes and the copies that a compiler made."""
    return re.sub(r"::gemm\w*<.*|<[\d, ]+>$|_generic$", "", symbol.partition(".")[0])


def members(group: str) -> frozenset[str]:
    return frozenset(name for name in FAMILIES if group in (name, *name.split("-")))


def library(name: str) -> str:
    return name.partition("-")[0]


def own_work(hits: Mapping[str, int | None]) -> dict[str, int]:
    """Built without its instructions, a kernel is entered and only calls its generic twin."""
    return {
        name: max((count or 0) - (hits.get(f"{name}_generic") or 0), 0)
        for name, count in hits.items()
    }


def may_use_sve(symbol: str) -> bool:
    """These hold an SVE branch too, where the build has SVE, and no entry shows if it was taken."""
    pattern = r"ggml_(gemm_q[46]_K_8x8|gem[mv]_q8_0_4x8|gemv_mxfp4_4x4)_q8_[0K]$"
    return re.match(pattern, symbol) is not None


def is_of_floats(symbol: str) -> bool:
    """Attention uses these too, so they prove nothing about a quantized model's weights."""
    return re.match(r"ggml_vec_dot_b?f\d", symbol) is not None


def counted_once(hits: Mapping[str, int | None]) -> dict[str, int | None]:
    """KleidiAI's kai_run_X calls kai_kernel_X, where both exist; llama.cpp may call either."""
    kept = dict(hits)
    for inner in (name for name in hits if name.startswith("kai_kernel_")):
        if (outer := inner.replace("kai_kernel_", "kai_run_", 1)) in hits:
            del kept[inner if hits[outer] or hits[inner] == 0 else outer]
    return kept
