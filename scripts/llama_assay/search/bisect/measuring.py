"""Building, timing and checking the commits that a bisection asks about."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from llama_assay.errors import StageError
from llama_assay.plan.metrics import PlannedMetric
from llama_assay.plan.planned import Plan
from llama_assay.search.bisect.history import Content, History
from llama_assay.search.bisect.strategy import Broken, Loss, Trial
from llama_assay.stages.build import BuildRecipe, build_recipe, programs
from llama_assay.stages.findings import Findings
from llama_assay.stages.measure.samples import SAMPLES, Measurement
from llama_assay.stages.output import APPROXIMATE, UNCHECKED, WRONG, OutputRow
from llama_assay.stages.output.outputs import EARLIER
from llama_assay.stages.speed import ComparisonRow, RequestRow
from llama_assay.stages.tables import FailureRow
from llama_assay.store.results import Results
from llama_assay.study.document import Document
from llama_assay.system.progress import tell
from llama_assay.text import cell_name
from llama_assay.verdicts.totals import FEWEST_ROUNDS
from llama_assay.workflow.invocation import Search
from llama_assay.workflow.run import plan, run

_FIRST_ROUNDS, _GROWTH, _EFFORTS, _MOST_ROUNDS = 8, 3, 4, 1000
_SET_SECONDS = 300.0
_TRIES_AFTER_A_CRASH, _RUNS_OF_A_TRY = 2, 4
# The stages whose failure counts against a commit: if it names one, and in any case.
_OF_ONE, _OF_CHECKING = (
    ("patch", "check", "build", "measure"),
    ("probe", "output", "text"),
)


@dataclass(frozen=True)
class RunOptions:
    """How each step is run."""

    verbose: bool = False
    slurm: bool = False
    snakemake_args: Sequence[str] = ()

    def plan(self, study: Document) -> Plan:
        return plan(study, self.snakemake_args, slurm=self.slurm)


class Commits:
    """What all workloads of a search share."""

    def __init__(self, history: History, how: RunOptions) -> None:
        self.history, self._how = history, how
        self._search = Search()
        self._builds: dict[int, BuildRecipe | Broken] = {}
        self.crashes: dict[int, str] = {}
        """How each commit has crashed in any timed run."""

    def run(self, experiments: dict[str, Content]) -> Findings:
        study, how = self.history.with_experiments(experiments), self._how
        return run(
            study, how.snakemake_args, slurm=how.slurm, verbose=how.verbose, search=self._search
        )

    def attempt(self, places: Sequence[int], experiment: Content, suspect: int) -> Findings:
        """Raises Broken for the commit that a failure names, or else for the suspect."""
        findings = self.run({self.history.name: experiment})
        for row in findings.tables[FailureRow]:
            who = row.arm if row.stage == "measure" else row.name
            named = [p for p in places if re.search(rf"\b{self.history.short(p)}", who)]
            if row.mishap or not (row.stage in _OF_CHECKING or (row.stage in _OF_ONE and named)):
                raise StageError(str(row))
            raise Broken(
                (*named, suspect)[0], f"{row.stage}: {row.reason}", crashed=row.stage == "measure"
            )
        for request in (row for row in findings.tables[RequestRow] if row.fault):
            place = next(p for p in places if self.history.short(p) == request.arm)
            raise Broken(place, f"a request {request.fault}", crashed=True)
        return findings

    def identical(self, older: int, newer: int) -> bool:
        if self._how.slurm and not {older, newer} <= self._builds.keys():
            # Other nodes would be idle, and the next steps are likely to ask for these.
            ahead = dict.fromkeys(older + (newer - older) * n // 2 for n in range(3))
            self.run({self.history.name: self.history.untimed(list(ahead))})
        same = programs.are_identical(self._build(older), self._build(newer), Results())
        if same:
            tell(f"{self.history.short(older)} and {self.history.short(newer)} build the same code")
        return same

    def _build(self, place: int) -> BuildRecipe:
        if place not in self._builds:
            history = self.history
            tell(f"building {history.short(place)}: {history.subjects[history.commits[place]]}")
            try:
                plan = self.attempt([place], history.untimed([place]), place).plan
                recipe = build_recipe(plan.untimed[0].arms[0].launch, plan)
                assert recipe
                self._builds[place] = recipe
            except Broken as broken:
                self._builds[place] = Broken(place, str(broken))
        if isinstance(built := self._builds[place], Broken):
            raise built
        return built

    def crash(self, place: int, experiment: Content, number: int) -> str:
        """How the commit crashes in this try; empty if it does not."""
        self._build(place)
        tell(f"running {self.history.short(place)}, to see whether it crashes")
        label = f"{self.history.experiment.label} crashing {number + 1}".strip()
        runs = self.history.on([place], experiment, rounds=_RUNS_OF_A_TRY, warmup=0, label=label)
        try:
            self.attempt([place], runs, place)
        except Broken as broken:
            if not broken.crashed:
                raise
            return str(broken).removeprefix("measure: ")
        return ""

    def output_check(self, older: int, newer: int, number: int = 0) -> Content:
        history = self.history
        own = history.experiment.output
        output = own and own.model_dump(mode="json", exclude_unset=True)
        label = {"label": f"{history.experiment.label} try {number + 1}".strip()} if number else {}
        return history.untimed([older, newer], output=output, **label)

    def wrong_output(self, older: int, newer: int, number: int) -> str:
        """How the newer commit's output is wrong in this try; empty if it is right."""
        whose = " against itself" if older == newer else ""
        tell(f"checking the output of {self.history.short(newer)}{whose}")
        rows = self._outputs(older, newer, number)
        if wrong := [row for row in rows if row.output == WRONG]:
            return min(wrong, key=lambda row: not row.operation).reason
        if unchecked := [row for row in rows if row.output == UNCHECKED]:
            raise Broken(newer, f"its output cannot be checked: {unchecked[0].reason}")
        return ""

    def other_precision(self, older: int, newer: int) -> str:
        """Where two commits differ by more than rounding. Either may be the less precise."""
        rows = self._outputs(older, newer, 0)
        return next((row.reason for row in rows if row.output == APPROXIMATE), "")

    def _outputs(self, older: int, newer: int, number: int) -> Sequence[OutputRow]:
        found = self.attempt([older, newer], self.output_check(older, newer, number), newer)
        return [row for row in found.tables[OutputRow] if row.phase != EARLIER]


