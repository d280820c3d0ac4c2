"""On which architectures an arm was checked. The output stage reads the checks themselves."""

from llama_assay.plan.planned import PlannedArm
from llama_assay.stages.architectures import SURVEY, ArchitecturesPlan, Survey
from llama_assay.stages.findings import ExperimentFindings
from llama_assay.stages.stored import Stored
from llama_assay.text import some_of

_MOST_NAMED = 6


def add_experiment(found: ExperimentFindings) -> None:
    for arm in found.planned.arms:
        if text := _in_brief(survey_of(arm, found.stored)):
            found.remark("output", f"Architectures of {arm.name}: {text}.")


def survey_of(arm: PlannedArm, stored: Stored) -> Survey:
    stage_plan = arm.plan_of(ArchitecturesPlan)
    if not (stage_plan and stored[stage_plan.artifact].ok):
        return Survey()
    return stored.read(Survey, stored.file(stage_plan.artifact, SURVEY))


def _in_brief(survey: Survey) -> str:
    if not survey.known:
        return survey.problem and f"no other was checked, since {survey.problem}"
    checked = f"checked on {some_of(survey.checked, _MOST_NAMED) or 'none'}"
    left = [name for name in survey.entering if name not in survey.checked]
    but = f". Not checked: {some_of(left)}" if left else ""
    if not survey.had_counters:
        return f"{checked}, of {survey.known} tiny models{but}"
    if not survey.entering:
        return f"none of {survey.known} tiny models runs its change to src/"
    return f"{len(survey.entering)} of {survey.known} tiny models run its change; {checked}{but}"
