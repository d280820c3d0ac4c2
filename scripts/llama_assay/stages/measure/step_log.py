"""A round's steps as they are stored: every time of every step, with nothing left out."""

from array import array
from collections.abc import Sequence
from typing import Self

from pydantic import ConfigDict

from llama_assay.records import Record
from llama_assay.verdicts.segments import Segment, Step

_BEFORE_KINDS = 3


class StepLog(Record):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    tokens: int
    """Of the workload, which each process has run `repeats` times."""
    repeats: int
    cold: tuple[int, ...]
    """The segments that open a turn of several tokens."""
    alone: bool
    """Whether each arm ran from its start to its end with no other in between."""
    of_nodes: bool = True
    """Whether the kinds are operations, or all graphs are one kind."""
    kinds: tuple[str, ...]
    arms: tuple[bytes, ...]
    """A row of 32-bit floats a step: its segment, `lost`, `all_lost`, and each kind's time."""

    @classmethod
    def of(cls, arms: Sequence[Sequence[Segment]], **more: object) -> Self:
        steps = (step for arm in arms for segment in arm for step in segment)
        kinds = tuple(dict.fromkeys(kind for step in steps for kind in step.by_kind))

        def packed(arm: Sequence[Segment]) -> bytes:
            values = array("f")
            for number, segment in enumerate(arm):
                for step in segment:
                    times = (step.by_kind.get(kind, 0) for kind in kinds)
                    values.extend((number, step.lost, step.all_lost, *times))
            return values.tobytes()

        return cls.model_validate({"kinds": kinds, "arms": tuple(map(packed, arms)), **more})

    def segments(self) -> list[list[list[Step]]]:
        """For each arm. One that ended early has empty ones."""
        width = _BEFORE_KINDS + len(self.kinds)
        unpacked = (array("f", arm) for arm in self.arms)
        arms = [[each[at : at + width] for at in range(0, len(each), width)] for each in unpacked]
        count = 1 + int(max(row[0] for rows in arms for row in rows))
        found: list[list[list[Step]]] = [[[] for _ in range(count)] for _ in arms]
        for segments, rows in zip(found, arms, strict=True):
            for number, lost, all_lost, *times in rows:
                by_kind = {kind: time for kind, time in zip(self.kinds, times, strict=True) if time}
                segments[int(number)].append(Step(by_kind, lost, all_lost))
        return found
