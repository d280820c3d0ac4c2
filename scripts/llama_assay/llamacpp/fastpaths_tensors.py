"""Which tensors llama.cpp multiplies by, from their names (LLM_TENSOR_INFOS in llama-arch.cpp)."""

import re
from collections.abc import Collection

EMBEDDING = "token_embd.weight"

# A new architecture mostly adds matrices, so the table lists the exceptions.
_NOT_MULTIPLIED = re.compile(
    r"""(?:_embd|_embedding|embed_tokens|token_types|_centroids|_ordering|_ape|tid2eid|_rel_b
        |markov_w1|_predecessor|_successor|d2t
        |norm(?:_[0-9]|[0-9]|_conv|_key|_query|_kv|_exps)?|lerp_\w+|time_mix_(?:first|decay|r_k)
        |ssm_[ad]|conv|conv[12]|conv1d(?:_[qkv])?|\.dw|_base|_scale
    )(?:\.weight)?$""",
    re.VERBOSE,
)
_NOT_WEIGHTS = (".bias", ".scale", ".input_scale", "attention_bias")
_EXPERTS = re.compile(r"_(?:ch)?exps(?:\.weight)?$")

_WITHOUT_OUTPUT = {
    "bert",
    "eurobert",
    "jina-bert-v2",
    "jina-bert-v3",
    "modern-bert",
    "neo-bert",
    "nomic-bert",
    "nomic-bert-moe",
}
OUTPUT_STAYS_PLAIN = {"bitnet"}
"""These multiply by the embedding table itself, where others load a second copy as the output."""


def rank(shape: tuple[int, ...]) -> int:
    """As ggml counts it: trailing dimensions of 1 are none."""
    return max((axis + 1 for axis, side in enumerate(shape) if side > 1), default=1)


def is_multiplied(name: str, shape: tuple[int, ...]) -> bool:
    return rank(shape) > 1 and not name.endswith(_NOT_WEIGHTS) and not _NOT_MULTIPLIED.search(name)


def is_experts(name: str) -> bool:
    return _EXPERTS.search(name) is not None


def has_tied_output(architecture: str, names: Collection[str]) -> bool:
    return (
        EMBEDDING in names and "output.weight" not in names and architecture not in _WITHOUT_OUTPUT
    )
