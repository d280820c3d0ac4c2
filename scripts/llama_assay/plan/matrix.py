"""An experiment's matrix as workloads."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from llama_assay.plan.metrics import DECODE, PREFILL
from llama_assay.study.experiment import Matrix, Workload

MAX_CELLS = 512


@dataclass(frozen=True)
class Cell:
    name: str
    family: str
    """The workload that it was made from. In a gate, that name stands for all its cells."""
    workload: Workload
    model: str | None
    threads: int | None


def sized_workloads(matrix: Matrix) -> dict[str, tuple[str, Workload]]:
    """Each with its family. As in llama-bench, a length of 0 is no test."""
    found = {}
    for phase, key in ((PREFILL, "prompt"), (DECODE, "generate")):
        sizes = list(dict.fromkeys(filter(None, getattr(matrix, key))))
        for size in sizes:
            found[f"{phase} {size}" if sizes[1:] else phase] = phase, Workload(**{key: size})
    return found


def cells(matrix: Matrix, workloads: Mapping[str, Workload]) -> Iterator[Cell]:
    """In llama-bench's order. A name has only what varies."""
    bases = sized_workloads(matrix) or {name: (name, each) for name, each in workloads.items()}
    axes = [matrix.model, matrix.threads, matrix.ubatch, matrix.depth]
    lists: list[list[Any]] = [list(dict.fromkeys(axis)) or [None] for axis in axes]
    for point, base in itertools.product(itertools.product(*lists), bases):
        (model, threads, ubatch, depth), (family, workload) = point, bases[base]
        marks = zip(("", "t", "ub", "d"), point, lists, strict=True)
        name = " ".join([base, *(f"{mark}{value}" for mark, value, axis in marks if axis[1:])])
        flags = (("-ub", ubatch), ("-d", depth))
        args = (word for flag, value in flags if value for word in (flag, str(value)))
        workload = workload.model_copy(update={"args": (*workload.args, *args)})
        yield Cell(name, family, workload, model, threads)
