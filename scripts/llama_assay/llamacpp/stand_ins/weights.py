"""Random weights that keep every value of a graph finite and of a usual size.

Quantizing billions of values takes minutes. So a few are quantized, and rows are put together
from their blocks.
"""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from llama_assay.llamacpp.scan.header import SIZES
from llama_assay.llamacpp.stand_ins.blueprint import EMBEDDINGS, OUTPUT, Blueprint, Weights

# What all tokens have in common. Through it a router prefers some experts, as a trained one does.
_SHARED_BY_TOKENS = 2.0
_LOGIT_SPREAD = 2.0
_FEWEST_BLOCKS, _BYTES_AT_ONCE = 1 << 16, 1 << 24
_OF_SMALL_TENSORS = {
    r"ssm_a$": (-1.0, 0.2),
    r"ssm_dt\.bias": (-3.0, 0.5),
    r"exp_probs_b": (0.0, 0.01),
    r"bias$": (0.0, 0.05),
    r"": (1.0, 0.1),
}


@dataclass(frozen=True, order=True)
class Draw:
    """Normal values, in one type."""

    type: str
    mean: float
    spread: float


Blocks = Mapping[Draw, NDArray[np.uint8]]
"""Some of each draw, a block in each row."""


def draw_of(tensor: Weights) -> Draw:
    if tensor.name == EMBEDDINGS:
        return Draw(tensor.type, _SHARED_BY_TOKENS, 1.0)
    if tensor.shape[1:] and tensor.name.endswith(".weight") and "norm" not in tensor.name:
        return Draw(tensor.type, 0.0, tensor.shape[0] ** -0.5)
    found = (each for name, each in _OF_SMALL_TENSORS.items() if re.search(name, tensor.name))
    return Draw(tensor.type, *next(found))


def contents(
    tensor: Weights, model: Blueprint, blocks: Blocks, chance: np.random.RandomState
) -> Iterator[NDArray[np.generic]]:
    """In pieces."""
    if re.fullmatch(r"I\d+", tensor.type):
        # Such a table names an expert for each token.
        indices = np.arange(math.prod(tensor.shape)) % (model.number("expert_count") or 1)
        yield indices.astype(f"int{tensor.type[1:]}")
    elif (tensor.name, tensor.type) == ("output_norm.weight", "F32"):
        # Without the signs, a model whose embeddings give its logits would only repeat its input.
        is_tied = all(each.name != OUTPUT for each in model.tensors)
        size = _LOGIT_SPREAD / (tensor.shape[0] ** 0.5 if is_tied else 1)
        yield chance.choice([-size, size], tensor.shape).astype(np.float32)
    else:
        yield from _rows(tensor, blocks[draw_of(tensor)], chance)


def _rows(
    tensor: Weights, blocks: NDArray[np.uint8], chance: np.random.RandomState
) -> Iterator[NDArray[np.uint8]]:
    """Each starts at another place of one long sequence of blocks."""
    size, rows = SIZES[tensor.type], math.prod(tensor.shape[1:])
    length, places = tensor.shape[0] // size.block, max(rows, min(64 * rows, _FEWEST_BLOCKS))
    sequence = blocks[chance.randint(len(blocks), size=places + length)].ravel()
    windows = np.lib.stride_tricks.sliding_window_view(sequence, length * size.bytes)[:: size.bytes]
    starts, step = chance.permutation(places)[:rows], _BYTES_AT_ONCE // windows.shape[1] + 1
    for first in range(0, rows, step):
        yield windows[starts[first : first + step]]
