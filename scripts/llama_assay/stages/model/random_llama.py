"""The random stage: a llama small enough to emulate, and wide enough for real K-quants."""

from collections.abc import Mapping
from pathlib import Path

import gguf
import numpy as np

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


def write_model(path: Path, seed: int, experts: int = 0) -> dict[str, tuple[int, ...]]:
    """Returns the shape of each matrix."""
    # Unlike numpy's newer generators, this one never changes its stream.
    chance = np.random.RandomState(seed % 2**32)
    writer, shapes = gguf.GGUFWriter(path, "llama"), {}

    def matrix(name: str, shape: tuple[int, ...], gain: float = 1.0) -> None:
        weights = chance.normal(0, gain / shape[-1] ** 0.5, shape)
        writer.add_tensor(f"{name}.weight", weights.astype(np.float16))
        shapes[f"{name}.weight"] = shape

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
    _finish(writer)
    return shapes


def write_flat_imatrix(path: Path, shapes: Mapping[str, tuple[int, ...]]) -> None:
    """The smallest types refuse to be made without an importance matrix."""
    writer = gguf.GGUFWriter(path, "")
    writer.add_type("imatrix")
    writer.add_array("imatrix.datasets", ["flat"])
    writer.add_uint32("imatrix.chunk_count", 1)
    writer.add_uint32("imatrix.chunk_size", 1)
    for name, (*stack, _, width) in shapes.items():
        writer.add_tensor(f"{name}.in_sum2", np.ones((*(stack or [1]), width), np.float32))
        writer.add_tensor(f"{name}.counts", np.ones((*(stack or [1]), 1), np.float32))
    _finish(writer)


def _finish(writer: gguf.GGUFWriter) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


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
    # A token for each byte, so that the tools that need text can read any.
    kinds = gguf.TokenType
    tokens = {"<unk>": kinds.UNKNOWN, "<s>": kinds.CONTROL, "</s>": kinds.CONTROL}
    tokens |= {f"<0x{byte:02X}>": kinds.BYTE for byte in range(256)}
    tokens |= {"\u2581": kinds.NORMAL}
    tokens |= {f"word{n}": kinds.NORMAL for n in range(_VOCABULARY - len(tokens))}
    writer.add_tokenizer_model("llama")
    writer.add_token_list(list(tokens))
    writer.add_token_types(list(tokens.values()))
    writer.add_token_scores([0.0] * len(tokens))
