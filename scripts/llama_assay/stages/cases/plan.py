"""Planning the cases of an arm whose ggml differs from the first arm's."""

from collections.abc import Collection, Iterable

from llama_assay.errors import AssayError
from llama_assay.llamacpp import arm_kit, backends, instruction_sets
from llama_assay.llamacpp.fastpaths_cpu import is_on
from llama_assay.llamacpp.instruction_sets import ALL, CROSS_COMPILER, INSTRUCTION_SETS
from llama_assay.plan.inputs import BuildUse
from llama_assay.plan.launch import Emulator, Launch
from llama_assay.stages.cases import CasesPlan, CasesRecipe, Side
from llama_assay.stages.counted.plan import plan_counted
from llama_assay.stages.harness.plan import plan_harness, plan_upstream
from llama_assay.stages.planning import ArmPlanning
from llama_assay.store.keys import Ref
from llama_assay.study.experiment import Cases, Output
from llama_assay.study.schema import Build, Compilers, Dependency
from llama_assay.system.emulator import probe_emulator

GGML = "ggml"


def plan_arm(arm: ArmPlanning) -> CasesPlan | None:
    experiment, builds, alone = arm.experiment, arm.study.builds, not arm.driver.starts_a_program
    asked, output = experiment.cases or Cases(), experiment.output or Output()
    sides = side_of(arm.reference), side_of(arm.launch)
    own = [builds.recipe(side.build if side else None) for side in sides]
    if (experiment.cases or alone) and asked.enabled and (arm.emulated_cpu or not own[1]):
        problem = (
            "need builds that llama-assay makes for this machine; for others, list them in isa"
        )
        raise arm.study.catalog.error((*arm.arm.home, "cases"), problem)
    if not (sides[0] and sides[1] and all(own) and asked.enabled) or arm.emulated_cpu:
        return None
    files = builds.changed_files(sides[0].build, sides[1].build)
    places = _places(arm, files)
    if experiment.cases or alone:
        wanted = bool(arm.number) and (alone or sides[0] != sides[1])
    else:
        checked = arm.driver.program and output.enabled and experiment.reach is not False
        wanted = bool(any(places.values()) and checked)
    if not wanted:
        return None
    names, left_out = _instruction_sets(arm, asked, files or ())
    devices = [device for device, differs in places.items() if differs] or [next(iter(places))]
    targets = [*((device, "") for device in devices), *(("", name) for name in names)]
    return CasesPlan(
        jobs=tuple(_plan_job(arm, asked, (sides[0], sides[1]), *each) for each in targets),
        alone=alone,
        granted=output.tolerance is not None,
        waived=experiment.allow_unreached,
        left_out=left_out,
    )


def _places(arm: ArmPlanning, files: Collection[str] | None) -> dict[str, bool]:
    """The devices that both sides have, the busiest first, and whether the change bears on each."""
    theirs, ours = ({each.backend for each in side.devices} for side in (arm.reference, arm.launch))
    device, places = backends.named_device(arm.launch.args), {"": {"CPU"}}
    if theirs and theirs == ours and device != "none":
        gpu = {device: ours}
        places = places | gpu if backends.stays_on_the_cpu(arm.launch.args) else gpu | places
    return {
        name: files is None or any(backends.bears_on(file, own) for file in files)
        for name, own in places.items()
    }


def side_of(launch: Launch) -> Side | None:
    """A variable with a placeholder is about the arm's program, and not about ggml."""
    env = tuple((name, value) for name, value in launch.env if "{" not in value)
    return Side(build=launch.build, env=env, devices=launch.devices) if launch.build else None


def _instruction_sets(
    arm: ArmPlanning, asked: Cases, files: Iterable[str]
) -> tuple[list[str], str]:
    """With the reason why those that a change calls for by itself cannot run."""
    catalog = arm.study.catalog
    cpu, place = catalog.host.cpu, (*arm.arm.home, "cases", "isa")
    if not asked.isa:
        names = instruction_sets.only_for(list(files)) if cpu.machine == "x86_64" else []
        lacking = arm_kit.lacking(names)
        return [] if lacking else names, lacking
    names = instruction_sets.beside(cpu.features) if ALL in asked.isa else list(asked.isa)
    for name in names:
        needs = INSTRUCTION_SETS[name].needs
        if cpu.machine != "x86_64" or (needs and needs not in cpu.features):
            raise catalog.error(
                place, f"{name} needs an x86-64 CPU{f' with {needs}' if needs else ''}"
            )
    if lacking := arm_kit.lacking(names):
        raise catalog.error(place, lacking)
    return names, ""


def _plan_job(
    arm: ArmPlanning, asked: Cases, sides: tuple[Side, Side], device: str, isa: str
) -> Ref:
    planning = arm.study
    theirs, ours = (_build_for(arm, side.build, isa) for side in sides)
    target = arm.setup.program if ours == arm.launch.build and arm.setup.program else GGML
    recipe = CasesRecipe(
        sides=sides,
        harnesses=(plan_harness(theirs, planning), plan_harness(ours, planning)),
        counted=plan_counted(arm, theirs, ours, target),
        upstream=plan_upstream(_build_for(arm, sides[0].build, ""), planning),
        cpu=planning.catalog.host.cpu,
        isa=isa,
        emulator=_emulator(arm, isa),
        env=INSTRUCTION_SETS[isa].env if isa else (),
        ops=asked.ops,
        threads=asked.threads,
        budget=asked.budget,
        seed=asked.seed,
        label=arm.label,
        device=device,
    )
    where = "the GPU" if device else isa
    return planning.catalog.add(recipe, arm.titles[arm.number] + (where and f" on {where}"))


def _build_for(arm: ArmPlanning, use: BuildUse, isa: str) -> BuildUse:
    """The harness needs shared libraries. An arm's programs bring those of ggml with them."""
    builds = arm.study.builds
    name = builds.name(use)
    build = arm.study.catalog.study.builds.get(name, Build())
    options = {key.partition(":")[0]: value for key, value in build.cmake.items()}
    if not isa and is_on(options, "BUILD_SHARED_LIBS", default=True):
        return use if arm.driver.program else builds.order(use, (), optional_targets=[GGML])
    options.pop("BUILD_SHARED_LIBS", None)
    changes: dict[str, object] = {"cmake": options, "targets": (GGML,)}
    if isa:
        on_a_gpu = {f"GGML_{each.upper()}" for each in backends.of_options(options)}
        given = {key: value for key, value in options.items() if key not in on_a_gpu}
        changes["cmake"] = instruction_sets.options_for(isa, given)
    if isa and INSTRUCTION_SETS[isa].qemu_cpu:
        changes["compiler"] = Compilers.model_validate(CROSS_COMPILER)
    if isa and INSTRUCTION_SETS[isa].has_kleidiai:
        changes["dependencies"] = {"kleidiai": Dependency(path=str(arm_kit.kleidiai()))}
    return builds.variant(f"{name} for {isa or 'cases'}", build.model_copy(update=changes), name)


def _emulator(arm: ArmPlanning, isa: str) -> Emulator | None:
    if not (model := isa and INSTRUCTION_SETS[isa].qemu_cpu):
        return None
    catalog, place, qemu = arm.study.catalog, (*arm.arm.home, "cases"), arm_kit.qemu()
    with catalog.at(*place, kind=AssayError):
        version, cpu = probe_emulator(qemu, model)
    return Emulator(qemu=catalog.user_file(qemu, place), version=version, cpu=cpu)
