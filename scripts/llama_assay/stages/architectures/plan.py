"""Planning the tiny architectures' check of an arm whose src/ differs from the first arm's."""

from llama_assay.drivers.bench import DRIVER
from llama_assay.llamacpp import building
from llama_assay.plan.launch import Launch, Run
from llama_assay.stages.architectures import ArchitecturesPlan, ArchitecturesRecipe
from llama_assay.stages.cases.plan import side_of
from llama_assay.stages.counted.plan import plan_counted
from llama_assay.stages.hook.plan import plan_hook
from llama_assay.stages.output.plan import changes_llama
from llama_assay.stages.planning import ArmPlanning
from llama_assay.study.experiment import Output

_THREADS = 2


def plan_arm(arm: ArmPlanning) -> ArchitecturesPlan | None:
    experiment, builds = arm.experiment, arm.study.builds
    asked = experiment.output or Output()
    if not (arm.driver.program and asked.enabled and arm.number) or arm.emulated_cpu:
        return None
    theirs, ours, of_all = side_of(arm.reference), side_of(arm.launch), asked.architectures == "all"
    is_changed = experiment.reach is not False and changes_llama(arm, arm.reference)
    if not (theirs and ours and (of_all or is_changed)):
        return None
    first, second = (plan_hook(each.build, builds, arm.study.catalog) for each in (theirs, ours))
    if not (first and second):
        return None
    builds.order(theirs.build, (), optional_targets=[building.BENCH, building.ARCHITECTURES])
    builds.order(ours.build, (), optional_targets=[building.BENCH])
    by_bench = {"driver": "bench", "program": DRIVER.program, "runs": (Run(generate=1),)}
    recipe = ArchitecturesRecipe(
        setup=arm.setup.model_copy(update={**by_bench, "metrics": (), "counters": ()}),
        baseline=Launch(**dict(theirs), threads=_THREADS),
        launch=Launch(**dict(ours), threads=_THREADS),
        hooks=(first, second),
        counted=None if of_all else plan_counted(arm, theirs.build, ours.build, DRIVER.program),
        of_all=of_all,
    )
    return ArchitecturesPlan(artifact=arm.add(recipe))
