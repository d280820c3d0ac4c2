"""What test-backend-ops has said of an arm, as an expectation."""

from collections.abc import Sequence

from llama_assay.stages.backend_ops import FUSED, RUNS, BackendOpsPlan, OfOperation, Runs
from llama_assay.stages.findings import ExperimentFindings
from llama_assay.text import some_of
from llama_assay.verdicts.gate import Outcome
from llama_assay.verdicts.judge import worst

COLUMN = "test-backend-ops"


def add_experiment(found: ExperimentFindings) -> None:
    for number, arm in enumerate(found.planned.arms):
        if not (stage_plan := arm.plan_of(BackendOpsPlan)):
            continue
        if not all(found.stored[job].ok for job in stage_plan.jobs):
            found.brief(number, COLUMN, "not run")
            continue
        runs = (Runs.read(found.stored.file(job, RUNS)) for job in stage_plan.jobs)
        if operations := [each for run in runs for each in run.operations]:
            outcome, text = judged(operations)
            found.expect(number, f"{COLUMN} to pass", outcome, text)
        found.brief(number, COLUMN, text if operations else "not run: ggml is the same")


def judged(operations: Sequence[OfOperation]) -> tuple[Outcome, str]:
    if faults := [_of_a_fault(each) for each in operations if each.tries[0].fault]:
        return worst(outcome for outcome, _ in faults), some_of(text for _, text in faults)
    if not (passed := sum(each.tries[0].passed for each in operations)):
        return "undetermined", f"it has no case of {some_of(each.op for each in operations)}"
    names = some_of(dict.fromkeys(each.op for each in operations if each.tries[0].total), 4)
    lacking = [each.op for each in operations if not (each.tries[0].total or FUSED in each.op)]
    rest = f", and it has no case of {some_of(lacking)}" if lacking else ""
    return "pass", f"all {passed:,} pass ({names or 'all operations'}){rest}"


def _of_a_fault(found: OfOperation) -> tuple[Outcome, str]:
    text = f"{found.op or 'all operations'}: {found.tries[0].fault}"
    if found.baseline and found.baseline.fault:
        return "undetermined", f"{text}, and the baseline fails too"
    if not found.tries[1].fault:
        return "undetermined", f"{text}, and a second try passed"
    return "fail", text
