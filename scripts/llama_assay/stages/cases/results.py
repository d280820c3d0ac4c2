"""All the cases that an arm has ever had against its baseline, judged by today's rules."""

import contextlib
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from llama_assay.errors import StageError
from llama_assay.plan.planned import PlannedExperiment
from llama_assay.stages.cases import CasesPlan
from llama_assay.stages.cases.evidence import CASES, CasesEvidence, Example
from llama_assay.stages.cases.plan import side_of
from llama_assay.stages.harness import PROGRAM
from llama_assay.stages.stored import Stored
from llama_assay.store.keys import Ref, keyed
from llama_assay.store.manifest import Manifest, without_tokens
from llama_assay.verdicts.cases import Finding, finding, gravity


@dataclass(frozen=True)
class Found:
    example: Example
    isa: str
    command: str
    earlier: str = ""
    """Where and when, if it is not of this plan."""

    @property
    def finding(self) -> Finding:
        return finding(self.example.trial)

    def __str__(self) -> str:
        return f"{self.example.case}{f' on {self.isa}' if self.isa else ''}: {self.example.seen}"


@dataclass(frozen=True)
class JobResult:
    isa: str
    evidence: CasesEvidence
    found: tuple[Found, ...]
    device: str = ""
    """The GPU's back end, if it ran on one."""

    @property
    def where(self) -> str:
        return self.isa or self.device


@dataclass(frozen=True)
class ArmCases:
    jobs: tuple[JobResult, ...] = ()
    missing: tuple[str, ...] = ()
    """Why each of the other jobs has no artifact."""
    earlier: tuple[Found, ...] = ()

    @property
    def found(self) -> list[Found]:
        """The gravest first, and of those this plan's, with the plainest line."""
        every = (*(each for job in self.jobs for each in job.found), *self.earlier)

        def rank(each: Found) -> tuple[int, ...]:
            example = each.example
            return (
                -gravity(each.finding),
                bool(each.earlier),
                example.is_upstreams,
                len(example.case),
            )

        return sorted(every, key=rank)

    @property
    def corrected(self) -> frozenset[tuple[str, str]]:
        """The operations, with their types, that it gets right and the baseline does not."""
        if any(each.finding == "wrong" for each in self.found):
            return frozenset()
        fixes = (each for each in self.found if each.finding == "corrected" and not each.isa)
        return frozenset((each.example.op, each.example.type) for each in fixes)


def of_arms(planned: PlannedExperiment, stored: Stored) -> list[ArmCases]:
    found = []
    for arm in planned.arms:
        refs = own.jobs if (own := arm.plan_of(CasesPlan)) else ()
        sides = without_tokens(keyed([side_of(planned.arms[0].launch), side_of(arm.launch)]))
        if refs:
            sides = stored.as_stored(refs[0])["sides"]
        found.append(
            ArmCases(
                jobs=tuple(_job(stored.results.manifest(r), stored) for r in refs if stored[r].ok),
                missing=tuple(stored[ref].reason for ref in refs if not stored[ref].ok),
                earlier=tuple(_earlier(sides, refs, stored)),
            )
        )
    return found


def _job(manifest: Manifest, stored: Stored) -> JobResult:
    recipe: Any = manifest.recipe
    evidence = stored.read(CasesEvidence, stored.file(manifest.ref, CASES))
    program = (*evidence.program, str(stored.file(Ref(**recipe["harnesses"][1]), PROGRAM)))
    gpus = recipe["sides"][1]["devices"] if recipe.get("device") else ()
    device = gpus[0]["backend"] if gpus else ""
    found = (
        Found(
            each, recipe["isa"], shlex.join((*program, str(stored.file(manifest.ref, each.file))))
        )
        for each in evidence.examples
    )
    return JobResult(recipe["isa"], evidence, tuple(found), device)


def _earlier(sides: object, own: tuple[Ref, ...], stored: Stored) -> Iterator[Found]:
    """A fresh seed may miss what another has found."""
    for manifest in stored.manifests("cases"):
        if manifest.recipe["sides"] == sides and manifest.ref not in own:
            # `llama-assay check` tells of those that are damaged.
            with contextlib.suppress(StageError):
                folder = stored.file(manifest.ref, "")
                when = f"on {manifest.made_at[:10]} (if it was not to blame, delete {folder})"
                stored.results.verified(manifest.ref)
                found = _job(manifest, stored).found
                yield from (
                    replace(each, earlier=when) for each in found if each.finding != "corrected"
                )
