"""Which of a plan's artifacts exist, and why the others do not."""

import contextlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar, cast

from llama_assay.errors import StageError
from llama_assay.plan.planned import Plan
from llama_assay.records import Record
from llama_assay.store.keys import Recipe, Ref, keyed
from llama_assay.store.manifest import Manifest, without_tokens
from llama_assay.store.results import Results

OK, FAILED, UNMET, NOT_RUN = "ok", "failed", "unmet", "not run"
_R = TypeVar("_R", bound=Record)


def as_stored(recipe: Recipe) -> dict[str, Any]:
    """As its manifest has it."""
    return cast(dict[str, Any], without_tokens(keyed(recipe)))


@dataclass(frozen=True)
class State:
    status: str
    reason: str
    log: Path
    culprit: Ref | None = None

    @property
    def ok(self) -> bool:
        return self.status == OK


class Stored:
    def __init__(self, plan: Plan, results: Results, *, under_way: bool = False) -> None:
        self._why_not_run = (
            "a run is under way, and this job is waiting or running"
            if under_way
            else "the run ended before this job did"
        )
        self.plan = plan
        self.results = results
        self._states: dict[Ref, State] = {}
        self._manifests: dict[str, list[Manifest]] = {}
        self._records: dict[Path, Record] = {}
        for job in plan.jobs:
            self._states[job.ref] = self._look(job.ref)

    def __getitem__(self, ref: Ref) -> State:
        return self._states[ref]

    def file(self, ref: Ref, name: str) -> Path:
        return self.results.artifact(ref) / name

    def warnings(self, ref: Ref) -> list[str]:
        """Those of an artifact and of all that it was made from."""
        job = self.plan.by_ref[ref]
        own = self.results.manifest(ref).warnings if self[ref].ok else ()
        inherited = [text for need in job.needs for text in self.warnings(need)]
        return list(dict.fromkeys([*inherited, *(f"{job.title}: {text}" for text in own)]))

    def read(self, kind: type[_R], path: Path) -> _R:
        """Several stages may ask for one file."""
        if path not in self._records:
            self._records[path] = kind.read(path)
        return cast(_R, self._records[path])

    def manifests(self, stage: str) -> list[Manifest]:
        """Of all the stage's artifacts, whichever study has made them."""
        if stage not in self._manifests:
            self._manifests[stage] = []
            for other in self.results.stored(stage):
                with contextlib.suppress(StageError):
                    self._manifests[stage].append(self.results.manifest(other))
        return self._manifests[stage]

    def as_stored(self, ref: Ref) -> dict[str, Any]:
        return as_stored(self.plan.by_ref[ref].recipe)

    def repeats(self, ref: Ref, *same: str) -> list[Manifest]:
        """The stage's artifacts outside this plan whose recipes have these fields as this one."""
        ours = self.as_stored(ref)
        return [
            manifest
            for manifest in self.manifests(ref.stage)
            if manifest.ref not in self.plan.by_ref
            and all(manifest.recipe.get(name) == ours.get(name) for name in same)
        ]

    def _look(self, ref: Ref) -> State:
        results, job = self.results, self.plan.by_ref[ref]
        if results.has(ref):
            try:
                results.manifest(ref) if job.recipe.bulky else results.verified(ref)
            except StageError as error:
                return State(FAILED, str(error), results.log(ref), ref)
            return State(OK, "", results.log(ref))
        if failure := results.failure(ref):
            status = UNMET if failure.unmet else FAILED
            return State(status, f"{job.title}: {failure.cause}", results.log(ref), ref)
        broken = (self[need] for need in job.needs if self[need].culprit)
        return next(broken, State(NOT_RUN, self._why_not_run, results.log(ref)))
