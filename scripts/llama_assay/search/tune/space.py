"""The settings to choose among, and how each is spelled."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from llama_assay.errors import InputError
from llama_assay.llamacpp import spelling
from llama_assay.plan.metrics import DECODE, PREFILL
from llama_assay.search.tune.landscape import Point
from llama_assay.system.facts import HostRecord

_MOST_POINTS = 100_000
_LOSSY, _WORTH_A_LOSS, _WORTH_A_FLAG = ("model", "cache"), 0.02, 0.003
_ONLY_IN = {"threads": DECODE, "batch_threads": PREFILL, "ubatch": PREFILL}
# The field of llama-bench's result that has each axis's default.
_REPORTED = {
    "threads": "n_threads",
    "batch_threads": "n_threads",
    "ubatch": "n_ubatch",
    "attention": "flash_attn",
    "cache": "type_k",
    "repack": "repack",
}


@dataclass(frozen=True)
class Choice:
    """None is llama.cpp's default, the best model that was given, or the plain build."""

    model: str | None = None
    build: str | None = None
    threads: int | None = None
    batch_threads: int | None = None
    ubatch: int | None = None
    attention: bool | None = None
    cache: str | None = None
    repack: bool | None = None

    @property
    def lossy(self) -> "Choice":
        """The part of it that costs quality."""
        return Choice(model=self.model, cache=self.cache)

    @property
    def arithmetic(self) -> "Choice":
        """The part of it that is scored for quality in the end."""
        return replace(self, build=None, threads=None, batch_threads=None)

    @property
    def simplest(self) -> "Choice":
        """A quantized cache turns flash attention on by itself."""
        return self.without("attention") if self.attention and self._needs_attention else self

    @property
    def is_possible(self) -> bool:
        return not (self.attention is False and self._needs_attention)

    def for_phase(self, phase: str) -> "Choice":
        others: dict[str, Any] = {axis: None for axis, only in _ONLY_IN.items() if only != phase}
        return replace(self, **others)

    def without(self, axis: str) -> "Choice":
        default: dict[str, Any] = {axis: None}
        return replace(self, **default)

    def bench_flags(self) -> list[str]:
        threads = self.threads or self.batch_threads
        repack = [] if self.repack is None else ["--repack", str(int(self.repack))]
        return (["-t", str(threads)] if threads else []) + self._shared_flags() + repack

    def tool_flags(self, default_threads: str = "") -> list[str]:
        """Batch threads follow -t, so after a -t their default has to be spelled out."""
        batch = self.batch_threads or (self.threads and default_threads)
        threads = (("-t", self.threads), ("-tb", batch))
        repack = [] if self.repack is None else ["--repack" if self.repack else "--no-repack"]
        return (
            [w for flag, n in threads if n for w in (flag, str(n))] + self._shared_flags() + repack
        )

    def in_words(self, default_threads: str = "") -> str:
        words = filter(None, (self.model, self.build, *self.tool_flags(default_threads)))
        return " ".join(words) or "the defaults"

    def __str__(self) -> str:
        return self.in_words()

    @property
    def _needs_attention(self) -> bool:
        return self.cache not in (None, "f16", "bf16", "f32")

    def _shared_flags(self) -> list[str]:
        attention = True if self._needs_attention else self.attention
        return [
            *(["-ub", str(self.ubatch)] if self.ubatch else []),
            *([] if attention is None else ["-fa", "on" if attention else "off"]),
            *(["-ctk", self.cache, "-ctv", self.cache] if self.cache else []),
        ]


AXES = tuple(field.name for field in fields(Choice))


def thread_counts(host: HostRecord, physical: int | None) -> list[int]:
    """All that may run at once, the whole cores, each kind of core, and fewer for a memory bus."""
    most = max(1, min(host.usable_cpus, math.floor(host.layout.cpu_limit or host.usable_cpus)))
    cores = min(physical or most, most)
    per_core = max(host.logical_cpus // (physical or host.logical_cpus), 1)
    kinds = (count // share for count in host.layout.core_kinds.values() for share in (1, per_core))
    counts = {most, cores, cores * 3 // 4, cores // 2, cores // 4, *kinds}
    return sorted(count for count in counts if 1 <= count <= most)


def check_size(values: Mapping[str, Sequence[Any]]) -> None:
    if math.prod(len(set(each)) or 1 for each in values.values()) > _MOST_POINTS:
        raise InputError(f"there are over {_MOST_POINTS:,} combinations; narrow a list")


class Space:
    def __init__(
        self,
        values: Mapping[str, Sequence[Any]],
        defaults: Mapping[str, str],
        phases: Sequence[str],
    ) -> None:
        """`defaults` are the settings that llama-bench reports when it is given none."""
        self.values: dict[str, list[Any]] = {
            axis: list(dict.fromkeys(_unless_default(axis, v, defaults) for v in values[axis]))
            if values.get(axis) and _ONLY_IN.get(axis, phases[0]) in phases
            else [None]
            for axis in AXES
        }
        self.shape = tuple(map(len, self.values.values()))
        points = itertools.product(*self.values.values())
        self._choices = [Choice(*values).simplest for values in points]

    def choice(self, point: Point) -> Choice:
        return self._choices[np.ravel_multi_index(point, self.shape)]

    def where(self, condition: Callable[[Choice], object]) -> NDArray[np.bool_]:
        return np.array([bool(condition(choice)) for choice in self._choices]).reshape(self.shape)

    def possible(self) -> NDArray[np.bool_]:
        """Of points that come to the same choice, only the first."""
        firsts = np.zeros(len(self._choices), bool)
        firsts[list({each: n for n, each in reversed(list(enumerate(self._choices)))}.values())] = (
            True
        )
        return firsts.reshape(self.shape) & self.where(lambda choice: choice.is_possible)

    def varies(self, phase: str, allowed: NDArray[np.bool_]) -> bool:
        choices = itertools.compress(self._choices, allowed.flat)
        return len({choice.for_phase(phase) for choice in choices}) > 1

    def shape_of(self, phase: str) -> tuple[int, ...]:
        lengths = zip(AXES, self.shape, strict=True)
        return tuple(
            length if _ONLY_IN.get(axis, phase) == phase else 1 for axis, length in lengths
        )

    @property
    def defaults(self) -> list[tuple[int | None, float]]:
        """Each axis's default, and the gain that it takes to leave it."""
        return [
            (
                values.index(None) if None in values else None,
                _WORTH_A_LOSS if axis in _LOSSY else _WORTH_A_FLAG,
            )
            for axis, values in self.values.items()
        ]


def _unless_default(axis: str, value: object, defaults: Mapping[str, str]) -> object:
    if (reported := defaults.get(_REPORTED.get(axis, ""))) is None:
        return None if (axis, value) in (("cache", "f16"), ("repack", True)) else value
    if isinstance(value, bool):
        # On a CPU, llama.cpp's own choice of flash attention is on.
        return None if value == (spelling.attention(reported) is not False) else value
    return None if str(value) == reported else value
