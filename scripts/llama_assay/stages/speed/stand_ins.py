"""What has to be said of a ratio that was not measured on a real model."""

from llama_assay.plan.inputs import Fetched
from llama_assay.plan.metrics import THROUGHPUT
from llama_assay.stages.findings import ExperimentFindings
from llama_assay.stages.model import ABOUT, StandIn, TinyRecipe, is_stand_in
from llama_assay.stages.speed import ComparisonRow
from llama_assay.stages.speed.timings import Timings
from llama_assay.verdicts.evidence import WORK, Check


def add_stand_ins(found: ExperimentFindings, timings: Timings) -> None:
    planned = timings.planned
    for run, work in enumerate(planned.setup.runs):
        steps = timings.measurement.of_run(run)[0].steps
        for number, arm in enumerate(planned.arms):
            if model := arm.launch.on(work).model:
                _add_model(found, number, model, is_weighted=bool(steps and steps.of_nodes))
    controls = {metric.workload for metric in planned.metrics if metric.is_control}
    numbers = {arm.name: number for number, arm in enumerate(planned.arms)}
    for row in found.tables.of(ComparisonRow, planned.name):
        is_control = row.workload in controls and row.metric == THROUGHPUT
        if is_control and row.verdict in ("better", "worse"):
            text = f"the row {row.workload} should not move, and its ratio is {row.ratio:.3f}"
            found.add_check(numbers[row.arm], Check(WORK, "moved_control", text))


def _add_model(found: ExperimentFindings, arm: int, model: Fetched, *, is_weighted: bool) -> None:
    recipe, is_compared = found.stored.plan.by_ref[model.artifact].recipe, bool(arm)
    if isinstance(recipe, TinyRecipe) and is_compared:
        text = "a tiny model says little of a real one's speed. Give -m like: with such a GGUF"
        found.add_check(arm, Check(WORK, "tiny_model", text))
    if not (is_stand_in(model) and found.stored[model.artifact].ok):
        return
    about = found.stored.read(StandIn, found.stored.file(model.artifact, ABOUT))
    what = f"random weights, {len(about.counts)} of its {about.layers} layers"
    how = "Times are weighted to the whole model, and memory is not"
    if not is_weighted and len(about.counts) < about.layers:
        how = "Its times are not weighted to the whole model"
        text = (
            f"the layers of the stand-in for {about.name} could not be timed apart, so its output "
            "layer counts for far more than in the real model"
        )
        found.add_check(arm, *([Check(WORK, "unweighted", text)] if is_compared else []))
    name = about.name + (about.type and f" as {about.type}")
    found.remark("model", f"Stand-in for {name}: {what}. {how}.")
