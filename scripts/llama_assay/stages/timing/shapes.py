"""Which operations are timed, in which types and at which sizes. Pure."""

import itertools
import re
from collections.abc import Iterator, Sequence

from llama_assay.llamacpp.shapes import MODELS, TO_TRY, USUAL, ModelShapes, Recurrence
from llama_assay.records import Record
from llama_assay.stages.cases.evidence import UNPACKED, Tally
from llama_assay.stages.timing import Wanted

_TOKENS = (1, 8, 512)
_KEYS_OF_ONE_TOKEN, _KEYS, _LONG_BATCH = (512, 4096, 16384), 4096, 64
# A larger product would take all of the time for a few calls.
_MOST_PRODUCTS = 2**31
_OF_WEIGHTS = ("q4_0", "q4_K", "q8_0", "q6_K", "q5_K", "mxfp4", "iq4_nl", "f16", "bf16")
_OF_CACHES = ("f16", "q8_0", "q4_0", "bf16")
_MOST_TYPES, _MOST_OPS = 2, 8
_PRODUCTS, _ATTENTION, _NORM = ("MUL_MAT", "MUL_MAT_ID"), "FLASH_ATTN_EXT", "RMS_NORM+MUL"
_WITH_TYPES = (*_PRODUCTS, _ATTENTION, "SET_ROWS")
_OF_256 = re.compile(r"_K$|^iq[1-3]|^iq4_xs|^tq")
_GATED = ("SWIGLU", "GEGLU", "REGLU", "SWIGLU_OAI", "GEGLU_ERF", "GEGLU_QUICK")
_OF_THE_FEED_FORWARD = (*_GATED, "SILU", "GELU", "RELU", "SIGMOID", "TANH")
_OF_THE_WIDTH = (_NORM, "RMS_NORM", "NORM", "L2_NORM", "ADD", "MUL", "SCALE", "CPY", "CONT")
_RECURRENT = ("SSM_SCAN", "GATED_DELTA_NET", "SSM_CONV")
_USUAL = (*_PRODUCTS, _ATTENTION, _NORM, "ROPE", "SWIGLU")
OPS = (
    *_PRODUCTS,
    _ATTENTION,
    *_RECURRENT,
    *_OF_THE_WIDTH,
    "ROPE",
    *_OF_THE_FEED_FORWARD,
    "SOFT_MAX",
    "SET_ROWS",
)


class Shape(Record):
    model: str
    op: str
    type: str
    size: str
    """As a reader is to see it."""
    tokens: int
    threads: int = 1
    parameters: str
    cold: str = ""
    """The inputs that a model has to fetch from memory."""
    touched: float = 1
    """The share of those that one call reads."""
    products: int = 0

    @property
    def line(self) -> str:
        return f"{self.op} {self.parameters} threads={self.threads} @cold={self.cold}"

    def __str__(self) -> str:
        return f"{self.op} {self.type} {self.size}"


def touched_ops(tallies: Sequence[Tally], named: Sequence[str], *, counted: bool) -> list[str]:
    """Of a norm and its fusion, models have only the fusion."""
    entered = {each.op for each in tallies if each.reaching} if counted else set(_USUAL)
    if named:
        entered = {*named, *([_NORM] if "RMS_NORM" in named else [])}
    elif _NORM in entered:
        entered.discard("RMS_NORM")
    return sorted(entered, key=lambda op: (_place(op, OPS), op))


def beyond_the_limit(ops: Sequence[str]) -> list[str]:
    """A change to common code enters every operation. The usual ones stand for the others."""
    known = [op for op in ops if op in OPS]
    if len(known) <= _MOST_OPS:
        return []
    return sorted(known, key=lambda op: op not in _USUAL)[_MOST_OPS:]


def choose(ops: Sequence[str], tallies: Sequence[Tally], wanted: Wanted) -> list[Shape]:
    """Unless models are named, each operation is timed for the first that has it."""
    found: list[Shape] = []
    for op in (op for op in ops if op in OPS):
        own = [each for each in tallies if each.op == op]
        of_models = (
            [
                shape.model_copy(update={"type": label})
                for kind, buffer, label in _types(op, own, MODELS[name], wanted.types)
                for shape in _shapes(name, op, kind, buffer, wanted.tokens or _TOKENS)
            ]
            for name in wanted.models or dict.fromkeys((*USUAL, *TO_TRY))
        )
        found += itertools.chain(*list(filter(None, of_models))[: None if wanted.models else 1])
    return found


def other_types(timed: Sequence[Shape], tallies: Sequence[Tally]) -> list[str]:
    """Those of weights and caches that enter the change too."""
    ops, kinds = {each.op for each in timed} & set(_WITH_TYPES), {e.type.split()[0] for e in timed}
    found = {each.type for each in tallies if each.reaching and each.op in ops} - kinds
    return sorted(found, key=lambda kind: (_place(kind, _OF_WEIGHTS), kind))


def _place(name: str, order: Sequence[str]) -> int:
    return order.index(name) if name in order else len(order)


