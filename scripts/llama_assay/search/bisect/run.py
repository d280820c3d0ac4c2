"""A whole bisection: of the output, and of each workload and metric."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from llama_assay.drivers import driver_of
from llama_assay.errors import PASSED, UNDETERMINED, InputError
from llama_assay.plan.metrics import PlannedMetric
from llama_assay.search.bisect.history import Content, History
from llama_assay.search.bisect.measuring import Commits, RunOptions, WorkloadTrials
from llama_assay.search.bisect.strategy import Bisection, Broken, Finding, Status, first_wrong
from llama_assay.text import suggestion


@dataclass
class Cell:
    """The search of one workload and metric."""

    trials: WorkloadTrials
    bisection: Bisection
    ends: Finding | None = None
    findings: list[Finding] = field(default_factory=list)
    problem: str = ""


@dataclass
class OutputSearch:
    finding: Finding | None = None
    reason: str = ""
    """How the output is wrong or has another precision, or why that is not known."""
    skipped: dict[int, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Searched:
    commits: Commits
    cells: Sequence[Cell]
    output: OutputSearch | None

    @property
    def exit_code(self) -> int:
        found: list[Finding | None] = [f for cell in self.cells for f in cell.findings]
        found += [cell.ends for cell in self.cells if not cell.findings]
        found += [self.output.finding] if self.output else []
        statuses = {each and each.status for each in found}
        answered = "confirmed" in statuses or statuses <= {"no change", "drift"}
        return PASSED if answered else UNDETERMINED


def bisect(history: History, metrics: Sequence[str], how: RunOptions) -> Searched:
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
    return Searched(commits, cells, _search_output(commits, last) if checked else None)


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


def _search_output(commits: Commits, last: int) -> OutputSearch:
    search = OutputSearch()
    try:
        if commits.identical(0, last):
            return OutputSearch(Finding(0, last, "no change"))
        if not commits.wrong_output(0, last):
            return OutputSearch(Finding(0, last, "no change"), commits.other_precision(0, last))
        older, newer = first_wrong(last, lambda n: bool(commits.wrong_output(0, n)), search.skipped)
        reason = commits.wrong_output(older, newer, fresh=True)
    except Broken as broken:
        search.reason = f"at {commits.history.short(broken.place)}, {broken}"
        return search
    hidden = newer - older > 1
    status: Status = "unconfirmed" if not reason else "range" if hidden else "confirmed"
    search.finding = Finding(older, newer, status)
    search.reason = reason or "it is wrong against the good commit, and not against its parent"
    return search
