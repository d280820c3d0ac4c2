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
    devices = arm.launch.devices if use == arm.launch.build else ()
    recipe = CountedRecipe(
        older=(theirs.checkout, theirs.patched),
        use=use,
        build=ours,
        target=target,
        gpus=tuple(dict.fromkeys(device.backend for device in devices)),
    )
    return arm.study.catalog.add(recipe, builds.name(use))
