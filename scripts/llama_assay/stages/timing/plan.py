"""Planning the timing of an arm's operations, where no model is timed."""

from llama_assay.stages.cases import CasesRecipe
from llama_assay.stages.cases.plan import plan_arm as plan_cases
from llama_assay.stages.harness import HarnessRecipe
from llama_assay.stages.layout.plan import plan_layouts
from llama_assay.stages.planning import ArmPlanning
from llama_assay.stages.timing import TimingPlan, TimingRecipe, Wanted


def plan_arm(arm: ArmPlanning) -> TimingPlan | None:
    experiment, catalog = arm.experiment, arm.study.catalog
    if arm.driver.starts_a_program or experiment.timed is False or not (cases := plan_cases(arm)):
        return None
    own, layout = catalog.recipe(cases.jobs[0]), catalog.host.layout
    assert isinstance(own, CasesRecipe)
    harnesses = (catalog.recipe(each) for each in own.harnesses)
    builds = [each.use for each in harnesses if isinstance(each, HarnessRecipe)]
    recipe = TimingRecipe(
        sides=own.sides,
        harnesses=own.harnesses,
        layouts=plan_layouts(arm.study, builds),
        cases=cases.jobs,
        machine=arm.setup.machine,
        wanted=Wanted(models=experiment.shapes, tokens=experiment.tokens, types=experiment.types),
        ops=own.ops,
        threads=own.threads,
        rounds=None if experiment.rounds == "auto" else experiment.rounds,
        budget=experiment.budget,
        margin=experiment.margin,
        arms=len(arm.launches) - 1,
        label=arm.label,
        conditions={"governors": " ".join(layout.governors), "cpu_limit": str(layout.cpu_limit)},
    )
    return TimingPlan(job=arm.add(recipe), margin=recipe.margin, arms=recipe.arms)
