"""What a graph should give, in double precision, for the operations that have a simple formula.

Arrays have ggml's four dimensions in reverse, so that a row is the last axis. Pure.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
# Some 170 last bits of a float. A sum of n terms may lose half a last bit with each.
ROUNDING, _OF_A_TERM = 2e-5, 3e-8
_SMALLEST_HALF = 2**-14
_NUMBERS = ("f32", "f16", "bf16", "i8", "i16", "i32", "i64")


@dataclass(frozen=True)
class Expected:
    values: Array
    size: Array
    """What an error is measured against."""
    slack: Array
    """The error that rounding in single precision can explain."""


@dataclass(frozen=True)
class Node:
    op: str
    type: str
    shape: tuple[int, ...]
    sources: Sequence[int]
    parameters: NDArray[np.int32]
    is_result: bool
    values: Array | None
    """Of one that is not computed."""

    def real(self, number: int) -> float:
        return float(self.parameters.view(np.float32)[number])

    @property
    def is_quantized(self) -> bool:
        return self.type not in _NUMBERS or self.op == "MAP_CUSTOM2"


def read_nodes(described: Sequence[Mapping[str, Any]], floats: NDArray[np.float32]) -> list[Node]:
    def node(said: Mapping[str, Any]) -> Node:
        shape, start = tuple(reversed(said["shape"])), said["start"]
        own = (
            None
            if start < 0
            else floats[start : start + math.prod(shape)].astype(float).reshape(shape)
        )
        parameters = np.array(said["parameters"], np.int32)
        return Node(
            said["op"], said["type"], shape, said["sources"], parameters, said["is_result"], own
        )

    return list(map(node, described))


def exact(nodes: Sequence[Node]) -> Expected | None:
    """All results, in one row. None unless every operation has a formula here."""
    if any(node.values is None and node.op not in _FORMULAS for node in nodes):
        return None
    found: list[Expected] = []
    for node in nodes:
        if node.values is not None:
            found.append(Expected(node.values, abs(node.values), np.zeros(())))
            continue
        given = list(node.sources)
        while given[-1] < 0:
            given.pop()
        try:
            own = _FORMULAS[node.op](node, *(found[n] if n >= 0 else None for n in given))
        except (TypeError, ValueError, IndexError):
            # This commit's operation takes other sources than we know of.
            return None
        floor = _SMALLEST_HALF if node.type == "f16" else 0
        parts = (own.values, own.size + floor, own.slack)
        found.append(Expected(*(np.broadcast_to(part, own.values.shape) for part in parts)))
    results = [each for node, each in zip(nodes, found, strict=True) if node.is_result]
    flat = (
        np.concatenate([getattr(r, name).ravel() for r in results]) for name in vars(results[0])
    )
    return Expected(*flat)


def like(values: Array, nodes: Sequence[Node]) -> Expected:
    """For a graph without a formula, from what the baseline gives for it."""
    finite = values[np.isfinite(values)]
    size = abs(values) + (np.sqrt(np.mean(finite**2)) if finite.size else 0)
    size += _SMALLEST_HALF if any(node.type == "f16" and node.is_result for node in nodes) else 0
    # The last bit of an angle is worth more, the larger it is and the more steps have led to it.
    of_angles = sum(
        1e-6 * float(positions.max()) * max(node.shape[-1] / 256, 1) ** 0.5
        for node in nodes
        if node.op.startswith("ROPE") and (positions := nodes[node.sources[1]].values) is not None
    )
    # A small value may be turned together with the largest.
    return Expected(values, size, 5 * ROUNDING * size + of_angles * abs(finite).max(initial=0))


def _rounded(values: Array, size: Array, carried: Array | float = 0.0) -> Expected:
    return Expected(values, size, ROUNDING * size + carried)


def _tiled(array: Array, shape: Sequence[int]) -> Array:
    if not array.ndim:
        return array
    return np.tile(array, [whole // own for whole, own in zip(shape, array.shape, strict=True)])


def _shared(array: Array, by: Array) -> Array:
    """Neighbouring planes of `by` have one of `array` in common."""
    return array.repeat(by.shape[0] // array.shape[0], 0).repeat(by.shape[1] // array.shape[1], 1)


def _rows(array: Array) -> Array:
    total: Array = array.sum(-1, keepdims=True)
    return total


def _arithmetic(node: Node, a: Expected, b: Expected) -> Expected:
    b = Expected(*(_tiled(part, node.shape) for part in (b.values, b.size, b.slack)))
    if node.op == "MUL":
        return _rounded(a.values * b.values, a.size * b.size, a.slack * b.size + b.slack * a.size)
    if node.op == "DIV":
        return _rounded(a.values / b.values, a.size / abs(b.values), a.slack / abs(b.values))
    values = a.values + b.values if node.op == "ADD" else a.values - b.values
    size = _of_blocks(values) if node.is_quantized else a.size + b.size
    return _rounded(values, size, a.slack + b.slack)


def _products(w: Array, x: Array) -> Expected:
    width, across = w.shape[-1], w.swapaxes(-1, -2)
    values = x @ across
    size = np.sqrt(_rows(x * x) * _rows(w * w).swapaxes(-1, -2) / width) + abs(values)
    return _rounded(values, size, 1e-6 * (abs(x) @ abs(across)) + _OF_A_TERM * width * abs(values))


def _mul_mat(node: Node, w: Expected, x: Expected) -> Expected:
    return _products(_shared(w.values, x.values), x.values)


def _out_prod(node: Node, a: Expected, b: Expected) -> Expected:
    return _products(_shared(a.values, b.values).swapaxes(-1, -2), b.values.swapaxes(-1, -2))


def _mul_mat_id(node: Node, w: Expected, x: Expected, ids: Expected) -> Expected:
    found = Expected(np.zeros(node.shape), np.zeros(node.shape), np.zeros(node.shape))
    for expert in np.unique(ids.values[ids.values >= 0]):
        tokens, slots = np.nonzero(ids.values[0, 0] == expert)
        own = _products(w.values[0, int(expert)], x.values[0, tokens, slots % x.values.shape[2]])
        for name, part in vars(own).items():
            getattr(found, name)[0, tokens, slots] = part
    return found


def _norm(node: Node, x: Expected) -> Expected:
    width, epsilon = node.shape[-1], node.real(0)
    mean = _rows(x.values) / width if node.op == "NORM" else np.zeros(())
    squares = _rows((x.values - mean) ** 2)
    length = (
        np.maximum(np.sqrt(squares), epsilon)
        if node.op == "L2_NORM"
        else np.sqrt(squares / width + epsilon)
    )
    values = (x.values - mean) / length
    size = abs(values) + np.sqrt(squares / width) / length if node.op == "NORM" else x.size / length
    of_the_mean = abs(mean) / length * (1 + abs(values)) * _OF_A_TERM * (8 + width)
    return _rounded(values, size, _OF_A_TERM * width * size + of_the_mean)


def _sum(node: Node, x: Expected) -> Expected:
    terms = x.values.reshape(1, 1, 1, -1) if node.op == "SUM" else x.values
    count = terms.shape[-1]

    def summed(array: Array) -> Array:
        return array.cumsum(-1) if node.op == "CUMSUM" else _rows(array)

    values, over = summed(terms), count if node.op == "MEAN" else 1
    size = (np.sqrt(summed(terms**2)) + abs(values)) / over
    return _rounded(values / over, size, _OF_A_TERM * count * size)


def _masked(logits: Array, mask: Expected | None, most_bias: float) -> Array:
    if mask is None:
        return logits
    heads, power = np.arange(logits.shape[1]), 2 ** int(math.log2(logits.shape[1]))
    steps = np.where(heads < power, heads + 1, heads - power + 0.5)
    slopes = (2 ** (-most_bias / power * steps))[:, None, None]
    masked: Array = logits + slopes * _tiled(mask.values[:, :, : logits.shape[2]], logits.shape)
    return masked


def _probabilities(logits: Array, sinks: Expected | None) -> Array:
    sink = np.full((1, 1, 1), -np.inf) if sinks is None else sinks.values.reshape(-1, 1, 1)
    most = np.maximum(logits.max(-1, keepdims=True), sink)
    weights = np.exp(logits - most)
    found: Array = weights / (_rows(weights) + np.exp(sink - most))
    return found


def _soft_max(
    node: Node, x: Expected, mask: Expected | None = None, sinks: Expected | None = None
) -> Expected:
    values = _probabilities(_masked(x.values * node.real(0), mask, node.real(1)), sinks)
    size = values.max(-1, keepdims=True)
    largest = (x.size * node.real(0)).max(-1, keepdims=True) + (100 if sinks else 10)
    slack = values * (ROUNDING + 4e-7 * largest + _OF_A_TERM * node.shape[-1]) + 1e-9 * size
    return Expected(values, size + 1e-20, slack)


def _attention(
    node: Node,
    q: Expected,
    k: Expected,
    v: Expected,
    mask: Expected | None = None,
    sinks: Expected | None = None,
    cells: Expected | None = None,
) -> Expected:
    keys, values = k.values, v.values
    if cells:
        picked = cells.values[0, 0].astype(int)
        keys, values = (each[0][:, picked].swapaxes(0, 1) for each in (keys, values))
    keys, values, scale, cap = (
        _shared(keys, q.values),
        _shared(values, q.values),
        node.real(0),
        node.real(2),
    )
    logits = scale * q.values @ keys.swapaxes(-1, -2)
    logits = _masked(cap * np.tanh(logits / cap) if cap else logits, mask, node.real(1))
    # A query that sees no key gives zeros.
    weights = np.nan_to_num(_probabilities(logits, sinks))
    found = weights @ values
    size = np.sqrt(weights**2 @ values**2) + abs(found) + 1e-6 * abs(values).max()
    largest = scale * np.sqrt(_rows(q.values**2) * _rows(keys**2).max(-2, keepdims=True)) + (
        100 if sinks else 10
    )
    share = ROUNDING + (4e-7 + 1e-8 * keys.shape[-1]) * largest + _OF_A_TERM * keys.shape[-2]
    slack = share * (weights @ abs(values)) + ROUNDING * size
    return Expected(*(each.swapaxes(1, 2) for each in (found, size, slack)))


def _of_blocks(values: Array) -> Array:
    """Each value's block's largest."""
    block = 256 if values.shape[-1] % 256 == 0 else math.gcd(values.shape[-1], 128)
    largest: Array = abs(values).reshape(-1, block).max(-1).repeat(block).reshape(values.shape)
    return largest + 1e-4


def _stored(node: Node, values: Array) -> Expected:
    values = np.trunc(values) if node.type == "i32" else values
    return Expected(
        values, _of_blocks(values) if node.is_quantized else abs(values), 1e-7 * abs(values)
    )


def _copy(node: Node, x: Expected, _: Expected | None = None) -> Expected:
    return _stored(node, x.values.reshape(node.shape))


def _get_rows(node: Node, x: Expected, ids: Expected) -> Expected:
    values = np.take_along_axis(x.values, ids.values[0].astype(int)[..., None], 2)
    return _rounded(values, abs(values) + 0.01 * abs(values).max(-1, keepdims=True))


def _set_rows(node: Node, x: Expected, ids: Expected, into: Expected) -> Expected:
    places = _tiled(ids.values[0][..., None], (*x.values.shape[:3], 1)).astype(int)
    np.put_along_axis(values := into.values.copy(), places, x.values, 2)
    return _stored(node, values)


def _scale(node: Node, x: Expected) -> Expected:
    factor, bias = node.real(0), node.real(1)
    return _rounded(
        x.values * factor + bias, x.size * abs(factor) + abs(bias), x.slack * abs(factor)
    )


def _sigmoid(x: Array) -> Array:
    found: Array = 1 / (1 + np.exp(-x))
    return found


# Each is multiplied by x.
_GATES: dict[str, Callable[[Array], Array]] = {
    "SILU": _sigmoid,
    "RELU": lambda x: (x > 0).astype(float),
    "GELU": lambda x: _sigmoid(2 * math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)),
    "GELU_QUICK": lambda x: _sigmoid(1.702 * x),
    "GELU_ERF": lambda x: 0.5 + 0.5 * np.vectorize(math.erf, otypes=[float])(x / math.sqrt(2)),
    "HARDSWISH": lambda x: np.clip(x / 6 + 0.5, 0, 1),
}
_GLUS = {"SWIGLU": "SILU", "REGLU": "RELU"} | {
    f"GEGLU{e}": f"GELU{e}" for e in ("", "_ERF", "_QUICK")
}
# With the size below which a result's error is not its own but that of a 1 in its formula.
_FUNCTIONS: dict[str, tuple[Callable[[Array], Array], float]] = {
    "SIGMOID": (_sigmoid, 0.05),
    "TANH": (np.tanh, 0.05),
    "ELU": (lambda x: np.where(x > 0, x, np.expm1(x)), 0.05),
    "HARDSIGMOID": (_GATES["HARDSWISH"], 0.05),
    "SOFTPLUS": (lambda x: np.logaddexp(0, x), 0.05),
    "EXPM1": (np.expm1, 0.05),
    "LOG": (np.log, 0.05),
    "SIN": (np.sin, 0.05),
    "COS": (np.cos, 0.05),
    "EXP": (np.exp, 0),
    "SQR": (np.square, 0),
    "SQRT": (np.sqrt, 0),
}


def _function(node: Node, x: Expected) -> Expected:
    function, floor = _FUNCTIONS[node.op]
    values = function(x.values)
    return _rounded(values, abs(values) + floor, x.slack)


def _gated(name: str, x: Expected) -> Expected:
    values = x.values * _GATES[name](x.values)
    # ggml looks GELU up in a table of F16.
    floor = 1e-3 if name.startswith("GELU") else 0
    return _rounded(values, abs(values) + 0.1 * x.size + floor, 1.2 * x.slack)


def _glu(node: Node, x: Expected, other: Expected | None = None) -> Expected:
    if other is None:
        halves = np.split(x.values, 2, -1)[:: -1 if node.parameters[1] else 1]
        x, other = (Expected(half, abs(half), x.slack * 0) for half in halves)
    gate = _gated(_GLUS[node.op], x)
    slack = gate.slack * other.size + other.slack * gate.size
    return Expected(gate.values * other.values, gate.size * other.size, slack)


_FORMULAS: dict[str, Callable[..., Expected]] = {
    **dict.fromkeys(("ADD", "SUB", "MUL", "DIV"), _arithmetic),
    **dict.fromkeys(("RMS_NORM", "NORM", "L2_NORM"), _norm),
    **dict.fromkeys(("SUM", "SUM_ROWS", "MEAN", "CUMSUM"), _sum),
    **dict.fromkeys(("CPY", "CONT", "DUP", "MAP_CUSTOM2"), _copy),
    **dict.fromkeys(_FUNCTIONS, _function),
    **dict.fromkeys(_GATES, lambda node, x: _gated(node.op, x)),
    **dict.fromkeys(_GLUS, _glu),
    "MUL_MAT": _mul_mat,
    "MUL_MAT_ID": _mul_mat_id,
    "OUT_PROD": _out_prod,
    "SOFT_MAX": _soft_max,
    "FLASH_ATTN_EXT": _attention,
    "GET_ROWS": _get_rows,
    "SET_ROWS": _set_rows,
    "SCALE": _scale,
}
