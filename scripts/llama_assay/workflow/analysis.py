"""From the store to findings: each stage's rows and evidence, and then the judge's answers."""

import functools
import itertools
from dataclasses import replace

from llama_assay import stages
from llama_assay.plan.planned import Plan
from llama_assay.report.reasons import explanation
from llama_assay.stages.findings import ExperimentFindings, Findings
from llama_assay.stages.local import LocalRecipe
from llama_assay.stages.speed import GateRow
from llama_assay.stages.stored import UNMET, Stored
from llama_assay.stages.tables import ASPECTS, ArtifactRow, DecisionRow, FailureRow, WarningRow
from llama_assay.store.keys import keyed
from llama_assay.store.manifest import content_hash
from llama_assay.store.results import Results
from llama_assay.text import hide_tokens_of
from llama_assay.verdicts.evidence import NOTE, Check
from llama_assay.verdicts.judge import judge


def analyse(plan: Plan, results: Results, *, under_way: bool = False) -> Findings:
    """It starts no program, and changes nothing."""
    hide_tokens_of([keyed(job.recipe) for job in plan.jobs])
    findings = Findings(plan, Stored(plan, results, under_way=under_way))
    experiments = [ExperimentFindings(planned, findings) for planned in plan.experiments]
    for found, add in itertools.product(
        experiments, stages.functions("findings", "add_experiment")
    ):
        add(found)
    _judge(findings, experiments)
    for add_rows in (add_rows for found in experiments for add_rows in found.once_judged):
        add_rows()
    _explain_gates(findings)
    for add in (*stages.functions("findings", "add_study"), _add_artifacts):
        add(findings)
    return findings


def _judge(findings: Findings, experiments: list[ExperimentFindings]) -> None:
    """Arms of one name are one candidate, with all that a sweep made from an arm of that name."""
    arms = [(found, n, arm) for found in experiments for n, arm in enumerate(found.planned.arms)]
    for name in dict.fromkeys(arm.name for *_, arm in arms):
        places = [(found, n, arm) for found, n, arm in arms if name in (arm.name, arm.family)]
        judgement = findings.judgements[name] = judge([found.evidence(n) for found, n, _ in places])
        if decision := judgement.decision:
            builds = {arm.launch.build for found, _, arm in places if not found.planned.emulated}
            reason = explanation(judgement)
            if len(builds) > 1:
                reason += "; this name stands for different builds"
            aspects = {aspect: judgement.of_aspect(aspect) for aspect in ASPECTS}
            findings.tables.add(
                DecisionRow(candidate=name, decision=decision, reason=reason, **aspects)
            )


def _explain_gates(findings: Findings) -> None:
    """A limit's row says why the decision is not what that limit alone would give."""
    for number, row in enumerate(rows := findings.tables[GateRow]):
        if row.outcome != (judgement := findings.judgements[row.arm]).outcome:
            rows[number] = replace(row, reason=f"{row.reason}; but {explanation(judgement)}")


def _add_artifacts(findings: Findings) -> None:
    stored, tables = findings.stored, findings.tables
    for job in findings.plan.jobs:
        ref, state = job.ref, stored[job.ref]
        if state.ok:
            manifest, path = stored.results.manifest(ref), str(stored.results.artifact(ref))
            local = job.recipe.files[0] if isinstance(job.recipe, LocalRecipe) else None
            sha256 = local.sha256 if local else content_hash(manifest)
            row = functools.partial(ArtifactRow, stage=ref.stage, key=ref.key, sha256=sha256)
            tables.add(*(row(name=name, path=path, log=str(state.log)) for name in job.names))
            said = {row.warning for row in tables[WarningRow]}
            findings.warn(
                "", *(t for w in manifest.warnings if (t := f"{job.title}: {w}") not in said)
            )
        elif state.culprit in (ref, None):
            reason = state.reason.removeprefix(f"{job.title}: ")
            failure = stored.results.failure(ref)
            if state.status != UNMET:
                text = f"{job.title} failed: {reason}"
                findings.checks.append(("", Check(NOTE, "failed_job", text, job.title)))
            tables.add(
                FailureRow(
                    stage=ref.stage,
                    name=job.names[0],
                    status=state.status,
                    reason=reason,
                    log=str(state.log),
                    arm=failure.arm if failure else "",
                    mishap=not failure or failure.by_machine,
                )
            )
