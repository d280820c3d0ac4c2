"""The result tables. A class is a table, and a field a column; a released one is never removed."""

from collections import defaultdict
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar, cast, dataclass_transform

from llama_assay import stages
from llama_assay.verdicts.gate import Outcome
from llama_assay.verdicts.judge import Decision

if TYPE_CHECKING:
    import pandas as pd

_KINDS: dict[str, type["Row"]] = {}


@dataclass_transform(kw_only_default=True, frozen_default=True)
class Row:
    title: ClassVar[str] = ""
    """With one, the report shows the table as it is, under this heading."""

    def __init_subclass__(cls, table: str) -> None:
        _KINDS[table] = dataclass(frozen=True, kw_only=True)(cls)


R = TypeVar("R", bound=Row)


def kinds() -> dict[str, type[Row]]:
    stages.modules("__init__")
    return _KINDS


def columns(kind: type[Row]) -> list[str]:
    return [column.name for column in fields(cast(Any, kind))]


class Tables:
    """Typed rows for the report, and data frames for joining and writing."""

    def __init__(self) -> None:
        self._rows: defaultdict[type[Row], list[Any]] = defaultdict(list)

    def __getitem__(self, kind: type[R]) -> list[R]:
        return self._rows[kind]

    def add(self, *rows: Row) -> None:
        for row in rows:
            self._rows[type(row)].append(row)

    def of(self, kind: type[R], experiment: str) -> list[R]:
        return [row for row in self._rows[kind] if row.experiment == experiment]

    def frame(self, kind: type[Row]) -> "pd.DataFrame":
        """Its cells are Python's own values, so that "not known" (None) and NaN stay apart."""
        import pandas as pd

        return pd.DataFrame(map(vars, self[kind]), columns=columns(kind), dtype=object)

    def add_frame(self, kind: type[Row], frame: "pd.DataFrame") -> None:
        self._rows[kind] += [
            kind(**{str(k): v for k, v in row.items()})
            for row in frame[columns(kind)].to_dict("records")
        ]


class ExperimentRow(Row, table="experiments"):
    experiment: str
    set: str
    mode: str = ""
    status: str
    reason: str
    log: str
    label: str
    mode_reason: str = ""
    rounds: int | None = None
    holds: int | None = None
    seed: int | None = None
    turns: str = ""


class DecisionRow(Row, table="decisions"):
    candidate: str
    patch_check: str
    expectations: str
    dispatch: str
    output: str
    microbenchmark: str
    serving: str
    decision: Decision
    reason: str
    reach: str


ASPECTS = [name for name in columns(DecisionRow)[1:] if name not in ("decision", "reason")]
"""Those of the judge's aspects that have a column."""


class ExpectationRow(Row, table="expectations"):
    experiment: str
    arm: str
    expected: str
    outcome: Outcome
    found: str
    cpu: str


class WarningRow(Row, table="warnings"):
    experiment: str
    warning: str


class ArtifactRow(Row, table="artifacts"):
    stage: str
    name: str
    key: str
    sha256: str
    path: str
    log: str


class FailureRow(Row, table="failures"):
    stage: str
    name: str
    status: str
    reason: str
    log: str
    arm: str = ""
    mishap: bool = False

    def __str__(self) -> str:
        return f"{self.stage} {self.name}: {self.reason} (log: {self.log})"


class CulpritRow(Row, table="culprits"):
    experiment: str
    workload: str
    metric: str
    commit: str
    parent: str
    ratio: float | None
    low: float | None
    high: float | None
    status: str
    subject: str
    reason: str


class CommitRow(Row, table="commits"):
    experiment: str
    workload: str
    metric: str
    place: int
    commit: str
    subject: str
    ratio: float | None = None
    low: float | None = None
    high: float | None = None
    reason: str = ""


class TuningRow(Row, table="tuning"):
    role: str
    model: str
    flags: str
    against: str = ""
    ratio: float | None = None
    low: float | None = None
    high: float | None = None
    kl_divergence: float | None = None
    top_token_agreement: float | None = None
    peak_memory: float | None = None
    reason: str = ""
