"""Timing and scoring choices as studies, and counting the time that this takes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from llama_assay.errors import StageError
from llama_assay.plan.metrics import PEAK_MEMORY, PREFILL, THROUGHPUT
from llama_assay.search.tune.request import PLAIN_BUILD, TEXT, Content, Goal, Materials
from llama_assay.search.tune.space import Choice
from llama_assay.stages.findings import Findings
from llama_assay.stages.measure.samples import SAMPLES, Measurement
from llama_assay.stages.quality import QualityRow
from llama_assay.stages.tables import FailureRow
from llama_assay.store.keys import Ref
from llama_assay.study.document import Document
from llama_assay.workflow.invocation import Search
from llama_assay.workflow.run import run

_IN_THE_BUDGET = ("measure", "reference", "quality", "output")
# Planning a study, and starting its jobs.
_STEP_SECONDS, _JOB_SECONDS = 1.0, 1.0


class Failed(Exception):
    """A choice crashed, hung or was killed for want of memory."""

    def __init__(self, choice: Choice, reason: str) -> None:
        super().__init__(reason)
        self.choice = choice


@dataclass(frozen=True)
class Timed:
    seconds: Mapping[Choice, Sequence[float]]
    """For the tokens of the goal, in each round."""
    mebibytes: Mapping[Choice, float]
    settings: Mapping[str, str]
    """Those that the first arm reported."""
    process_seconds: float


@dataclass
class Trials:
    goal: Goal
    materials: Materials
    file: Path
    verbose: bool = False
    spent: float = 0
    """By the store's records and not the clock, so that a resumed search takes the same steps."""
    preparing: float = 0
    """The seconds of builds, downloads and quantizing."""
    _search: Search = field(default_factory=Search)
    _counted: set[Ref] = field(default_factory=set)

    def study(self, experiments: Content, scored: Iterable[Choice] = (), **more: object) -> Content:
        """With only the builds and models that it needs."""
        sections, best = self.materials.sections, self.materials.models[0]
        models, quality = dict(sections["models"]), {}
        for choice in dict.fromkeys(each for each in scored if each != Choice()):
            # The reference itself can be scored only under another name.
            models[name := choice.model or f"{best} again"] = models[choice.model or best]
            quality[str(choice)] = {
                "reference": best,
                "models": [name],
                "build": PLAIN_BUILD,
                "chunks": self.materials.chunks,
                "args": choice.tool_flags(),
            } | ({"corpus": TEXT} if "corpora" in sections else {})
        # Each build keeps its key from step to step.
        builds = {
            name: build | ({} if "path" in build else {"targets": self._targets(name)})
            for name, build in sections["builds"].items()
        }
        parts = {"builds": builds, "models": models, "quality": quality, "experiments": experiments}
        return {key: part for key, part in (sections | parts | more).items() if part}

    def _targets(self, build: str) -> list[str]:
        quantizes = build == PLAIN_BUILD and any(
            "from" in m for m in self.materials.sections["models"].values()
        )
        return ["llama-bench", "llama-perplexity", *(["llama-quantize"] if quantizes else [])]

    def experiment(self, phase: str, choices: Iterable[Choice], **settings: object) -> Content:
        goal = self.goal
        size = {"prompt" if phase == PREFILL else "generate": goal.timed_tokens(phase)}
        depth = ["-d", str(goal.depth_of(phase))] if goal.depth_of(phase) else []
        arms = {
            str(choice): {
                "build": choice.build or PLAIN_BUILD,
                "model": choice.model or self.materials.models[0],
                "args": self._as_timed(choice, phase).bench_flags(),
            }
            for choice in choices
        }
        common = {"args": list(self.materials.args), "dispatch": False, "output": False}
        return common | {"workloads": {phase: size | {"args": depth}}, "arms": arms} | settings

    def _as_timed(self, choice: Choice, phase: str) -> Choice:
        """The micro-batch makes no difference to decode's speed, but it does to its memory."""
        own = choice.for_phase(phase)
        return replace(own, ubatch=choice.ubatch) if self.goal.max_mib else own

    def run(self, study: Content) -> Findings:
        document = Document(self.file).with_content(study)
        findings = run(document, verbose=self.verbose, search=self._search)
        self.spent += _STEP_SECONDS
        for job in findings.plan.jobs:
            if findings.stored[job.ref].ok and job.ref not in self._counted:
                self._counted.add(job.ref)
                seconds = findings.stored.results.manifest(job.ref).seconds
                if job.ref.stage in _IN_THE_BUDGET:
                    self.spent += seconds + _JOB_SECONDS
                else:
                    self.preparing += seconds
        return findings

    def make_models(self) -> dict[str, str]:
        """Returns why a quantization could not be made. Later studies go without it."""
        models = self.materials.sections["models"]
        if not any("from" in model for model in models.values()):
            return {}
        failures = self.run(self.study({})).tables[FailureRow]
        unmade = {
            row.name: row.reason for row in failures if row.stage == "quantize" and not row.mishap
        }
        for name in unmade:
            del models[name]
        return unmade

    def time(self, phase: str, choices: Sequence[Choice], rounds: int, label: str) -> Timed:
        experiment = self.experiment(phase, choices, rounds=rounds, warmup=0, label=label)
        findings = self.run(self.study({f"searching {phase}": experiment}))
        require_sound(findings, choices)
        file = findings.stored.file(findings.plan.timed[0].measurement, SAMPLES)
        measurement = Measurement.read(file)

        def values(value_name: str, arm: int) -> Sequence[float]:
            return measurement.values(0, value_name, arm) or [0]

        tokens = self.goal.tokens(phase)
        return Timed(
            {c: [tokens / speed for speed in values(THROUGHPUT, n)] for n, c in enumerate(choices)},
            {c: max(values(PEAK_MEMORY, n)) for n, c in enumerate(choices)},
            measurement.all_results()[0].readings[0].settings,
            measurement.seconds_per_arm_and_round,
        )

    def score(self, choice: Choice) -> QualityRow:
        findings = self.run(self.study({}, [choice]))
        for row in findings.tables[FailureRow]:
            if row.stage == "quality" and not row.mishap:
                raise Failed(choice, row.reason)
        require_sound(findings, ())
        return findings.tables[QualityRow][-1]


def require_sound(findings: Findings, choices: Sequence[Choice]) -> None:
    for row in findings.tables[FailureRow]:
        choice = next((each for each in choices if str(each) == row.arm), None)
        if choice and not row.mishap:
            raise Failed(choice, row.reason.replace(f"arm {choice}", "it", 1))
        raise StageError(str(row))
