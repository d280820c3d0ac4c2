"""A gate's limits, and whether an interval meets one."""

from typing import Literal

from llama_assay.records import Record
from llama_assay.verdicts.interval import Estimate
from llama_assay.verdicts.verdict import Better

LimitKind = Literal["uplift", "min_ratio", "max_ratio", "min", "max"]
Outcome = Literal["pass", "fail", "undetermined"]


class Limit(Record):
    kind: LimitKind
    value: float
    better: Better = "higher"

    @property
    def absolute(self) -> bool:
        return self.kind in ("min", "max")

    @property
    def is_floor(self) -> bool:
        return self.better == "higher" if self.kind == "uplift" else self.kind.startswith("min")

    @property
    def bound(self) -> float:
        if self.kind != "uplift":
            return self.value
        return 1 + self.value if self.is_floor else 1 - self.value

    def room(self, value: float) -> float:
        """How far a value is on the right side of the limit."""
        return value - self.bound if self.is_floor else self.bound - value

    def met_by(self, value: float) -> bool:
        # No change at all is no uplift, even where 0% is asked for.
        return self.room(value) >= 0 and not (self.kind == "uplift" and value == 1)

    def __str__(self) -> str:
        if self.kind == "uplift":
            return f"uplift {self.value * 100:g}%"
        return f"{self.kind} {self.value:g}"


def interval_outcome(limit: Limit, found: Estimate | None) -> Outcome:
    if found is None or found.low is None or found.high is None:
        return "undetermined"
    met = [limit.met_by(found.low), limit.met_by(found.high)]
    return "pass" if all(met) else "undetermined" if any(met) else "fail"


def outcome(limit: Limit, found: Estimate | None) -> Outcome:
    if found is not None and limit.kind == "uplift" and not limit.met_by(found.value):
        return "fail"
    return interval_outcome(limit, found)


def headroom(limit: Limit, found: Estimate) -> float | None:
    """The value's distance from the limit, in noise floors; negative on the wrong side."""
    return limit.room(found.value) / found.noise_floor if found.noise_floor else None
