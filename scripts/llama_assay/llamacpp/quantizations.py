"""llama-quantize: its types by their size, and its flags for single tensors."""

import math
import re
from collections.abc import Iterable, Sequence

from llama_assay.llamacpp.scan.header import Tensor

# The types that people use, by about the bits of a weight in the layers of a large dense model.
_BITS = {
    "IQ1_S": 1.65,
    "IQ1_M": 1.8,
    "IQ2_XXS": 2.1,
    "IQ2_XS": 2.35,
    "IQ2_M": 2.65,
    "Q2_K": 2.95,
    "IQ3_XXS": 3.1,
    "IQ3_S": 3.5,
    "Q3_K_M": 3.85,
    "IQ4_XS": 4.3,
    "Q4_0": 4.5,
    "Q4_K_M": 4.8,
    "Q5_K_S": 5.5,
    "Q5_K_M": 5.65,
    "Q6_K": 6.55,
    "Q8_0": 8.5,
}
_MOST_BESIDE = 3
# As a pattern, "output" would match each layer's attn_output too.
_OWN_FLAGS = {"token_embd": "--token-embedding-type", "output": "--output-tensor-type"}
FALLBACK = re.compile(r"(\d+) of \d+ tensor\(s\) required fallback quantization")


def bits_per_weight(tensors: Iterable[Tensor]) -> float:
    sizes = [(tensor.bytes, math.prod(tensor.shape)) for tensor in tensors]
    return 8 * sum(size for size, _ in sizes) / max(sum(count for _, count in sizes), 1)


def of_like_size(kind: str, tensors: Sequence[Tensor]) -> list[str]:
    """The nearest first. There is a smaller and a larger one among them, if such exist."""
    bits = bits_per_weight([t for t in tensors if t.name.startswith("blk.")] or tensors)
    others = (name for name in _BITS if name not in (kind.upper(), f"{kind.upper()}_M"))
    nearest = sorted(others, key=lambda name: abs(_BITS[name] - bits))
    sides = (
        [name for name in nearest if (_BITS[name] > bits) is larger] for larger in (True, False)
    )
    chosen = list(dict.fromkeys([*(side[0] for side in sides if side), *nearest]))[:_MOST_BESIDE]
    return sorted(chosen, key=nearest.index)


def flags_for(pattern: str, kind: str) -> list[str]:
    own = _OWN_FLAGS.get(pattern.removesuffix(".weight"))
    return [own, kind.lower()] if own else ["--tensor-type", f"{pattern}={kind.lower()}"]


def named_by(pattern: str, tensors: Iterable[Tensor]) -> list[Tensor]:
    if (name := pattern.removesuffix(".weight")) in _OWN_FLAGS:
        return [tensor for tensor in tensors if tensor.name == f"{name}.weight"]
    return [tensor for tensor in tensors if re.search(pattern.lower(), tensor.name)]
