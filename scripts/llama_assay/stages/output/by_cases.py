"""An arm's row for its cases."""

from dataclasses import replace

from llama_assay.stages.cases import CasesPlan
from llama_assay.stages.cases.results import ArmCases
from llama_assay.stages.output import APPROXIMATE, CORRECTED, SAME, UNCHECKED, WRONG, OutputRow

CASES = "cases"
_OUTPUTS = {
    "wrong": WRONG,
    "unrepeated": UNCHECKED,
    "approximate": APPROXIMATE,
    "corrected": CORRECTED,
}


def rows(cases: ArmCases, stage_plan: CasesPlan | None, blank: OutputRow) -> list[OutputRow]:
    blank = replace(blank, phase=CASES)
    problems = [
        job.evidence.problem
        for job in cases.jobs
        if job.evidence.problem
        and (job.isa or job.evidence.by_its_own_doing or (stage_plan and stage_plan.alone))
    ]
    found = [
        replace(blank, reason=f"its cases did not run: {why}")
        for why in (*cases.missing, *problems)[:1]
    ]
    if worst := next((each for each in cases.found if each.finding in _OUTPUTS), None):
        reason = f"Case {worst}" + (f", {worst.earlier}" if worst.earlier else "")
        if worst.finding == "unrepeated":
            reason += f", in {worst.example.trial.failed_runs} of {worst.example.trial.runs} tries"
        elif worst.finding == "corrected":
            reason = f"it is right where the baseline is not. {reason}"
        row = replace(blank, output=_OUTPUTS[worst.finding], reason=reason, command=worst.command)
        precision = "approximate" if worst.finding in ("wrong", "approximate") else ""
        return [
            *found,
            replace(
                row, operation=f"{worst.example.op} ({worst.example.type})", precision=precision
            ),
        ]
    tallies = [tally for job in cases.jobs for tally in job.evidence.tallies]
    precision = (
        "identical" if all(tally.identical == tally.cases for tally in tallies) else "rounding"
    )
    return [*found, *([replace(blank, output=SAME, precision=precision)] if tallies else [])]
