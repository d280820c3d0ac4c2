"""Planning the coverage run of an arm whose source differs from the first arm's."""

import os
from pathlib import Path

from llama_assay.plan.catalog import Catalog
from llama_assay.stages.build import BuildRecipe
from llama_assay.stages.cases.plan import plan_arm as plan_cases
from llama_assay.stages.counted.plan import plan_counted
from llama_assay.stages.hook.plan import plan_hook
from llama_assay.stages.output.plan import output_recipe
from llama_assay.stages.planning import ArmPlanning
from llama_assay.stages.reach import ReachPlan, ReachRecipe
from llama_assay.stages.source import PatchRecipe, SourceRecipe
from llama_assay.study.experiment import Output


def plan_arm(arm: ArmPlanning) -> ReachPlan | None:
    experiment, builds = arm.experiment, arm.study.builds
    wanted = bool(arm.driver.program) if experiment.reach is None else experiment.reach
    ours, theirs = builds.recipe(arm.launch.build), builds.recipe(arm.reference.build)
    if not (wanted and ours and theirs and arm.driver.starts_a_program) or arm.emulated_cpu:
        return None
    if not (counted := plan_counted(arm, arm.reference.build, arm.launch.build, arm.setup.program)):
        return None
    cases = plan_cases(arm)
    checked = arm.driver.program and (experiment.output or Output()).enabled
    recipe = ReachRecipe(
        setup=arm.setup,
        launch=arm.launch,
        counted=counted,
        cases=cases and cases.jobs[0],
        build=ours,
        hook=plan_hook(arm.launch.build, builds, arm.study.catalog) if arm.driver.program else None,
        check=output_recipe(arm, arm.reference) if checked else None,
    )
    change = _words(theirs, ours, arm.study.catalog)
    return ReachPlan(artifact=arm.add(recipe), waived=experiment.allow_unreached, change=change)


def _words(older: BuildRecipe, newer: BuildRecipe, catalog: Catalog) -> tuple[str, ...]:
    source, series = catalog.recipe(newer.checkout.source), catalog.recipe(newer.patched)
    assert isinstance(source, SourceRecipe) and isinstance(series, PatchRecipe)
    repository = str(source.origins[0].git)
    paths = (Path(patch.path) for patch in series.patches)
    files = (os.path.relpath(p) if p.is_relative_to(Path.cwd()) else str(p) for p in paths)
    words = dict.fromkeys((older.checkout.commit, newer.checkout.commit, *files))
    options = [f"-D{name}={value}" for name, value in newer.options.items()]
    return (*words, "--repo", repository, *options)
