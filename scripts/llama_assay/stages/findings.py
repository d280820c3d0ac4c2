"""What the stages add their rows and their evidence to."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from llama_assay.plan.views import ExperimentView, Plan
from llama_assay.records import Record
from llama_assay.stages.stored import UNMET, Stored
from llama_assay.stages.tables import ExpectationRow, FailureRow, Tables, WarningRow
from llama_assay.system.facts import HostRecord
from llama_assay.verdicts.evidence import EXPECTATIONS, Check, Evidence, Speed
from llama_assay.verdicts.gate import Outcome
from llama_assay.verdicts.judge import Judgement, exit_code


class Summary(Record):
    """What a run has published. The next run in the folder may take the files down at once."""

    exit_code: int
    text: str
    """For the terminal."""
    markdown: str
    shows: str
    """The state of the store that it was written from."""


@dataclass
class Findings:
    """All that a study found."""

    plan: Plan
    stored: Stored
    tables: Tables = field(default_factory=Tables)
    hosts: dict[str, HostRecord] = field(default_factory=dict)
    """Where each experiment was measured."""
    outcomes: list[Outcome] = field(default_factory=list)
    """Of the checks that are about no arm."""
    judgements: dict[str, Judgement] = field(default_factory=dict)
    """By the name of an arm."""
    remarks: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    """The lines of each experiment's summary on output, reach and where the time went."""
    details: set[str] = field(default_factory=set)
    """The warnings that a summary leaves to the report."""
    summary: Summary | None = None
    """None for a step of a search, and where Snakemake was only asked, as with -n."""

    @property
    def exit_code(self) -> int:
        outcomes = (*self.outcomes, *(each.outcome for each in self.judgements.values()))
        return exit_code(
            outcomes, broken=any(row.status != UNMET for row in self.tables[FailureRow])
        )

    def warn(self, experiment: str, *texts: str) -> None:
        for row in (WarningRow(experiment=experiment, warning=text) for text in texts):
            if row not in self.tables[WarningRow]:
                self.tables.add(row)


class ExperimentFindings:
    """One experiment on one CPU. Arms go by their numbers."""

    def __init__(self, view: ExperimentView, study: Findings) -> None:
        self.view = view
        self.study = study
        self.stored = study.stored
        self.tables = study.tables
        self.checks: list[list[Check]] = [[] for _ in view.arms]
        self.speeds: dict[int, Speed] = {}
        self.longest_seconds = 0.0
        """Of an arm's timed processes."""
        self.once_judged: list[Callable[[], None]] = []
        """What adds the rows that show the judge's answer."""

    def warn(self, *texts: str) -> None:
        self.study.warn(self.view.name, *texts)

    def warn_in_the_report(self, *texts: str) -> None:
        self.warn(*texts)
        self.study.details.update(texts)

    def remark(self, text: str) -> None:
        if text not in (remarks := self.study.remarks[self.view.name]):
            remarks.append(text)

    def expect(self, arm: int, expected: str, outcome: Outcome, found: str) -> None:
        """An expectation is a row, and a check."""
        view = self.view
        self.tables.add(
            ExpectationRow(
                experiment=view.name,
                arm=view.arms[arm].name,
                expected=expected,
                outcome=outcome,
                found=found,
                cpu=view.cpu,
            )
        )
        text = "" if outcome == "pass" else f"expected {expected}, found {found}"
        self.checks[arm].append(Check(EXPECTATIONS, outcome, text))

    def evidence(self, arm: int, *, with_baselines: bool = True) -> Evidence:
        view = self.view.arms[arm]
        baselines = view.baselines if with_baselines else ()
        return Evidence(
            experiment=self.view.name,
            speed=self.speeds.get(arm),
            checks=tuple(self.checks[arm]),
            required=frozenset(part.step for part in view.parts if part.step),
            baselines=tuple(self.evidence(other, with_baselines=False) for other in baselines),
        )
