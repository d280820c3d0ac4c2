"""The random stage: a llama small enough to emulate, and wide enough for real K-quants."""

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
    # Unlike numpy's newer generators, this one never changes its stream.
    chance = np.random.RandomState(recipe.seed % 2**32)
    writer = gguf.GGUFWriter(context.draft.folder / MODEL, "llama")

    def matrix(name: str, shape: tuple[int, int], gain: float = 1.0) -> None:
        weights = chance.normal(0, gain / shape[1] ** 0.5, shape)
        writer.add_tensor(f"{name}.weight", weights.astype(np.float16))

    def norm(name: str) -> None:
        writer.add_tensor(f"{name}_norm.weight", np.ones(_WIDTH, np.float32))

    _describe(writer)
    matrix("token_embd", (_VOCABULARY, _WIDTH), _WIDTH**0.5)
    for layer in range(_LAYERS):
        norm(f"blk.{layer}.attn")
        norm(f"blk.{layer}.ffn")
        for name, shape in _MATRICES.items():
            matrix(f"blk.{layer}.{name}", shape)
    norm("output")
    matrix("output", (_VOCABULARY, _WIDTH), _LOGIT_SPREAD)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    context.log.note(f"wrote {_LAYERS} layers of width {_WIDTH} from seed {recipe.seed}")


def _describe(writer: gguf.GGUFWriter) -> None:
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
