"""The blueprints of the models that have a built-in name, before they are quantized."""

from collections.abc import Callable
from dataclasses import replace

from llama_assay.llamacpp.scan.header import Setting
from llama_assay.llamacpp.shapes import ModelShapes
from llama_assay.llamacpp.stand_ins.blueprint import EMBEDDINGS, OUTPUT, Blueprint, Weights

_Shapes = dict[str, tuple[int, ...]]
_Settings = dict[str, int | float | str | tuple[int, ...]]
_Parts = tuple[_Settings, list[_Shapes]]
"""With the tensors of each layer."""

# Mamba, experts or attention.
_NEMOTRON_LAYERS = "MEMEMAE" * 5 + "MEMEMEMAE" + "MEMEMEME"
_FULL_ATTENTION_INTERVAL = 4


def blueprint_of(model: ModelShapes) -> Blueprint:
    settings: _Settings = {
        "block_count": model.layers,
        "context_length": 131072,
        "embedding_length": model.width,
        "feed_forward_length": model.feed_forward,
        "attention.head_count": model.heads,
        "attention.head_count_kv": model.kv_heads,
        "attention.key_length": model.head,
        "attention.value_length": model.head,
        "attention.layer_norm_rms_epsilon": 1e-5,
        "rope.freq_base": 1e6,
    }
    if model.window:
        settings["attention.sliding_window"] = model.window
    if model.experts:
        settings |= {"expert_count": model.experts, "expert_used_count": model.experts_used}
        settings["expert_feed_forward_length"] = model.feed_forward
    if own := model.recurrence:
        settings |= {"ssm.conv_kernel": own.taps, "ssm.inner_size": own.heads * own.head}
        settings |= {"ssm.state_size": own.state, "ssm.time_step_rank": own.heads}
        settings["ssm.group_count"] = own.groups
    more, layers = _ARCHITECTURES[model.architecture](model)
    shapes: _Shapes = {"output_norm.weight": (model.width,)}
    for name in (EMBEDDINGS,) if model.is_tied else (EMBEDDINGS, OUTPUT):
        shapes[name] = (model.width, model.vocabulary)
    for number, layer in enumerate(layers):
        shapes |= {f"blk.{number}.{name}": shape for name, shape in layer.items()}
    return Blueprint(
        architecture=model.architecture,
        settings={key: Setting.of(value) for key, value in (settings | more).items()},
        tensors=tuple(Weights(name=name, shape=shape) for name, shape in shapes.items()),
    )


def miniature(model: ModelShapes) -> ModelShapes:
    """It runs the same code in milliseconds. A width that holds no K-quants stays so."""
    width, hidden = (288 if each % 256 else 256 for each in (model.width, model.feed_forward))
    return replace(
        model,
        vocabulary=512,
        width=width,
        feed_forward=hidden,
        heads=2 * model.heads // model.kv_heads,
        kv_heads=2,
        experts=min(model.experts, 16),
        recurrence=model.recurrence and replace(model.recurrence, heads=4, groups=2),
    )


def _norms(width: int, *names: str) -> _Shapes:
    return {f"{name}_norm.weight": (width,) for name in names}


def _attention(model: ModelShapes, queries: int = 1) -> _Shapes:
    all_heads, cached = model.heads * model.head, model.kv_heads * model.head
    return {
        "attn_q.weight": (model.width, queries * all_heads),
        "attn_k.weight": (model.width, cached),
        "attn_v.weight": (model.width, cached),
        "attn_output.weight": (all_heads, model.width),
    }


def _feed_forward(model: ModelShapes) -> _Shapes:
    ending, stack = ("_exps", (model.experts,)) if model.experts else ("", ())
    up, down = (model.width, model.feed_forward), (model.feed_forward, model.width)
    found = {"gate": up, "up": up, "down": down}
    router: _Shapes = {"ffn_gate_inp.weight": (model.width, *stack)} if stack else {}
    return router | {f"ffn_{n}{ending}.weight": (*shape, *stack) for n, shape in found.items()}


def _llama(model: ModelShapes) -> _Parts:
    layer = _norms(model.width, "attn", "ffn") | _attention(model) | _feed_forward(model)
    return {}, [layer] * model.layers


