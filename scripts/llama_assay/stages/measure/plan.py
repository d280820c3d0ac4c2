"""Planning an experiment's measurement."""

from collections.abc import Sequence

from llama_assay.drivers import driver_of
from llama_assay.plan.arms import FullArm
from llama_assay.plan.metrics import THROUGHPUT
from llama_assay.plan.views import ExperimentView, TimedView
from llama_assay.stages.hook.plan import plan_hook
from llama_assay.stages.layout.plan import plan_layouts
from llama_assay.stages.measure import CellRecipe, MeasureRecipe, Stopping
from llama_assay.stages.measure.questions import Questions
from llama_assay.stages.planning import Planning
from llama_assay.stages.probe import LogExpectation
from llama_assay.store.keys import Conditions
from llama_assay.system import environment
from llama_assay.system.facts import Layout


def plan_timing(
    view: ExperimentView, arms: list[FullArm], run_names: Sequence[str], planning: Planning
) -> TimedView:
    catalog = planning.catalog
    experiment, questions = catalog.study.experiments[view.name], Questions(view, arms, catalog)
    asked = [c for c in questions.comparisons if c.metric.primary] + questions.checks
    stopping = Stopping(
        margin=experiment.margin,
        questions=(*(c.question for c in asked), *questions.sweep_pairs()),
        budget=experiment.budget,
        cells=tuple(c.question for c in questions.comparisons),
    )
    hooked = [arm.launch for arm in view.arms] if driver_of(view.setup).program else []
    recipe = MeasureRecipe(
        setup=view.setup,
        launches=tuple(arm.launch for arm in view.arms),
        rounds=stopping if experiment.rounds == "auto" else experiment.rounds,
        mode=None if experiment.mode == "auto" else experiment.mode,
        turns=None if experiment.turns == "auto" else experiment.turns,
        hooks=tuple(plan_hook(launch.build, planning.builds, catalog) for launch in hooked),
        layouts=plan_layouts(planning, hooked),
        rates=view.rates,
        pattern=(experiment.output and experiment.output.pattern) or "",
        warmup=experiment.warmup,
        seed=experiment.seed,
        label=view.label,
        arm_names=tuple(arm.name for arm in arms),
        run_names=tuple(run_names),
        expectations=tuple(part for arm in view.arms for part in arm.parts_of(LogExpectation)),
        absolute=any(
            c.question.baseline is None and c.metric.name == THROUGHPUT for c in questions.checks
        ),
    )
    recipe = catalog.under(_conditions(recipe, catalog.host.layout), recipe)
    if isinstance(twin := catalog.recipe(recipe.ref()), MeasureRecipe):
        # Two experiments share this set. One's unmet expectation must not fail the other.
        shared = twin.expectations if twin.expectations == recipe.expectations else ()
        update = {"absolute": twin.absolute or recipe.absolute, "expectations": shared}
        recipe = twin.model_copy(update={**update, "cells": ()})
    if catalog.host.in_cluster and recipe.setup.runs[1:] and not catalog.results.has(recipe.ref()):
        cells = [CellRecipe(whole=recipe, run=run) for run in range(len(recipe.setup.runs))]
        for cell in cells:
            catalog.replace(cell)
        refs = (catalog.add(cell, f"{view.name}/{run_names[cell.run]}") for cell in cells)
        recipe = recipe.model_copy(update={"cells": tuple(refs)})
    catalog.replace(recipe)
    timed_arms = tuple(
        arm.model_copy(update={"tie": questions.ties[n], "baselines": questions.baselines(n)})
        for n, arm in enumerate(view.arms)
    )
    return TimedView(
        **dict(view, arms=timed_arms),
        measurement=catalog.add(recipe, view.name),
        margin=experiment.margin,
        comparisons=tuple(questions.comparisons),
        checks=tuple(questions.checks),
    )


def _conditions(recipe: MeasureRecipe, layout: Layout) -> Conditions:
    passed = environment.libraries()
    if not driver_of(recipe.setup).program:
        # Which cards these leave to llama.cpp is in the key already.
        passed |= environment.visible_devices()
    return {"governors": " ".join(layout.governors), "cpu_limit": str(layout.cpu_limit), **passed}
