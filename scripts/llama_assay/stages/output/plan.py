"""Planning the check of an arm's output against the first arm's, on this arm's model."""

from llama_assay.llamacpp import building
from llama_assay.plan.launch import Launch
from llama_assay.stages.hook.plan import plan_hook
from llama_assay.stages.output import (
    ByLogits,
    ByPattern,
    OutputPlan,
    OutputRecipe,
    TextRecipe,
)
from llama_assay.stages.planning import ArmPlanning
from llama_assay.stages.probe import ProbeRecipe
from llama_assay.store.keys import keyed
from llama_assay.study.experiment import Output
from llama_assay.verdicts.outputs import DEFAULT_TOLERANCE


def plan_arm(arm: ArmPlanning) -> OutputPlan | None:
    if not arm.driver.starts_a_program:
        return None
    asked = arm.experiment.output or Output(enabled=bool(arm.driver.program))
    if asked.enabled and bool(asked.pattern) is bool(arm.driver.program):
        problem = "takes a pattern with driver: command, and only there"
        raise arm.study.catalog.document.error((*arm.arm.home, "output"), problem)
    if arm.must_die or not asked.enabled:
        return None
    launch, plain = arm.launch, arm.emulated_cpu is not None and not asked.pattern
    update = {"model": launch.model} | ({"emulator": launch.emulator} if asked.pattern else {})
    wanted = arm.reference.model_copy(update=update)
    same = [n for n, other in enumerate(arm.launches) if keyed(other) == keyed(wanted)]
    if same[:1] == [arm.number] and not plain:
        return None
    baseline = None if plain else next(iter(same), None if arm.arm.settings else 0)
    if asked.pattern:
        probe = ProbeRecipe(setup=arm.setup, launch=wanted, label=arm.label, may_fail=not same)
        title = arm.titles[same[0]] if same else f"{arm.titles[0]} as a reference"
        theirs = arm.study.catalog.add(probe, title)
        ours = arm.add(ProbeRecipe(setup=arm.setup, launch=launch, label=arm.label))
        return ByPattern(baseline=baseline, pattern=asked.pattern, ours=ours, theirs=theirs)
    for build in filter(None, (wanted.build, launch.build)):
        arm.study.builds.order(build, (), optional_targets=[building.PERPLEXITY])
    check, beyond, text = output_recipe(arm, wanted, plain=plain), _beyond(arm, wanted), None
    if changes_llama(arm, wanted) and all(check.hooks) and not beyond:
        check = check.model_copy(update={"other_caches": True})
    if arm.driver.generates_text and not beyond and all(check.hooks):
        shared = TextRecipe.model_fields.keys() - {"stage"}
        text = TextRecipe(**{name: value for name, value in check if name in shared})
    own, other = (arm.study.builds.recipe(each.build) for each in (launch, wanted))
    other_build = launch.build != wanted.build
    return ByLogits(
        baseline=baseline,
        check=arm.add(check),
        tolerance=asked.tolerance or DEFAULT_TOLERANCE,
        granted=asked.tolerance is not None,
        other_build=other_build,
        other_source=bool(own and other and own.patched != other.patched),
        same_flags=launch.args == wanted.args and (other_build or launch.env == wanted.env),
        text=text and arm.add(text),
        beyond=beyond,
    )


def output_recipe(arm: ArmPlanning, baseline: Launch, *, plain: bool = False) -> OutputRecipe:
    theirs, ours = (
        None if arm.launch.emulator else plan_hook(each.build, arm.study.builds, arm.study.catalog)
        for each in (baseline, arm.launch)
    )
    return OutputRecipe(
        setup=arm.setup,
        baseline=baseline,
        launch=arm.launch,
        hooks=(theirs, ours),
        label=arm.label,
        plain=plain,
    )


def changes_llama(arm: ArmPlanning, baseline: Launch) -> bool:
    """And nothing else that the tiny model could be blamed for."""
    builds, launch = arm.study.builds, arm.launch
    if not (builds.recipe(launch.build) and builds.recipe(baseline.build)):
        return False
    assert launch.build and baseline.build
    files = builds.changed_files(baseline.build, launch.build)
    own = (name for name in files or () if name.startswith(("src/", "llama-")))
    differs = files is None or not all(map(building.program_for, own))
    return differs and launch.args == baseline.args


def _beyond(arm: ArmPlanning, baseline: Launch) -> tuple[str, ...]:
    """What two arms of one build have in common is not what is being compared."""

    def of(launch: Launch, *, shared: bool) -> set[str]:
        runs, beyond = arm.setup.runs, arm.driver.beyond_the_check
        return {text for run in runs for text in beyond(launch, run, shared=shared)}

    differing = of(arm.launch, shared=False) ^ of(baseline, shared=False)
    common = of(arm.launch, shared=True) if arm.launch.build != baseline.build else set()
    return tuple(sorted(differing | common))
