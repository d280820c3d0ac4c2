"""Planning the scoring of models."""

from collections.abc import Sequence

from llama_assay.llamacpp import building
from llama_assay.plan.planned import PlannedExperiment, StagePlan
from llama_assay.stages.model.plan import DEFAULT_CORPORA, EVALUATION
from llama_assay.stages.planning import Planning
from llama_assay.stages.quality import QualityPlan, QualityRecipe, ReferenceRecipe


def plan_study(planning: Planning, experiments: Sequence[PlannedExperiment]) -> list[StagePlan]:
    catalog, builds, models = planning.catalog, planning.builds, planning.models
    stage_plans: list[StagePlan] = []
    for name, quality in catalog.study.quality.items():
        place = ("quality", name)
        for model in (quality.reference, *quality.models):
            if model in catalog.study.models and catalog.study.models[model].like is not None:
                raise catalog.error(place, f"'{model}' is a stand-in, whose weights are random")
        build = builds.use(quality.build, (*place, "build"), building.PERPLEXITY)
        corpus = models.corpus(quality.corpus, EVALUATION, (*place, "corpus"))
        recipe = ReferenceRecipe(
            model=models.use(quality.reference, (*place, "reference")),
            build=build,
            corpus=corpus,
            chunks=quality.chunks,
            context=quality.context,
        )
        title = builds.name(build) if quality.builds else quality.reference
        reference, scored = catalog.add(recipe, title), {}
        for model in dict.fromkeys(m for m in quality.models if m != quality.reference):
            scored[model] = models.use(model, (*place, "models")), build
            if models.calibrated_on.get(model) == corpus:
                problem = f"'{model}' was calibrated on this text, which flatters it; use another"
                raise catalog.error((*place, "corpus"), problem)
        for other in (each for each in quality.builds if each != title):
            scored[other] = recipe.model, builds.use(other, (*place, "builds"), building.PERPLEXITY)
        shared = {"reference": reference, "context": quality.context, "args": quality.args}
        scores = [
            (own, catalog.add(QualityRecipe(model=file, build=by, **shared), own))
            for own, (file, by) in scored.items()
        ]
        stage_plans.append(
            QualityPlan(
                name=name,
                corpus=quality.corpus or DEFAULT_CORPORA[EVALUATION],
                context=quality.context,
                reference_name=title,
                reference=reference,
                models=tuple(scores),
                max_kl=quality.max_kl,
                of_flags=bool(quality.args),
                of_builds=bool(quality.builds),
            )
        )
    return stage_plans
