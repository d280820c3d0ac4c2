"""How each arm starts, with the content of every file that it names."""

import re

from llama_assay.llamacpp import bench, completion, server
from llama_assay.plan.arms import FullArm
from llama_assay.plan.builds import Builds
from llama_assay.plan.catalog import Catalog
from llama_assay.plan.files import Files
from llama_assay.plan.models import Models
from llama_assay.plan.trials import Launch
from llama_assay.study.experiment import Experiment

_RESERVED = {"bench": bench.RESERVED, "completion": completion.RESERVED, "server": server.RESERVED}
_BUILT_PROGRAM = re.compile(r"\{build\}/([\w+-][\w.+-]*)")


def plan_launch(
    full: FullArm,
    experiment: Experiment,
    program: str,
    catalog: Catalog,
    builds: Builds,
    models: Models,
) -> Launch:
    arm, files, document = full.arm, Files(catalog), catalog.document
    command = files.command(experiment.command, (*full.home, "command"))
    args = files.words(arm.args, full.place("args"))
    prefix = files.command(arm.prefix or (), full.place("prefix"))
    env = tuple(
        (name, files.word(value, full.place("env")))
        for name, value in sorted(arm.env.items())
        if value is not None
    )
    text = " ".join(all_words(full, experiment))
    for field in ("build", "model", "threads"):
        needed = f"{{{field}}}" in text or (program and field != "threads")
        if needed and getattr(arm, field) is None:
            place = (*full.home, "arms", full.family) if experiment.arms else full.home
            raise document.error(place, f"needs '{field}'")
    if program:
        _check_flags(full, experiment, catalog)
    if arm.prompt_cache and experiment.driver != "server":
        raise document.error(full.place("prompt_cache"), "belongs to driver: server")
    if absent := sorted(set(arm.cpus or ()) - set(catalog.host.usable_cpus)):
        raise document.error(
            full.place("cpus"), f"this machine does not let us use CPU {absent[0]}"
        )
    if arm.cpus and catalog.host.system == "Darwin":
        raise document.error(full.place("cpus"), "macOS cannot pin a process to CPUs")
    build = None
    if arm.build is not None:
        build = builds.use(
            arm.build,
            full.place("build"),
            *filter(None, [program]),
            emulated=bool(experiment.emulate),
        )
        # A slip in one experiment's command must not fail the build for all others.
        catalog.order(build, (), wishes=_BUILT_PROGRAM.findall(text))
    return Launch(
        build=build,
        model=None if arm.model is None else models.use(arm.model, full.place("model")),
        threads=arm.threads,
        command=command,
        args=args,
        env=env,
        prefix=prefix,
        cpus=arm.cpus or (),
        prompt_cache=arm.prompt_cache,
        files=tuple(files.found),
    )


def all_words(full: FullArm, experiment: Experiment) -> list[str]:
    """Every word of an arm in which a placeholder may stand."""
    arm = full.arm
    of_workloads = [word for workload in experiment.workloads.values() for word in workload.args]
    values = filter(None, arm.env.values())
    return [*experiment.command, *arm.args, *(arm.prefix or ()), *values, *of_workloads]


def _check_flags(full: FullArm, experiment: Experiment, catalog: Catalog) -> None:
    is_bench = experiment.driver == "bench"
    reserved = _RESERVED[experiment.driver]
    for more in {workload.args for workload in experiment.workloads.values()} or {()}:
        seen = {"n_threads"} if full.arm.threads else set()
        for flag, values in bench.flags(full.arm.args + more):
            field = bench.field_of(flag)
            problem = next((f"is set by {by}" for by, own in reserved.items() if flag in own), None)
            if is_bench and flag in bench.BATCH_THREADS:
                problem = "is no flag of llama-bench; use driver: completion"
            elif field in seen and (is_bench or (field == "n_threads" and full.arm.threads)):
                problem = "is set twice, counting the experiment's own args and threads"
            elif is_bench and field and field != "tensor_buft_overrides" and "," in "".join(values):
                problem = "has a list of values; make arms of them with sweep"
            if problem:
                raise catalog.document.error(full.place("args"), f"{flag} {problem}")
            seen |= {field} if field else set()
