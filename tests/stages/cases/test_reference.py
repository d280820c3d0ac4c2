"""The formulas, against values that can be worked out on paper."""

import math

import numpy as np
import pytest

from llama_assay.stages.cases.comparing import relative_errors
from llama_assay.stages.cases.reference import Node, exact

INF = math.inf


def computed(op, shape, *inputs, reals=()):
    """An input of None is a source that the operation lacks."""
    arrays = [np.array(each, float, ndmin=4) for each in inputs if each is not None]
    nodes = [Node("NONE", "f32", a.shape, (), np.zeros(0, np.int32), False, a) for a in arrays]
    numbers = iter(range(len(nodes)))
    sources = [-1 if each is None else next(numbers) for each in inputs]
    parameters = np.array([*reals, 0, 0, 0], np.float32).view(np.int32)
    with np.errstate(all="ignore"):
        return exact([*nodes, Node(op, "f32", shape, sources, parameters, True, None)])


@pytest.mark.parametrize(
    ("op", "shape", "inputs", "reals", "expected"),
    [
        ("MUL_MAT", (1, 1, 1, 2), ([[1, 2], [3, 4]], [10, 1]), (), [12, 34]),
        # Two planes of weights serve four of activations, each two neighbours.
        ("MUL_MAT", (1, 4, 1, 1), ([[[1]], [[2]]], [[[5]]] * 4), (), [5, 5, 10, 10]),
        ("MUL_MAT_ID", (1, 1, 3, 1), ([[[2]], [[3]]], [7], [1, -1, 0]), (), [21, 0, 14]),
        ("ADD", (1, 1, 1, 4), ([0, 0, 5, 5], [1, 2]), (), [1, 2, 6, 7]),
        ("RMS_NORM", (1, 1, 1, 2), ([1, -7],), (), [0.2, -1.4]),
        ("NORM", (1, 1, 1, 2), ([1, 7],), (16,), [-0.6, 0.6]),
        ("SOFT_MAX", (1, 1, 1, 3), ([0, math.log(9), 8], [0, 0, -INF]), (0.5,), [0.25, 0.75, 0]),
        ("SOFT_MAX", (1, 1, 1, 1), ([0], None, [math.log(3)]), (1,), [0.25]),
        ("FLASH_ATTN_EXT", (1, 1, 1, 1), ([1], [[0], [math.log(3)]], [[4], [8]]), (1,), [7]),
        ("FLASH_ATTN_EXT", (1, 1, 1, 1), ([1], [[2]], [[4]], [-INF]), (1,), [0]),
        ("GET_ROWS", (1, 1, 2, 1), ([[4], [5], [6]], [2, 0]), (), [6, 4]),
        ("SET_ROWS", (1, 1, 3, 1), ([9], [1], [[4], [5], [6]]), (), [4, 9, 6]),
        ("REGLU", (1, 1, 1, 2), ([-1, 2, 3, 4],), (), [0, 8]),
    ],
)
def test_a_formula(op, shape, inputs, reals, expected):
    assert computed(op, shape, *inputs, reals=reals).values == pytest.approx(expected)


def test_what_has_no_formula_or_takes_other_sources_gets_none():
    assert computed("ROPE", (1, 1, 1, 1), [1]) is None
    assert computed("RMS_NORM", (1, 1, 1, 1), [1], [2]) is None


@pytest.mark.parametrize("width", [3, 257, 16384])
def test_the_order_of_a_sum_is_no_error_and_half_precision_is_one(width):
    w, x = np.random.default_rng(width).uniform(-1, 1, (2, 16, width)).astype(np.float32)
    expected, terms = computed("MUL_MAT", (1, 1, 1, 16), w, x[0]), w * x[0]

    def worst(values):
        return relative_errors(values.astype(float), expected, None).max()

    assert worst(terms.cumsum(-1)[:, -1]) == worst(terms[:, ::-1].sum(-1)) == 0
    assert worst(terms.astype(np.float16).astype(float).sum(-1)) > 1e-6
    assert worst(np.full(16, np.nan)) > 1
