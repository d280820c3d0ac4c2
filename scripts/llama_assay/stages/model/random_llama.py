"""The random stage: a llama small enough to emulate, and wide enough for real K-quants."""

from pathlib import Path

import gguf
import numpy as np

from llama_assay.llamacpp.stand_ins.writing import add_vocabulary, finish
from llama_assay.plan.context import Context
from llama_assay.stages.model import MODEL, RandomRecipe

_LAYERS, _WIDTH, _HIDDEN, _HEADS, _VOCABULARY = 2, 256, 512, 4, 512
_MATRICES = {
    **{f"attn_{part}": (_WIDTH, _WIDTH) for part in ("q", "k", "v", "output")},
    **{f"ffn_{part}": (_HIDDEN, _WIDTH) for part in ("gate", "up")},
    "ffn_down": (_WIDTH, _HIDDEN),
}
# Logits this far apart make a wrong kernel's KL divergence stand far above that of rounding.
_LOGIT_SPREAD = 2.0


def make(recipe: RandomRecipe, context: Context) -> None:
    write_model(context.draft.folder / MODEL, recipe.seed)
    context.log.note(f"wrote {_LAYERS} layers of width {_WIDTH} from seed {recipe.seed}")


def write_model(path: Path, seed: int, experts: int = 0) -> None:
    # Unlike numpy's newer generators, this one never changes its stream.
    chance = np.random.RandomState(seed % 2**32)
    writer = gguf.GGUFWriter(path, "llama")

    def matrix(name: str, shape: tuple[int, ...], gain: float = 1.0) -> None:
        weights = chance.normal(0, gain / shape[-1] ** 0.5, shape)
        writer.add_tensor(f"{name}.weight", weights.astype(np.float16))

    def norm(name: str) -> None:
        writer.add_tensor(f"{name}_norm.weight", np.ones(_WIDTH, np.float32))

    _describe(writer, experts)
    matrix("token_embd", (_VOCABULARY, _WIDTH), _WIDTH**0.5)
    for layer in range(_LAYERS):
        norm(f"blk.{layer}.attn")
        norm(f"blk.{layer}.ffn")
        for name, shape in _MATRICES.items():
            if experts and name.startswith("ffn"):
                matrix(f"blk.{layer}.{name}_exps", (experts, *shape))
            else:
                matrix(f"blk.{layer}.{name}", shape)
        if experts:
            matrix(f"blk.{layer}.ffn_gate_inp", (experts, _WIDTH))
    norm("output")
    matrix("output", (_VOCABULARY, _WIDTH), _LOGIT_SPREAD)
    finish(writer)


def _describe(writer: gguf.GGUFWriter, experts: int) -> None:
    if experts:
        writer.add_expert_count(experts)
        writer.add_expert_used_count(2)
    writer.add_name("random llama")
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_F16)
    writer.add_context_length(4096)
    writer.add_block_count(_LAYERS)
    writer.add_embedding_length(_WIDTH)
    writer.add_feed_forward_length(_HIDDEN)
    writer.add_head_count(_HEADS)
    writer.add_layer_norm_rms_eps(1e-5)
    add_vocabulary(writer, _VOCABULARY)
