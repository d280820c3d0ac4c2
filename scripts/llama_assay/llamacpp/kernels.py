"""The names of llama.cpp's matrix kernels, and their families."""

import re

# Tried in order on the demangled name. What only chooses a kernel, or may decline the work as
# llamafile_sgemm does, is no kernel: its entries prove nothing.
FAMILIES = (
    ("generic", r"^ggml_(gemm|gemv|vec_dot)_\w+_generic\b"),
    ("repack", r"^ggml_gem[mv]_\w+"),
    ("vec_dot", r"^ggml_vec_dot_\w+"),
    ("tinyBLAS", r"\btinyBLAS\w*<.*>::gemm\w*<"),
    ("tiled", r"^tiled_run_microtile<"),
    ("AMX", r"\btinygemm_kernel_\w+|^ggml_backend_amx_mul_mat\b"),
    ("KleidiAI", r"^kai_(run|kernel)_matmul_\w+"),
)
KERNELS = tuple(pattern for _, pattern in FAMILIES)
NO_FAMILY = "other"


def family(symbol: str) -> str:
    return next((name for name, pattern in FAMILIES if re.search(pattern, symbol)), NO_FAMILY)
