"""Planning test-backend-ops on each device of this machine that an arm's cases run on."""

from llama_assay.llamacpp import building
from llama_assay.stages.backend_ops import BackendOpsPlan, BackendOpsRecipe
from llama_assay.stages.cases import CasesRecipe
from llama_assay.stages.cases import plan as cases
from llama_assay.stages.planning import ArmPlanning


def plan_arm(arm: ArmPlanning) -> BackendOpsPlan | None:
    if not (arm.experiment.test_backend_ops and arm.number):
        return None
    jobs, of_cases, builds = [], cases.plan_arm(arm), arm.study.builds
    theirs, ours = arm.reference.build, arm.launch.build
    is_ours = builds.recipe(theirs) and builds.recipe(ours)
    files = builds.changed_files(theirs, ours) if theirs and ours and is_ours else None
    if not of_cases and (files is None or any(file.startswith("ggml/") for file in files)):
        problem = "needs the arm's cases, which tell the changed operations; set cases: true"
        raise arm.study.catalog.error((*arm.arm.home, "test_backend_ops"), problem)
    for ref in of_cases.jobs if of_cases else ():
        recipe = arm.study.catalog.recipe(ref)
        assert isinstance(recipe, CasesRecipe)
        if not recipe.isa:
            for side in recipe.sides:
                arm.study.builds.order(side.build, [building.BACKEND_OPS])
            own = BackendOpsRecipe(
                sides=recipe.sides, cases=ref, ops=recipe.ops, device=recipe.device
            )
            jobs.append(arm.add(own))
    return BackendOpsPlan(jobs=tuple(jobs))
