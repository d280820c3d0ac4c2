"""Planning an experiment's measurement."""

from collections.abc import Sequence

from llama_assay.drivers import driver_of
from llama_assay.plan.arms import FullArm
from llama_assay.plan.metrics import THROUGHPUT
from llama_assay.plan.planned import PlannedExperiment, TimedExperiment
from llama_assay.stages.cases import CasesPlan
from llama_assay.stages.hook.plan import plan_hook
from llama_assay.stages.layout.plan import plan_layouts
from llama_assay.stages.measure import MeasureRecipe, OneNodeRecipe, Stopping
from llama_assay.stages.measure.quantities import Quantities
from llama_assay.stages.planning import Planning
from llama_assay.stages.probe import LogExpectation
from llama_assay.store.keys import Conditions
from llama_assay.system import environment
from llama_assay.system.facts import Layout


def plan_timing(
    planned: PlannedExperiment, arms: list[FullArm], run_names: Sequence[str], planning: Planning
) -> TimedExperiment:
    catalog = planning.catalog
    experiment, quantities = (
        catalog.study.experiments[planned.name],
        Quantities(planned, arms, catalog),
    )
    asked = [c for c in quantities.comparisons if c.metric.primary] + quantities.checks
    stopping = Stopping(
        margin=experiment.margin,
        quantities=(*(c.quantity for c in asked), *quantities.sweep_pairs()),
        budget=experiment.budget,
        cells=tuple(c.quantity for c in quantities.comparisons),
    )
    hooked = [arm.launch for arm in planned.arms] if driver_of(planned.setup).program else []
    recipe = MeasureRecipe(
        setup=planned.setup,
        launches=tuple(arm.launch for arm in planned.arms),
        rounds=stopping if experiment.rounds == "auto" else experiment.rounds,
        mode=None if experiment.mode == "auto" else experiment.mode,
        turns=None if experiment.turns == "auto" else experiment.turns,
        hooks=tuple(plan_hook(launch.build, planning.builds, catalog) for launch in hooked),
        layouts=plan_layouts(planning, [launch.build for launch in hooked]),
        cases=tuple(
            own.jobs if (own := arm.plan_of(CasesPlan)) else () for arm in planned.arms[1:]
        ),
        rates=planned.rates,
        pattern=(experiment.output and experiment.output.pattern) or "",
        warmup=experiment.warmup,
        seed=experiment.seed,
        label=planned.label,
        arm_names=tuple(arm.name for arm in arms),
        run_names=tuple(run_names),
        expectations=tuple(
            stage_plan for arm in planned.arms for stage_plan in arm.plans_of(LogExpectation)
        ),
        absolute=any(
            c.quantity.baseline is None and c.metric.name == THROUGHPUT for c in quantities.checks
        ),
    )
    recipe = catalog.under(_conditions(recipe, catalog.host.layout), recipe)
    if isinstance(twin := catalog.recipe(recipe.ref()), MeasureRecipe):
        # Two experiments share this set. One's unmet expectation must not fail the other.
        shared = twin.expectations if twin.expectations == recipe.expectations else ()
        update = {"absolute": twin.absolute or recipe.absolute, "expectations": shared}
        update["cases"] = twin.cases if twin.cases == recipe.cases else ()
        recipe = twin.model_copy(update={**update, "cells": ()})
    if catalog.host.in_cluster and recipe.setup.runs[1:] and not catalog.results.has(recipe.ref()):
        cells = [OneNodeRecipe(whole=recipe, run=run) for run in range(len(recipe.setup.runs))]
        for cell in cells:
            catalog.replace(cell)
        refs = (catalog.add(cell, f"{planned.name}/{run_names[cell.run]}") for cell in cells)
        recipe = recipe.model_copy(update={"cells": tuple(refs)})
    catalog.replace(recipe)
    timed_arms = tuple(
        arm.model_copy(update={"tie": quantities.ties[n], "baselines": quantities.baselines(n)})
        for n, arm in enumerate(planned.arms)
    )
    return TimedExperiment(
        **dict(planned, arms=timed_arms),
        measurement=catalog.add(recipe, planned.name),
        margin=experiment.margin,
        comparisons=tuple(quantities.comparisons),
        checks=tuple(quantities.checks),
    )


def _conditions(recipe: MeasureRecipe, layout: Layout) -> Conditions:
    passed = environment.libraries() | environment.of_drivers()
    if not driver_of(recipe.setup).program:
        # Which cards these leave to llama.cpp is in the key already.
        passed |= environment.visible_devices()
    return {"governors": " ".join(layout.governors), "cpu_limit": str(layout.cpu_limit), **passed}
