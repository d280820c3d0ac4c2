"""The sizes of some models that people use, from their published configurations."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ModelShapes:
    width: int
    feed_forward: int
    """Of each expert, if it has those."""
    heads: int
    kv_heads: int
    head: int
    experts: int = 0
    experts_used: int = 0


MODELS = {
    "llama-3.1-8b": ModelShapes(4096, 14336, 32, 8, 128),
    "qwen3-30b-a3b": ModelShapes(2048, 768, 32, 4, 128, experts=128, experts_used=8),
    "gpt-oss-20b": ModelShapes(2880, 2880, 64, 8, 64, experts=32, experts_used=4),
    "gemma-3-4b": ModelShapes(2560, 10240, 8, 4, 256),
    "smollm2-135m": ModelShapes(576, 1536, 9, 3, 64),
}
USUAL = ("llama-3.1-8b", "qwen3-30b-a3b")
