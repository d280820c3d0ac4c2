"""What the stages add their rows and their evidence to."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

from llama_assay.plan.planned import Plan, PlannedExperiment
from llama_assay.records import Record
from llama_assay.stages.stored import Stored
from llama_assay.stages.tables import ExpectationRow, Tables, WarningRow
from llama_assay.system.facts import HostRecord
from llama_assay.verdicts.evidence import EXPECTATIONS, Check, Evidence, Flaw, Speed, Waiver
from llama_assay.verdicts.gate import Outcome
from llama_assay.verdicts.judge import Answer, Judgement, answer

Topic = Literal[
    "output", "cases", "example", "reach", "time", "shapes", "drafts", "nodes", "model", "rows"
]
_T = TypeVar("_T")
_OF_EXPECTATIONS: dict[Outcome, Flaw] = {
    "pass": "",
    "fail": "missed_expectation",
    "undetermined": "open_expectation",
}


class Summary(Record):
    """What a run has published. The next run in the folder may take the files down at once."""

    exit_code: int
    text: str
    """For the terminal."""
    markdown: str
    for_scripts: str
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
    checks: list[tuple[str, Check]] = field(default_factory=list)
    """Those that are about no arm, each with its experiment if it has one."""
    judgements: dict[str, Judgement] = field(default_factory=dict)
    """By the name of an arm."""
    remarks: defaultdict[str, dict[str, Topic]] = field(default_factory=lambda: defaultdict(dict))
    """The lines of each experiment's summary on output, reach and where the time went."""
    briefs: defaultdict[tuple[str, str], dict[str, str]] = field(
        default_factory=lambda: defaultdict(dict)
    )
    """By experiment and arm, the cells of the summary's table on correctness."""
    outputs: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    """By the name of an arm, what each experiment says of its output."""
    drifted: set[str] = field(default_factory=set)
    """The experiments whose baseline has drifted."""
    details: set[str] = field(default_factory=set)
    """The warnings that a summary leaves to the report."""
    summary: Summary | None = None
    """None for a step of a search, and where Snakemake was only asked, as with -n."""

    @property
    def answer(self) -> Answer:
        return answer(self.judgements, self.checks)

    def warn(self, experiment: str, *texts: str) -> None:
        for row in (WarningRow(experiment=experiment, warning=text) for text in texts):
            if row not in self.tables[WarningRow]:
                self.tables.add(row)


class ExperimentFindings:
    """One experiment on one CPU. Arms go by their numbers."""

    def __init__(self, planned: PlannedExperiment, study: Findings) -> None:
        self.planned = planned
        self.study = study
        self.stored = study.stored
        self.tables = study.tables
        self.checks: list[list[Check]] = [[] for _ in planned.arms]
        self.waivers: list[set[Waiver]] = [set() for _ in planned.arms]
        self.speeds: dict[int, Speed] = {}
        self.longest_seconds = 0.0
        """Of an arm's timed processes."""
        self.once_judged: list[Callable[[], None]] = []
        """What adds the rows that show the judge's answer."""
        self._made: dict[object, Any] = {}

    def once(self, make: Callable[[PlannedExperiment, Stored], _T]) -> _T:
        """What several stages need, made for the first that asks."""
        if make not in self._made:
            self._made[make] = make(self.planned, self.stored)
        made: _T = self._made[make]
        return made

    def add_check(self, arm: int, *checks: Check) -> None:
        """A flaw is among the warnings too. A summary takes it from the judge."""
        self.checks[arm] += checks
        name = self.planned.arms[arm].name
        for check in (check for check in checks if check.flaw and check.text):
            command = f". Its command: {check.command}" if check.command else ""
            self.warn_in_the_report(f"arm {name}: {check.text}{command}")

    def warn(self, *texts: str) -> None:
        self.study.warn(self.planned.name, *texts)

    def warn_in_the_report(self, *texts: str) -> None:
        self.warn(*texts)
        self.study.details.update(texts)

    def remark(self, topic: Topic, text: str) -> None:
        self.study.remarks[self.planned.name][text] = topic

    def brief(self, arm: int, column: str, text: str) -> None:
        self.study.briefs[self.planned.name, self.planned.arms[arm].name][column] = text

    def expect(self, arm: int, expected: str, outcome: Outcome, found: str) -> None:
        """An expectation is a row, and a check."""
        planned = self.planned
        self.tables.add(
            ExpectationRow(
                experiment=planned.name,
                arm=planned.arms[arm].name,
                expected=expected,
                outcome=outcome,
                found=found,
                cpu=planned.cpu,
            )
        )
        text = "" if outcome == "pass" else f"expected {expected}, found {found}"
        self.checks[arm].append(Check(EXPECTATIONS, _OF_EXPECTATIONS[outcome], text, expected))

    def evidence(self, arm: int, *, with_baselines: bool = True) -> Evidence:
        planned = self.planned.arms[arm]
        baselines = planned.baselines if with_baselines else ()
        return Evidence(
            experiment=self.planned.name,
            speed=self.speeds.get(arm),
            checks=tuple(self.checks[arm]),
            required=frozenset(each.aspect for each in planned.stage_plans if each.aspect),
            waivers=frozenset(self.waivers[arm]),
            baselines=tuple(self.evidence(other, with_baselines=False) for other in baselines),
        )
