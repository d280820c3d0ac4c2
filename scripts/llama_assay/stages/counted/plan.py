"""Planning the copy with counters of a build whose source differs from the baseline's."""

from llama_assay.plan.inputs import BuildUse
from llama_assay.stages.counted import CountedRecipe
from llama_assay.stages.planning import ArmPlanning
from llama_assay.store.keys import Ref


def plan_counted(
    arm: ArmPlanning, baseline: BuildUse | None, use: BuildUse | None, target: str
) -> Ref | None:
    builds = arm.study.builds
    ours, theirs = builds.recipe(use), builds.recipe(baseline)
    if not (use and ours and theirs) or ours.patched == theirs.patched:
        return None
    builds.expect_counters(use, builds.changed_files(baseline, use) or () if baseline else ())
    gpus = tuple(builds.gpu_backends(use)) if arm.launch.devices else ()
    recipe = CountedRecipe(
        older=(theirs.checkout, theirs.patched),
        use=use,
        build=ours,
        target=target,
        gpus=gpus,
        older_build=baseline if "Vulkan" in gpus else None,
    )
    return arm.study.catalog.add(recipe, builds.name(use))
