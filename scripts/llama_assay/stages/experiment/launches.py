"""How each arm starts: on which CPU, and with the content of every file that it names."""

import contextlib
import re
import shutil
from collections.abc import Iterable
from pathlib import Path

from llama_assay.drivers.base import Driver
from llama_assay.errors import AssayError, InputError
from llama_assay.llamacpp import bench
from llama_assay.llamacpp.fastpaths_cpu import TargetCpu
from llama_assay.plan.arms import FullArm
from llama_assay.plan.catalog import Catalog, Files
from llama_assay.plan.launch import Emulator, Launch, OutsideFile
from llama_assay.plan.outside import exists, is_written, named_paths
from llama_assay.stages.planning import Planning
from llama_assay.study.experiment import Experiment
from llama_assay.system import devices
from llama_assay.system.emulator import probe_emulator

_BUILT_PROGRAM = re.compile(r"\{build\}/([\w+-][\w.+-]*)")


def plan_launch(
    full: FullArm, experiment: Experiment, driver: Driver, planning: Planning
) -> Launch:
    catalog, arm, words = planning.catalog, full.arm, all_words(full, experiment)
    files, text = Files(catalog), " ".join(words)
    command = files.command(experiment.command, (*full.home, "command"))
    args = files.words(arm.args, full.place("args"))
    prefix = files.command(arm.prefix or (), full.place("prefix"))
    env = tuple(
        (name, files.word(value, full.place("env")))
        for name, value in sorted(arm.env.items())
        if value is not None
    )
    for field in ("build", "model", "threads"):
        needed = f"{{{field}}}" in text or (driver.program and field != "threads")
        needed = needed or (field == "build" and not driver.starts_a_program)
        if needed and getattr(arm, field) is None:
            place = (*full.home, "arms", full.family) if experiment.arms else full.home
            raise catalog.error(place, f"needs '{field}'")
    if absent := sorted(set(arm.cpus or ()) - set(catalog.host.usable_cpus)):
        raise catalog.error(full.place("cpus"), f"this machine does not let us use CPU {absent[0]}")
    if arm.cpus and catalog.host.system == "Darwin":
        raise catalog.error(full.place("cpus"), "macOS cannot pin a process to CPUs")
    build = None
    if arm.build is not None:
        programs = filter(None, [experiment.program or driver.program])
        build = planning.builds.use(
            arm.build, full.place("build"), *programs, emulated=bool(experiment.emulate)
        )
        # A slip in one experiment's command must not fail the build for all others.
        planning.builds.order(build, (), optional_targets=_BUILT_PROGRAM.findall(text))
    named = outside_paths(full, experiment)
    paths = [path for path in named if not is_written(path, catalog.results)]
    read = (catalog.user_file(path, full.home) for path in paths if path.is_file())
    gpus = (devices.visible(name, dict(env)) for name in planning.builds.gpu_backends(build))
    return Launch(
        build=build,
        model=None if arm.model is None else planning.models.use(arm.model, full.place("model")),
        threads=arm.threads,
        command=command,
        args=args,
        env=env,
        prefix=prefix,
        cpus=arm.cpus or (),
        prompt_cache=arm.prompt_cache,
        devices=tuple(device for found in gpus for device in found.values()),
        files=tuple(files.found),
        outside=tuple(OutsideFile(sha256=file.sha256, path=file.path) for file in read),
        absent=tuple(str(path) for path in paths if not exists(path)),
        written=tuple(str(path) for path in named if path not in paths),
    )


def outside_paths(full: FullArm, experiment: Experiment) -> list[Path]:
    """But for the programs of the command and the prefix, which are in the key already."""
    programs = (*experiment.command[:1], *(full.arm.prefix or ())[:1])
    paths = named_paths(word for word in all_words(full, experiment) if word not in programs)
    searched = named_paths(v for k, v in full.arm.env.items() if v and k.endswith("LIBRARY_PATH"))
    libraries = (file for folder in searched for file in sorted(folder.glob("lib*")))
    return [*(path for path in paths if path not in searched), *filter(Path.is_file, libraries)]


def all_words(full: FullArm, experiment: Experiment) -> list[str]:
    """Every word of an arm in which a placeholder may stand."""
    arm = full.arm
    of_workloads = [word for workload in experiment.workloads.values() for word in workload.args]
    values = filter(None, arm.env.values())
    return [*experiment.command, *arm.args, *(arm.prefix or ()), *values, *of_workloads]


def check_flags(
    full: FullArm, of_workloads: Iterable[tuple[str, ...]], driver: Driver, catalog: Catalog
) -> None:
    for more in of_workloads:
        earlier = ["-t"] if full.arm.threads else []
        for flag, values in bench.flags(full.arm.args + more):
            setter = next((by for by, own in driver.reserved_flags.items() if flag in own), None)
            problem = (
                f"is set by {setter}" if setter else driver.flag_problem(flag, values, earlier)
            )
            if full.arm.threads and bench.field_of(flag) == "n_threads":
                problem = "is set twice, counting the experiment's own args and threads"
            if problem:
                raise catalog.error(full.place("args"), f"{flag} {problem}")
            earlier.append(flag)


def plan_emulators(catalog: Catalog) -> dict[str, Emulator]:
    emulators = {}
    for name, given in catalog.study.emulators.items():
        place = ("emulators", name)
        found = catalog.locate(given.qemu) if "/" in given.qemu else shutil.which(given.qemu)
        if found is None or not Path(found).is_file():
            problem = f"there is no program {given.qemu}; make arm-kit gets Debian's"
            raise catalog.error((*place, "qemu"), problem)
        with catalog.at(*place, kind=AssayError):
            version, cpu = probe_emulator(Path(found), given.cpu)
        promised = cpu.features
        with contextlib.suppress(InputError):
            promised = TargetCpu.named(name).features
        if promised != cpu.features:
            has, needs = (", ".join(features) or "nothing" for features in (cpu.features, promised))
            raise catalog.error(place, f"QEMU {version} gives it {has}, and {name} means {needs}")
        qemu = catalog.user_file(Path(found), place)
        emulators[name] = Emulator(qemu=qemu, version=version, cpu=cpu)
    return emulators
