"""Whether each arm computes what its baseline does."""

from collections.abc import Sequence

from llama_assay.stages.findings import ExperimentFindings
from llama_assay.stages.output import (
    APPROXIMATE,
    CORRECTED,
    SAME,
    UNCHECKED,
    WRONG,
    ByLogits,
    OutputPlan,
    OutputRow,
    by_cases,
    by_text,
)
from llama_assay.stages.output.outputs import EARLIER, Outputs
from llama_assay.stages.output.replies import agreement
from llama_assay.text import some_of
from llama_assay.verdicts.evidence import NOTE, OUTPUT, Check, Flaw
from llama_assay.verdicts.precision import loosest

_HOW = {"identical": "bit for bit", "rounding": "but for rounding"}


def add_experiment(found: ExperimentFindings) -> None:
    outputs, arms = found.once(Outputs), found.planned.arms
    for number, arm in enumerate(arms):
        found.tables.add(*(rows := outputs.rows[number]))
        found.study.outputs[arm.name].add(outputs.of_arm(number))
        stage_plan = arm.plan_of(ByLogits)
        if stage_plan and stage_plan.granted:
            found.waivers[number].add("tolerance")
        if rows:
            output = outputs.of_arm(number)
            other_build = (
                stage_plan.other_build if stage_plan else arm.launch.build != arms[0].launch.build
            )
            found.add_check(number, _check(rows, output, other_build=other_build))
            brief = _how_alike(outputs, number, stage_plan) if output == SAME else output
            found.remark("output", f"Output of {arm.name}: {brief}.")
            for column, text in _cells(outputs, number, stage_plan).items():
                found.brief(number, column, text)
        if why := outputs.fallbacks.get(number):
            found.add_check(
                number, Check(OUTPUT, "logits_alone", f"only its logits were checked: {why}")
            )
        if arm.baselines and not any(each.plan_of(OutputPlan) for each in arms):
            text = "the study checks no output"
            found.checks[number].append(Check(NOTE, "output_not_asked", text))


def _cells(outputs: Outputs, arm: int, stage_plan: ByLogits | None) -> dict[str, str]:
    """The worst of each figure, over all sizes that were checked."""
    rows, output = outputs.rows[arm], outputs.of_arm(arm)
    if output != SAME:
        how = ""
    elif _is_by_logits(outputs, arm, stage_plan):
        how = "by its logits"
    else:
        how = _HOW.get(loosest(row.precision for row in rows if row.precision), "")
        how += " where it has a counterpart" if outputs.unpaired.get(arm) else ""
    divergences = [row.kl_divergence for row in rows if row.kl_divergence is not None]
    agreements = [row.top_token_agreement for row in rows if row.top_token_agreement is not None]
    return {
        "Output": f"{output}, {how}" if how else output,
        "KL divergence": f"{max(0, *divergences):.2g}" if divergences else "",
        "Same top token": f"{min(agreements):.1%}" if agreements else "",
    }


def _check(rows: Sequence[OutputRow], output: str, *, other_build: bool) -> Check:
    # One that names an operation says more than one about logits.
    row = min((row for row in rows if row.output == output), key=lambda row: not row.operation)
    if output == WRONG and row.phase == EARLIER:
        text = f"its output was wrong in {EARLIER}: {row.reason}"
        return Check(OUTPUT, "wrong_output", text, f", as {EARLIER} found", command=row.command)
    if output == WRONG:
        text = f"its output is wrong. {row.reason}"
        return Check(OUTPUT, "wrong_output", text, command=row.command)
    if output == CORRECTED:
        return Check(OUTPUT, "corrected", row.reason, word=CORRECTED)
    if output == UNCHECKED:
        return Check(OUTPUT, "unchecked_output", f"its output is unchecked: {row.reason}")
    if output == APPROXIMATE:
        flaw: Flaw = "approximate_build" if other_build else "approximate_settings"
        loss = (
            "it loses more precision than rounding does" if row.operation else "it is approximate"
        )
        return Check(OUTPUT, flaw, f"{loss}. {row.reason}", word=APPROXIMATE, command=row.command)
    return Check(OUTPUT)


def _is_by_logits(outputs: Outputs, arm: int, stage_plan: ByLogits | None) -> bool:
    rows = [row for row in outputs.rows[arm] if row.phase != by_cases.CASES] or outputs.rows[arm]
    return bool(stage_plan) and (arm in outputs.fallbacks or not any(r.precision for r in rows))


def _how_alike(outputs: Outputs, arm: int, stage_plan: ByLogits | None) -> str:
    # The summary has a line of its own for cases, beside this one on the model.
    rows = [row for row in outputs.rows[arm] if row.phase != by_cases.CASES] or outputs.rows[arm]
    said = f"the same as that of {rows[0].baseline}"
    precision = loosest(row.precision for row in rows if row.precision)
    if _is_by_logits(outputs, arm, stage_plan):
        said += ", by its logits"
    elif precision:
        how = _HOW.get(precision, _HOW["rounding"])
        if unpaired := outputs.unpaired.get(arm):
            said += (
                f", {how}. Its {some_of(sorted(unpaired))} had no counterpart in "
                f"{unpaired.total():,} places, where only the results that follow were compared"
            )
        else:
            said += f" in every {'case' if rows[0].phase == by_cases.CASES else 'operation'}, {how}"
    if any(row.phase == by_text.TEXT for row in rows):
        said += ". With the same logits, it generates the same text"
    if outputs.measurement and stage_plan and stage_plan.baseline is not None:
        replies = agreement(outputs.measurement, arm, stage_plan.baseline)
        said += f". Under load, {replies}" if replies.requests else ""
    return said
