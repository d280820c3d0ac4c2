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
    if not survey.entering:
        return f"none of {survey.known} tiny models runs its change to src/"
    text = f"checked on {len(survey.checked)} of {survey.known} tiny models"
    text += f" ({some_of(survey.checked, _MOST_NAMED)})" if survey.checked else ""
    if left := [name for name in survey.entering if name not in survey.checked]:
        return f"{text}. These may run its change too: {some_of(left)}"
    return text + (". No other runs its change" if len(survey.checked) < survey.known else "")
