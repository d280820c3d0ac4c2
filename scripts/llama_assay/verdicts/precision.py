"""How closely an arm's operations match the baseline's, each given the same inputs.

An error is a row's squared difference over its squared size. docs/benchmarks.md has the honest
changes and the faults that these limits lie between.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Literal, get_args

from llama_assay.records import Record

Precision = Literal["identical", "rounding", "approximate", "wrong"]

_ROUNDING = 1e-10
_LAST_BIT = 2**-23
# Some commits round attention and products of F16 matrices to 11 bits. And in a stretch of
# operations, a rounding can tip the quantization of a later one's input.
_ROUNDING_IN_HALVES = 2e-5
# A GPU may keep a whole sum in 11 bits. Cases hold its products to an exact result.
_OF_A_DEVICES_PRODUCTS = 5e-4
_IN_HALVES = re.compile(r"(FLASH_ATTN|MUL_MAT)\S* b?f16$")
# A few rows may be off by so many times the usual. Where values are quantized, another rounding may
# also tip one of them now and then, which costs its row up to _ONE_LEVEL.
_UNLUCKY, _ONE_LEVEL = 100, 3e-4
_QUANTIZING = re.compile(r"MUL_MAT.* (?!f32)|\+.*MUL_MAT|SET_ROWS|CPY|FLASH_ATTN.* (?!f16|f32)")
# A sum may all but cancel, and then has no neighbours to show the size of its terms.
_OF_ONE_VALUE = 1e-2
_WRONG = 0.25
_ENORMOUS = 1e20
_FEWEST = 4


class Difference(Record):
    """Between the two builds' results of one node."""

    line: int
    op: str
    name: str
    layer: int
    type: str
    shape: str
    error: float
    """Of its worst row; 0 only where all bits are equal."""
    typical: float
    """Of its median row."""
    example: str
    position: int
    after_unpaired: bool = False
    """Whether it stands for operations too that have no counterpart in the baseline."""
    on_a_device: bool = False
    halves: bool
    """Whether the baseline multiplies F16 matrices with F16 activations."""

    @property
    def is_measurable(self) -> bool:
        """The hook counts a value that is not finite as an enormous error."""
        return self.error < _ENORMOUS

    def __str__(self) -> str:
        layer = f" in layer {self.layer}" if self.layer >= 0 else ""
        return f"{self.op} ({self.name}{layer}, {self.type}, {self.shape})"


class EqualNodes(Record):
    """Nodes of one kind whose results had the same bits."""

    line: int
    op: str
    type: str
    shape: str
    count: int


def precision(
    differences: Sequence[Difference], equal: Iterable[EqualNodes] = ()
) -> tuple[Precision, Difference | None]:
    """With the node that shows it: the first that is wrong, or else the first of the worst kind."""
    if wrong := next((each for each in differences if each.error > _WRONG), None):
        # A fault's first node may be off by less, where the fault does not show in full.
        alike = (each for each in differences if (each.op, each.line) == (wrong.op, wrong.line))
        return "wrong", next(each for each in alike if each.error > _ONE_LEVEL)
    kinds: defaultdict[tuple[object, ...], list[Difference]] = defaultdict(list)
    unharmed: Counter[tuple[object, ...]] = Counter()
    for each in differences:
        for kind in _kinds(each):
            kinds[kind].append(each)
    for nodes in equal:
        unharmed.update(dict.fromkeys(_kinds(nodes), nodes.count))
    for kind, members in kinds.items():
        beyond = [each for each in members if each.typical > _limit(each)]
        if len(beyond) >= max(_FEWEST, (len(members) + unharmed[kind]) / 3):
            return "approximate", beyond[0]
    if stray := next((each for each in differences if each.error > _limit_of_a_row(each)), None):
        return "approximate", stray
    worst = max(differences, key=lambda each: each.error, default=None)
    return ("rounding", worst) if worst and worst.error else ("identical", None)


def _kinds(node: Difference | EqualNodes) -> list[tuple[object, ...]]:
    width = node.shape.partition("x")[0]
    return [(node.op, node.type, width), (node.op, node.type, node.line, node.shape)]


def loosest(found: Iterable[str]) -> str:
    """Empty, for not known, unless all are known."""
    order = (*get_args(Precision)[:2], "", *get_args(Precision)[2:])
    return max(found, key=order.index, default="")


def _limit(node: Difference) -> float:
    if node.on_a_device and re.search("MUL_MAT|FLASH_ATTN", node.op):
        return _OF_A_DEVICES_PRODUCTS
    in_halves = node.halves and _IN_HALVES.search(f"{node.op} {node.type}")
    # Or a loss could hide among operations that were not compared.
    fused = re.search(r"\+(MUL_MAT|SET_ROWS)", node.op) and not node.after_unpaired
    # The last bit of an angle is worth more, the larger it is.
    of_angles = (_LAST_BIT * node.position) ** 2 if "ROPE" in node.op else 0
    return (_ROUNDING_IN_HALVES if in_halves or fused else _ROUNDING) + of_angles


def _limit_of_a_row(node: Difference) -> float:
    tipped = _ONE_LEVEL if _QUANTIZING.search(f"{node.op} {node.type}") else 0
    return max(_UNLUCKY * _limit(node), tipped, _OF_ONE_VALUE if node.shape == "1x1x1" else 0)
