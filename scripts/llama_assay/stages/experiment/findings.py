"""What is known of an experiment whatever its stages: its warnings, and arms that have crashed."""

from pathlib import Path

from llama_assay.drivers import crashes
from llama_assay.plan.outside import is_written
from llama_assay.stages.findings import ExperimentFindings, Findings
from llama_assay.stages.stored import OK
from llama_assay.stages.tables import ExperimentRow
from llama_assay.verdicts.evidence import STABILITY, Check, Flaw


def add_experiment(found: ExperimentFindings) -> None:
    planned, stored = found.planned, found.stored
    refs = planned.refs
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
        for path in (*launch.written, *launch.absent, *(file.path for file in launch.outside)):
            if is_written(Path(path), stored.results) and not planned.setup.inputs:
                found.warn(
                    f"an arm wrote {path}, so editing it will measure nothing again: if it is "
                    "an input, list it in 'inputs'"
                )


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
