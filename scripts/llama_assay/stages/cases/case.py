"""A case as a line of text. harness/program/family.h says what its parameters mean. Pure."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Self

_STORED = ("graph", "at")
_NEVER_DROPPED = (*_STORED, "seed")


@dataclass(frozen=True)
class Case:
    op: str
    parameters: Mapping[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        return " ".join((self.op, *(f"{name}={value}" for name, value in self.parameters.items())))

    @property
    def is_upstreams(self) -> bool:
        return "graph" in self.parameters

    @property
    def seed(self) -> int:
        return int(self.parameters.get("seed", 0))

    def having(self, **parameters: object) -> Self:
        return replace(
            self, parameters={**self.parameters, **{n: str(v) for n, v in parameters.items()}}
        )

    def as_built(self, said: str) -> Self:
        """With the parameters that a harness has used, which leaves out the simplest."""
        kept = {name: value for name, value in self.parameters.items() if name in _NEVER_DROPPED}
        return replace(self, parameters=dict(word.split("=") for word in said.split()) | kept)

    def simpler(self, name: str) -> Iterator[Self]:
        """In one parameter, the boldest first."""
        if name in _NEVER_DROPPED or name not in self.parameters:
            return
        yield replace(self, parameters={n: v for n, v in self.parameters.items() if n != name})
        number = int(text) if (text := self.parameters[name]).isdigit() else 0
        smaller = (
            2,
            3,
            number // 16,
            number // 4,
            number // 2,
            number * 3 // 4,
            number * 15 // 16,
            number - 1,
        )
        yield from (
            self.having(**{name: each}) for each in sorted(set(smaller)) if 1 < each < number
        )
