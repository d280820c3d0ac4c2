"""What is known of an experiment whatever its stages: its warnings, and arms that have crashed."""

import math
from pathlib import Path

from llama_assay.drivers import crashes
from llama_assay.plan import unkeyed
from llama_assay.stages.findings import ExperimentFindings, Findings
from llama_assay.stages.stored import OK
from llama_assay.stages.tables import ExperimentRow
from llama_assay.store.results import EVIDENCE
from llama_assay.text import some_of
from llama_assay.verdicts.evidence import STABILITY, Check, Flaw


def add_experiment(found: ExperimentFindings) -> None:
    planned, stored = found.planned, found.stored
    refs = planned.refs
    if planned.why:
        found.remark("rows", f"Why these rows: {planned.why}.")
    found.warn(*planned.warnings, *(text for ref in refs for text in stored.warnings(ref)))
    for number, arm in enumerate(planned.arms):
        launch, longest = arm.launch, found.longest_seconds
        changed = any(planned.arms[other].launch != launch for other in arm.baselines)
        flaw: Flaw = "crashed" if changed else "baseline_crashed"
        for text in crashes.held_against(planned.setup, launch, longest, stored.results):
            # A failure of this very run is told as the job's.
            if all(stored[ref].ok for ref in refs):
                found.add_check(number, Check(STABILITY, flaw, f"it has failed before: {text}"))
            else:
                found.checks[number].append(Check(STABILITY, flaw, f"it has failed: {text}"))
    if edited := _edited_since(found):
        text = (
            f"{some_of(edited)} changed after it ran. Give a new --label, or list the files that "
            "the arms read in 'inputs'"
        )
        for number in range(len(planned.arms)):
            found.add_check(number, Check(STABILITY, "stale", text))


def _edited_since(found: ExperimentFindings) -> list[str]:
    """What was written while one of the store's jobs ran is that job's own."""
    planned, stored = found.planned, found.stored
    if not planned.last_edit:
        return []
    ran = {j.ref: stored.results.manifest(j.ref).span for j in stored.plan.jobs if stored[j.ref].ok}
    labelled = (ref for ref in planned.refs if hasattr(stored.plan.by_ref[ref].recipe, "label"))
    made = min((ran[ref][1] for ref in labelled if ref in ran), default=math.inf)
    spans = [*ran.values(), *(m.span for stage in EVIDENCE for m in stored.manifests(stage))]
    ours = [stored.results.root, Path(stored.plan.study.file)]
    return [
        str(file)
        for file, when in unkeyed.edits(planned.unkeyed, ours).items()
        if made < when <= planned.last_edit
        and not any(began <= when <= ended for began, ended in spans)
    ]


def add_study(findings: Findings) -> None:
    """An experiment that is not timed has one row for all its CPUs."""
    untimed, stored = findings.plan.untimed, findings.stored
    for name, planned in {planned.name: planned for planned in untimed}.items():
        states = [stored[r] for v in untimed if v.name == name for r in v.refs]
        first = min(states, key=lambda state: state.ok, default=None)
        findings.tables.add(
            ExperimentRow(
                experiment=name,
                set="",
                mode="emulated" if planned.emulated else "untimed",
                status=first.status if first else OK,
                reason=first.reason if first else "",
                log=str(first.log) if first else "",
                label=planned.label,
            )
        )