def _types(
    op: str, tallies: Sequence[Tally], model: ModelShapes, named: Sequence[str]
) -> list[tuple[str, str, str]]:
    """Each with its buffer type and its name. The commonest, of those that enter the change."""
    if op not in _WITH_TYPES:
        return [("f32", "", "f32")]
    usual, fitting = _OF_WEIGHTS if op in _PRODUCTS else _OF_CACHES, tallies
    if model.width % 256 or op not in _PRODUCTS:
        fitting = [each for each in tallies if not _OF_256.search(each.type)]
    entering = [each for each in fitting if each.reaching] or fitting

    def buffer(tally: Tally) -> str:
        entered = [name for name, has in tally.buffers.items() if has] or list(tally.buffers)
        return min(entered, key=lambda name: name == UNPACKED, default=UNPACKED)

    def is_unusual(tally: Tally) -> bool:
        """llama.cpp packs all weights that it can."""
        return buffer(tally) == UNPACKED and bool(tally.buffers.keys() - {UNPACKED})

    def rank(tally: Tally) -> tuple[int, ...]:
        return tally.type not in usual, is_unusual(tally), _place(tally.type, usual)

    chosen = sorted(entering, key=rank)[: _MOST_TYPES if len(entering) <= _MOST_TYPES else 1]
    if named:
        known = {each.type.lower(): each for each in tallies}
        chosen = [
            known.get(name.lower(), Tally(op=op, type=name.lower().replace("_k", "_K")))
            for name in named
        ]
    return [
        (each.type, buffer(each), each.type + (" unpacked" if is_unusual(each) else ""))
        for each in chosen
    ]


def _shapes(name: str, op: str, kind: str, buffer: str, batches: Sequence[int]) -> Iterator[Shape]:
    model = MODELS[name]
    if not _has(model, op):
        return
    for tokens, keys in ((n, keys) for n in batches for keys in _depths(op, n)):
        if op in _PRODUCTS:
            own = _product(model, op, tokens, f"type={kind} buffer={buffer}")
        elif op == _ATTENTION:
            own = _attention(model, tokens, keys, kind)
        elif model.recurrence and op in _RECURRENT:
            own = _recurrent(model.recurrence, op, tokens)
        else:
            own = _of_rows(model, op, tokens, keys, kind)
        yield Shape.model_validate({"model": name, "op": op, "type": kind, "tokens": tokens, **own})


def _has(model: ModelShapes, op: str) -> bool:
    if op in _RECURRENT:
        return model.recurrence is not None and op in (model.recurrence.op, "SSM_CONV")
    return op != "MUL_MAT_ID" or bool(model.experts)


def _depths(op: str, tokens: int) -> Sequence[int]:
    """The keys that the tokens see, with their own."""
    if tokens == 1 and op == _ATTENTION:
        return _KEYS_OF_ONE_TOKEN
    return [max(tokens, _TOKENS[-1]) if tokens >= _LONG_BATCH else _KEYS]


def _product(model: ModelShapes, op: str, tokens: int, weights: str) -> dict[str, object]:
    width, rows, used, more = model.width, model.feed_forward, 1, {}
    if op == "MUL_MAT_ID":
        used, weights = model.experts_used, f"{weights} experts={model.experts}"
        weights, more = (
            f"{weights} used={used}",
            {"touched": 1 - (1 - used / model.experts) ** tokens},
        )
    else:
        all_rows = (model.feed_forward, model.heads * model.head, model.kv_heads * model.head)
        fitting = (
            n for n in all_rows[bool(model.experts) :] if width * n * tokens <= _MOST_PRODUCTS
        )
        rows = next(fitting, min(all_rows))
    experts = f", {used} of {model.experts} experts" if op == "MUL_MAT_ID" else ""
    return {
        "size": f"{width}x{rows}x{tokens}{experts}",
        "parameters": f"{weights} width={width} rows={rows} tokens={tokens}",
        "cold": "w",
        "products": width * rows * tokens * used,
        **more,
    }


def _attention(model: ModelShapes, tokens: int, keys: int, kind: str) -> dict[str, object]:
    heads = f"kv_heads={model.kv_heads} shared_heads={model.heads // model.kv_heads}"
    layouts = f"tokens={tokens} keys={keys} k=permuted v=permuted q=permuted masked=1 closed=causal"
    return {
        "size": f"{model.head}x{model.heads}x{tokens}, {keys} keys",
        "parameters": f"type={kind} head={model.head} {heads} {layouts}",
        "cold": "k,v",
        "products": 2 * model.head * model.heads * tokens * (keys - tokens // 2),
    }


def _recurrent(layer: Recurrence, op: str, tokens: int) -> dict[str, object]:
    """Only the scan reads its state where the model keeps it. The others get a fresh copy."""
    if op == "SSM_CONV":
        channels = layer.heads * layer.head + 2 * layer.groups * layer.state
        parameters = f"taps={layer.taps} channels={channels} tokens={tokens}"
        return {"size": f"{layer.taps}x{channels}x{tokens}", "parameters": parameters}
    shared, is_scan = layer.heads // layer.groups, op == "SSM_SCAN"
    of_a_scan = f"state={layer.state} groups={layer.groups} heads_of_a_group={shared}"
    heads = of_a_scan if is_scan else f"k_heads={layer.groups} shared_heads={shared}"
    return {
        "size": f"{layer.state}x{layer.head}x{layer.heads}x{tokens}",
        "parameters": f"head={layer.head} {heads} tokens={tokens}",
        "cold": "s" if is_scan else "",
    }


def _of_rows(model: ModelShapes, op: str, tokens: int, keys: int, kind: str) -> dict[str, object]:
    heads = f"heads={model.heads} tokens={tokens}"
    if op == "ROPE":
        parameters = f"width={model.head} {heads} context={keys}"
        return {"size": f"{model.head}x{model.heads}x{tokens}", "parameters": parameters}
    if op == "SOFT_MAX":
        parameters = f"width={keys} {heads} masked=1 closed=causal scale=0.125"
        return {"size": f"{keys}x{tokens}x{model.heads}", "parameters": parameters}
    if op == "SET_ROWS":
        width = model.kv_heads * model.head
        parameters = f"cache_type={kind} width={width} rows={keys} stored={tokens}"
        return {"size": f"{width}x{tokens}", "parameters": parameters, "touched": 0}
    width = model.width if op in _OF_THE_WIDTH else model.feed_forward
    return {"size": f"{width}x{tokens}", "parameters": f"width={width} rows={tokens}"}