@dataclass
class WorkloadTrials:
    """The timings of one workload and metric."""

    commits: Commits
    experiment: Content
    metric: PlannedMetric
    _process_seconds: float = 0
    _crashed: Counter[Trial] = field(default_factory=Counter)

    def identical(self, older: int, newer: int) -> bool:
        return self.commits.identical(older, newer)

    def reverts(self, later: int, earlier: int) -> bool:
        return self.commits.history.reverts(later, earlier)

    def _measured(self, trial: Trial) -> Findings:
        """A crash may be chance."""
        while True:
            try:
                return self.commits.attempt(trial.places, self.content(trial), trial.places[1])
            except Broken as broken:
                if broken.crashed:
                    self.commits.crashes[broken.place] = str(broken)
                if not broken.crashed or self._crashed[trial] == _TRIES_AFTER_A_CRASH:
                    raise
                self._crashed[trial] += 1

    def losses(self, trial: Trial) -> list[Loss] | None:
        history = self.commits.history
        longer = trial.effort < 2 or self._rounds(trial.effort) > self._rounds(trial.effort - 1)
        if trial.effort >= _EFFORTS or not longer:
            return None
        findings = self._measured(trial)
        if not self._process_seconds:
            file = findings.stored.file(findings.plan.timed[0].measurement, SAMPLES)
            self._process_seconds = Measurement.read(file).seconds_per_arm_and_round
        rows = {(row.arm, row.baseline): row for row in self.rows(findings, history.name)}
        pairs = itertools.pairwise(map(history.short, trial.places))
        found = [rows.get((newer, older)) for older, newer in pairs]
        said = "; ".join(_in_brief(row) for row in found if row)
        name = cell_name(self.metric.workload, self.metric.name)
        tell(f"{name}, {self._rounds(trial.effort)} rounds: {said}")
        return [self._loss(row) for row in found]

    def content(self, trial: Trial, **settings: object) -> Content:
        history = self.commits.history
        names = [history.short(place) for place in trial.places]
        label = f"{'confirming' if trial.fresh else 'searching'} {trial.effort + 1}"
        label += " again" * self._crashed[trial]
        return history.on(
            trial.places,
            self.experiment,
            rounds=self._rounds(trial.effort),
            label=f"{history.experiment.label} {label}".strip(),
            compare=[{"arm": b, "baseline": a} for a, b in itertools.pairwise(names)],
            **settings,
        )

    def rows(self, findings: Findings, experiment: str) -> list[ComparisonRow]:
        rows = findings.tables.of(ComparisonRow, experiment)
        return [
            r for r in rows if (r.workload, r.metric) == (self.metric.workload, self.metric.name)
        ]

    def ratios(self, loss: Loss) -> tuple[float | None, float | None, float | None]:
        """As the tables have them: the newer commit's value over the older one's."""
        if not loss.low:
            return None, None, None
        if self.metric.better == "higher":
            return 1 / loss.value, 1 / loss.high, 1 / loss.low
        return loss.value, loss.low, loss.high

    def _loss(self, row: ComparisonRow | None) -> Loss:
        if not (row and row.ratio and row.low and row.high):
            return Loss()
        if self.metric.better == "higher":
            return Loss(1 / row.ratio, 1 / row.high, 1 / row.low)
        return Loss(row.ratio, row.low, row.high)

    def _rounds(self, effort: int) -> int:
        """The pace is that of the first set, so that a resumed search asks for the same sets."""
        experiment = self.commits.history.experiment
        first = (
            _FIRST_ROUNDS if experiment.rounds == "auto" else max(experiment.rounds, FEWEST_ROUNDS)
        )
        affordable = (experiment.budget or _SET_SECONDS) / (3 * self._process_seconds or 1e-9)
        return max(first, int(min(first * _GROWTH**effort, affordable, _MOST_ROUNDS)))


def _in_brief(row: ComparisonRow) -> str:
    ratio = f"{row.ratio:.3f} ({row.low:.3f} to {row.high:.3f})" if row.low else "unknown"
    return f"the ratio of {row.arm} to {row.baseline} is {ratio}"
