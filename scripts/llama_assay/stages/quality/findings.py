"""The models' scores, and whether an arm with another model than its baseline's is good enough."""

import math
from collections.abc import Iterator
from dataclasses import replace

from llama_assay.llamacpp.perplexity import Score
from llama_assay.stages.findings import ExperimentFindings, Findings
from llama_assay.stages.quality import QualityPlan, QualityRecipe, QualityRow
from llama_assay.stages.quality.run import SCORE
from llama_assay.stages.stored import Stored
from llama_assay.store.keys import keyed
from llama_assay.verdicts.evidence import QUALITY, Check
from llama_assay.verdicts.outputs import DEFAULT_TOLERANCE
from llama_assay.verdicts.paired import mean_difference

NOT_RESOLVED, _NOT_MEASURED = "not resolved", "not measured"


def add_study(findings: Findings) -> None:
    arms = (arm for planned in findings.plan.experiments for arm in planned.arms)
    of_arms = {arm.launch.build.identity for arm in arms if arm.launch.build}
    for stage_plan in findings.plan.plans_of(QualityPlan):
        builds = _builds(stage_plan, findings.stored)
        for row in _rows(stage_plan, findings.stored):
            findings.tables.add(row)
            if row.against == stage_plan.reference_name and builds.get(row.model) not in of_arms:
                findings.checks += [("", check) for check in _flaws(row, stage_plan)]
            for text in (c.text for c in _flaws(row, stage_plan) if c.flaw == "broken_model"):
                findings.warn("", text)
                findings.details.add(text)


def _builds(stage_plan: QualityPlan, stored: Stored) -> dict[str, str]:
    """By name, the identity of each build that is held against the first."""
    recipes = {name: stored.plan.by_ref[ref].recipe for name, ref in stage_plan.models}
    return {
        name: recipe.build.identity
        for name, recipe in recipes.items()
        if stage_plan.of_builds and isinstance(recipe, QualityRecipe)
    }


def _flaws(row: QualityRow, stage_plan: QualityPlan) -> Iterator[Check]:
    where, loss = f"quality {stage_plan.name}: {row.model}", row.kl_divergence or 0
    measured = f"a KL divergence of {loss:.3g}"
    # An arm's model is held to the limit by its gate.
    limit = stage_plan.max_kl if stage_plan.of_flags or stage_plan.of_builds else None
    if limit and loss > limit:
        text = f"{where} is over max_kl, with {measured} where you accept {limit:g}"
        yield Check(QUALITY, "broken_model", text, text)
    elif row.verdict == "broken":
        yield Check(QUALITY, "broken_model", f"{where} is broken", f"{where} is broken")
    elif stage_plan.of_builds and limit is None and loss > DEFAULT_TOLERANCE:
        advice = "To accept that, give --tolerance, or set max_kl in the study"
        text = f"{where} has {measured}, over {DEFAULT_TOLERANCE}. {advice}"
        yield Check(QUALITY, "diverging_build", text, row.model)
    elif stage_plan.of_builds and row.verdict == "worse":
        text = f"{where} raises the perplexity by {row.difference:.3g}"
        yield Check(QUALITY, "worse_perplexity", text, row.model)


def add_experiment(found: ExperimentFindings) -> None:
    arms = found.planned.arms
    for number, arm in enumerate(arms):
        if arm.launch.build:
            found.checks[number] += _of_a_build(arm.launch.build.identity, found.stored)
        # The first arm is what the output of all others is held against.
        for other in (arms[n] for n in {0, *arm.baselines}):
            if keyed(other.launch.model) != keyed(arm.launch.model):
                results = list(_against(str(arm.model), str(other.model), found.stored))
                missing = f"no quality step scores its model {arm.model} and {other.model}"
                found.checks[number] += results or [Check(QUALITY, "unscored_model", missing)]


def _of_a_build(identity: str, stored: Stored) -> Iterator[Check]:
    for stage_plan in (each for each in stored.plan.plans_of(QualityPlan) if each.of_builds):
        builds = _builds(stage_plan, stored)
        for row in _rows(stage_plan, stored):
            if row.against != stage_plan.reference_name or builds.get(row.model) != identity:
                continue
            if row.verdict == _NOT_MEASURED:
                yield Check(QUALITY, "unscored_model", f"quality {stage_plan.name} has no score")
            else:
                yield from list(_flaws(row, stage_plan)) or [Check(QUALITY)]


def _against(model: str, baseline: str, stored: Stored) -> Iterator[Check]:
    """Without a limit, a model may lose no more than the baseline's, give or take a tolerance."""
    for stage_plan in (each for each in stored.plan.plans_of(QualityPlan) if not each.of_builds):
        scores = _scores(stage_plan, stored)
        losses = {name: score.kl_divergence or 0.0 for name, score in scores.items()}
        if model not in losses or (stage_plan.max_kl is None and baseline not in losses):
            continue
        limit = stage_plan.max_kl or losses[baseline] + DEFAULT_TOLERANCE
        text = f"its model's KL divergence is {losses[model]:.3g}, over {limit:.3g}"
        if losses[model] <= limit:
            yield Check(QUALITY)
        elif stage_plan.max_kl or not math.isfinite(losses[model]):
            yield Check(QUALITY, "over_max_kl", text)
        else:
            advice = f"max_kl in quality.{stage_plan.name} says what you accept"
            yield Check(QUALITY, "lossy_model", f"{text}; {advice}")


def _scores(stage_plan: QualityPlan, stored: Stored) -> dict[str, Score]:
    refs = {stage_plan.reference_name: stage_plan.reference, **dict(stage_plan.models)}
    return {
        name: Score.read(stored.file(ref, SCORE)) for name, ref in refs.items() if stored[ref].ok
    }


def _rows(planned: QualityPlan, stored: Stored) -> Iterator[QualityRow]:
    """Each model against the reference, and then the later models against the first."""
    scores, names = _scores(planned, stored), [planned.reference_name, *dict(planned.models)]
    pairs = [(name, names[0]) for name in names] + [(name, names[1]) for name in names[2:]]
    for name, against in pairs:
        row = QualityRow(
            quality=planned.name,
            model=name,
            against=against,
            context=planned.context,
            verdict="reference",
        )
        if not {name, against} <= scores.keys():
            yield replace(row, verdict=_NOT_MEASURED)
            continue
        score = scores[name]
        row = replace(
            row,
            chunks=len(score.chunk_losses),
            perplexity=score.perplexity,
            perplexity_error=score.perplexity_error,
        )
        if against == planned.reference_name:
            divergence = score.model_dump(
                include={"kl_divergence", "kl_divergence_error", "top_token_agreement"}
            )
            row = replace(row, **divergence)
        yield row if name == against else _with_difference(row, score, scores[against])


def _with_difference(row: QualityRow, ours: Score, theirs: Score) -> QualityRow:
    mean, reach = mean_difference(ours.chunk_losses, theirs.chunk_losses)
    if not math.isfinite(mean):
        return replace(row, verdict=NOT_RESOLVED if math.isfinite(ours.perplexity) else "broken")

    if ours.chunk_losses == theirs.chunk_losses:
        return replace(row, difference=0.0, verdict="same")

    def in_perplexity(loss: float) -> float:
        return theirs.perplexity * math.expm1(min(loss, 700))

    if reach is None:
        return replace(row, difference=in_perplexity(mean), verdict=NOT_RESOLVED)
    low, high = in_perplexity(mean - reach), in_perplexity(mean + reach)
    verdict = "worse" if low > 0 else "better" if high < 0 else NOT_RESOLVED
    return replace(row, difference=in_perplexity(mean), low=low, high=high, verdict=verdict)
