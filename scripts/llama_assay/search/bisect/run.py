"""A whole bisection: of crashes, of the output, and of each workload and metric."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from llama_assay.drivers import driver_of
from llama_assay.errors import PASSED, UNDETERMINED, InputError
from llama_assay.plan.metrics import PlannedMetric
from llama_assay.search.bisect.faults import FailsAnyway, FaultSearch
from llama_assay.search.bisect.history import Content, History
from llama_assay.search.bisect.measuring import Commits, RunOptions, WorkloadTrials
from llama_assay.search.bisect.strategy import Bisection, Broken, Finding, Status
from llama_assay.text import suggestion

_TRIES_FOR_A_KNOWN_CRASH = 12


@dataclass
class Cell:
    """The search of one workload and metric."""

    trials: WorkloadTrials
    bisection: Bisection
    ends: Finding | None = None
    findings: list[Finding] = field(default_factory=list)
    problem: str = ""


@dataclass
class Faulty:
    """The search for a crash, or for a wrong output."""

    finding: Finding | None = None
    reason: str = ""
    """How it fails or has another precision, or why that is not known."""
    skipped: dict[int, str] = field(default_factory=dict)
    shown_in: int | None = None
    """The try that has proven it."""


@dataclass(frozen=True)
class Searched:
    commits: Commits
    cells: Sequence[Cell]
    output: Faulty | None
    crash: Faulty | None

    @property
    def exit_code(self) -> int:
        found: list[Finding | None] = [f for cell in self.cells for f in cell.findings]
        found += [cell.ends for cell in self.cells if not cell.findings]
        found += [each.finding for each in (self.output, self.crash) if each]
        statuses = {each and each.status for each in found}
        answered = "confirmed" in statuses or statuses <= {"no change", "drift"}
        return PASSED if answered else UNDETERMINED


def bisect(history: History, metrics: Sequence[str], how: RunOptions, tries: int) -> Searched:
    """The bad commit gets so many `tries` to show a fault."""
    commits, last, built = Commits(history, how), len(history.commits) - 1, set[int]()
    # Planned first, so that a mistake in the study is told before any build.
    whole = history.with_experiments({history.name: commits.output_check(0, last)})
    setup = how.plan(whole).untimed[0].setup
    cells = [
        Cell(trials, Bisection(trials, history.experiment.margin, built))
        for experiment, metric in _cells(history, metrics, how)
        if (trials := WorkloadTrials(commits, experiment, metric))
    ]
    for cell in cells:
        try:
            cell.ends, cell.findings = cell.bisection.search(last)
        except Broken as broken:
            cell.ends, cell.problem = None, f"{history.short(broken.place)} fails in {broken}"
    asked = history.experiment.output
    checked = asked.enabled if asked else bool(driver_of(setup).program)
    output = _search_output(commits, last, tries) if checked else None
    return Searched(commits, cells, output, _search_crash(commits, cells, last, tries))


def _cells(
    history: History, wanted: Sequence[str], how: RunOptions
) -> Iterator[tuple[Content, PlannedMetric]]:
    for experiment in history.workloads():
        study = history.with_experiments({history.name: history.on([0], experiment)})
        metrics = [m for m in how.plan(study).timed[0].metrics if m.better]
        names = {metric.name for metric in metrics}
        for name in (name for name in wanted if name not in names):
            raise InputError(f"--metric: no metric is named '{name}'; {suggestion(name, names)}")
        yield from ((experiment, m) for m in metrics if (m.name in wanted if wanted else m.primary))


def _search_output(commits: Commits, last: int, tries: int) -> Faulty:
    with contextlib.suppress(Broken):
        if commits.identical(0, last):
            return Faulty(Finding(0, last, "no change"))
    found = _search(commits, commits.wrong_output, tries, "the good commit differs from itself")
    if found.finding and found.finding.status == "no change":
        found.reason = commits.other_precision(0, last)
    return found


def _search_crash(commits: Commits, cells: Sequence[Cell], last: int, tries: int) -> Faulty | None:
    """Where the bad commit has crashed while it was timed, or where that is asked for."""
    if last not in commits.crashes and tries == 1:
        return None
    anyway = "the good commit crashes too"
    if 0 in commits.crashes:
        return Faulty(reason=anyway)
    workloads = list({str(c.trials.experiment): c.trials.experiment for c in cells}.values())

    def crash(_: int, place: int, number: int) -> str:
        return next(filter(None, (commits.crash(place, each, number) for each in workloads)), "")

    found = _search(
        commits, crash, max(tries, _TRIES_FOR_A_KNOWN_CRASH * (last in commits.crashes)), anyway
    )
    if last in commits.crashes and found.finding and found.finding.status == "no change":
        return Faulty(
            reason=f"the bad commit failed too seldom to search, in {commits.crashes[last]}"
        )
    return found


def _search(
    commits: Commits, how: Callable[[int, int, int], str], tries: int, anyway: str
) -> Faulty:
    """`how` tells how a commit fails against another in one try."""
    search, last, reasons = Faulty(), len(commits.history.commits) - 1, {}

    def fails(older: int, newer: int, number: int) -> bool:
        if reason := how(older, newer, number):
            reasons[newer] = reason
        return bool(reason)

    try:
        if not (fault := FaultSearch(fails, search.skipped).search(last, tries)):
            return Faulty(Finding(0, last, "no change"))
        is_proven = fault.shown_in is not None and not commits.identical(fault.older, fault.newer)
    except FailsAnyway:
        return replace(search, reason=f"{anyway}: {reasons[0]}")
    except Broken as broken:
        return replace(search, reason=f"at {commits.history.short(broken.place)}, {broken}")
    hidden = fault.newer - fault.older > 1
    status: Status = "unconfirmed" if not is_proven else "range" if hidden else "confirmed"
    seldom = f", in {fault.failed} of {fault.runs} tries" if fault.failed < fault.runs else ""
    finding = Finding(fault.older, fault.newer, status)
    return Faulty(finding, reasons[fault.newer] + seldom, search.skipped, fault.shown_in)