def _qwen3(model: ModelShapes) -> _Parts:
    return {}, [layer | _norms(model.head, "attn_q", "attn_k") for layer in _llama(model)[1]]


def _gemma3(model: ModelShapes) -> _Parts:
    after = _norms(model.width, "post_attention", "post_ffw")
    return {}, [layer | after for layer in _qwen3(model)[1]]


def _gpt_oss(model: ModelShapes) -> _Parts:
    matrices = _attention(model) | _feed_forward(model)
    layer = {name.replace("weight", "bias"): shape[1:] for name, shape in matrices.items()}
    layer |= matrices | _norms(model.width, "attn", "post_attention")
    layer["attn_sinks.weight"] = (model.heads,)
    yarn: _Settings = {"rope.scaling.type": "yarn", "rope.scaling.factor": 32.0}
    return yarn | {"rope.scaling.original_context_length": 4096}, [layer] * model.layers


def _qwen35(model: ModelShapes) -> _Parts:
    own = model.recurrence
    assert own
    values = own.heads * own.head
    mixed = values + 2 * own.groups * own.state
    linear = {
        "attn_qkv.weight": (model.width, mixed),
        "attn_gate.weight": (model.width, values),
        "ssm_conv1d.weight": (own.taps, mixed),
        "ssm_dt.bias": (own.heads,),
        "ssm_a": (own.heads,),
        "ssm_alpha.weight": (model.width, own.heads),
        "ssm_beta.weight": (model.width, own.heads),
        "ssm_norm.weight": (own.head,),
        "ssm_out.weight": (values, model.width),
    }
    full = _attention(model, queries=2) | _norms(model.head, "attn_q", "attn_k")
    rest = _norms(model.width, "attn", "post_attention") | _feed_forward(model)
    settings: _Settings = {"full_attention_interval": _FULL_ATTENTION_INTERVAL}
    settings |= {"rope.dimension_count": 64, "rope.dimension_sections": (11, 11, 10, 0)}
    numbers = range(1, model.layers + 1)
    return settings, [rest | (linear if n % _FULL_ATTENTION_INTERVAL else full) for n in numbers]


def _nemotron(model: ModelShapes) -> _Parts:
    own = model.recurrence
    assert own
    values, shared = own.heads * own.head, 2 * model.feed_forward
    mixed = values + 2 * own.groups * own.state
    mamba = {
        "ssm_in.weight": (model.width, values + mixed + own.heads),
        "ssm_conv1d.weight": (own.taps, mixed),
        "ssm_conv1d.bias": (mixed,),
        "ssm_dt.bias": (own.heads,),
        "ssm_a": (1, own.heads),
        "ssm_d": (1, own.heads),
        "ssm_norm.weight": (values // own.groups, own.groups),
        "ssm_out.weight": (values, model.width),
    }
    experts = _feed_forward(model) | {
        "exp_probs_b.bias": (model.experts,),
        "ffn_up_shexp.weight": (model.width, shared),
        "ffn_down_shexp.weight": (shared, model.width),
    }
    del experts["ffn_gate_exps.weight"]
    kinds = {"M": mamba, "E": experts, "A": _attention(model)}
    settings: _Settings = {
        "feed_forward_length": tuple(model.feed_forward * (k == "E") for k in _NEMOTRON_LAYERS),
        "attention.head_count_kv": tuple(model.kv_heads * (k == "A") for k in _NEMOTRON_LAYERS),
        "attention.layer_norm_epsilon": 1e-5,
        "expert_shared_feed_forward_length": shared,
        "expert_shared_count": 1,
        "expert_weights_norm": True,
        "expert_weights_scale": 2.5,
    }
    return settings, [_norms(model.width, "attn") | kinds[kind] for kind in _NEMOTRON_LAYERS]


_ARCHITECTURES: dict[str, Callable[[ModelShapes], _Parts]] = {
    "llama": _llama,
    "qwen3moe": _qwen3,
    "gemma3": _gemma3,
    "gpt-oss": _gpt_oss,
    "qwen35": _qwen35,
    "nemotron_h_moe": _nemotron,
}
