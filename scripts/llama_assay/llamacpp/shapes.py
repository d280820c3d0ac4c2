"""The sizes of some models that people use, from their published configurations."""

from dataclasses import dataclass

STAND_IN, TINY = "like:", "tiny:"
"""What goes before a model's name on the command line."""


@dataclass(frozen=True)
class Recurrence:
    """The sizes of a layer with a state in place of a KV cache."""

    op: str
    heads: int
    head: int
    groups: int
    state: int = 128
    taps: int = 4


@dataclass(frozen=True)
class ModelShapes:
    architecture: str
    layers: int
    vocabulary: int
    width: int
    feed_forward: int
    """Of each expert, if it has those."""
    heads: int
    kv_heads: int
    head: int
    experts: int = 0
    experts_used: int = 0
    window: int = 0
    recurrence: Recurrence | None = None
    is_tied: bool = False
    """Whether its embeddings also give its logits."""
    type: str = "Q4_K_M"
    """That in which it is mostly downloaded."""


_DELTA_NET = Recurrence("GATED_DELTA_NET", heads=48, head=128, groups=16)
_MAMBA_2 = Recurrence("SSM_SCAN", heads=64, head=64, groups=8)
MODELS = {
    "llama-3.1-8b": ModelShapes("llama", 32, 128256, 4096, 14336, 32, 8, 128),
    "qwen3-30b-a3b": ModelShapes("qwen3moe", 48, 151936, 2048, 768, 32, 4, 128, 128, 8),
    "gpt-oss-20b": ModelShapes(
        "gpt-oss", 24, 201088, 2880, 2880, 64, 8, 64, 32, 4, window=128, type="MXFP4_MOE"
    ),
    "gemma-3-4b": ModelShapes(
        "gemma3", 34, 262144, 2560, 10240, 8, 4, 256, window=1024, is_tied=True
    ),
    "qwen3.6-27b": ModelShapes(
        "qwen35", 64, 248320, 5120, 17408, 24, 4, 256, recurrence=_DELTA_NET
    ),
    "nemotron-3-nano": ModelShapes(
        "nemotron_h_moe", 52, 131072, 2688, 1856, 32, 2, 128, 128, 6, recurrence=_MAMBA_2
    ),
    "smollm2-135m": ModelShapes("llama", 30, 49152, 576, 1536, 9, 3, 64, is_tied=True),
}
USUAL = ("llama-3.1-8b", "qwen3-30b-a3b")
TO_TRY = tuple(MODELS)[:-1]
"""For a stand-in that runs a change, in this order."""
