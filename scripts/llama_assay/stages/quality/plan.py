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
        reference = catalog.add(recipe, quality.reference)
        scores = []
        for model in dict.fromkeys(m for m in quality.models if m != quality.reference):
            file = models.use(model, (*place, "models"))
            if models.calibrated_on.get(model) == corpus:
                problem = f"'{model}' was calibrated on this text, which flatters it; use another"
                raise catalog.error((*place, "corpus"), problem)
            scoring = QualityRecipe(
                model=file,
                build=build,
                reference=reference,
                context=quality.context,
                args=quality.args,
            )
            scores.append((model, catalog.add(scoring, model)))
        stage_plans.append(
            QualityPlan(
                name=name,
                corpus=quality.corpus or DEFAULT_CORPORA[EVALUATION],
                context=quality.context,
                reference_name=quality.reference,
                reference=reference,
                models=tuple(scores),
                max_kl=quality.max_kl,
                of_flags=bool(quality.args),
            )
        )
    return stage_plans
