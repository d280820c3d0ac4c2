"""Planning the timing of an arm's operations, where no model is, or where it runs on a GPU."""

from llama_assay.llamacpp import bench
from llama_assay.stages.cases import CasesRecipe
from llama_assay.stages.cases.plan import plan_arm as plan_cases
from llama_assay.stages.harness import HarnessRecipe
from llama_assay.stages.layout.plan import plan_layouts
from llama_assay.stages.planning import ArmPlanning
from llama_assay.stages.timing import TimingPlan, TimingRecipe, Wanted


def plan_arm(arm: ArmPlanning) -> TimingPlan | None:
    experiment, catalog = arm.experiment, arm.study.catalog
    beside_a_model = arm.driver.starts_a_program
    if experiment.timed is False or (beside_a_model and not arm.launch.devices):
        return None
    if not (cases := plan_cases(arm)):
        return None
    own, layout = catalog.recipe(cases.jobs[0]), catalog.host.layout
    assert isinstance(own, CasesRecipe)
    if beside_a_model and not own.device:
        return None
    wanted = Wanted(models=experiment.shapes, tokens=experiment.tokens, types=experiment.types)
    rounds = None if experiment.rounds == "auto" or beside_a_model else experiment.rounds
    harnesses = (catalog.recipe(each) for each in own.harnesses)
    builds = [each.use for each in harnesses if isinstance(each, HarnessRecipe)]
    recipe = TimingRecipe(
        sides=own.sides,
        harnesses=own.harnesses,
        layouts=() if own.device else plan_layouts(arm.study, builds),
        cases=cases.jobs,
        machine=arm.setup.machine,
        wanted=Wanted(tokens=_batches(arm)) if beside_a_model else wanted,
        ops=own.ops,
        threads=own.threads,
        rounds=rounds,
        budget=None if beside_a_model else experiment.budget,
        margin=experiment.margin,
        arms=len(arm.launches) - 1,
        label=arm.label,
        device=own.device,
        conditions={"governors": " ".join(layout.governors), "cpu_limit": str(layout.cpu_limit)},
    )
    return TimingPlan(job=arm.add(recipe), margin=recipe.margin, arms=recipe.arms)


def _batches(arm: ArmPlanning) -> tuple[int, ...]:
    """The sizes that the workloads compute."""
    sizes = set()
    for run in arm.setup.runs:
        most = bench.micro_batch((*run.args, *arm.launch.args))
        sizes |= {min(run.prompt, most), min(run.generate, 1)}
    return tuple(sorted(sizes - {0}))
