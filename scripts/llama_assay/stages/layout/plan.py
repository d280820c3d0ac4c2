"""Planning the layouts of an experiment's builds."""

from collections.abc import Sequence

from llama_assay.plan.inputs import BuildUse
from llama_assay.stages.layout import LayoutRecipe
from llama_assay.stages.planning import Planning
from llama_assay.store.keys import Ref


def plan_layouts(planning: Planning, uses: Sequence[BuildUse | None]) -> tuple[Ref, ...]:
    """One for each arm. None where all have one build, or where others made a build."""
    builds = planning.builds
    recipes = [LayoutRecipe(use=use, build=b) for use in uses if use and (b := builds.recipe(use))]
    if len(set(uses)) < 2 or len(recipes) < len(uses):
        return ()
    return tuple(planning.catalog.add(recipe, builds.name(recipe.use)) for recipe in recipes)
