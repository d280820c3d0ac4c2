"""One job of the plan: `python -m llama_assay.workflow.job MANIFEST THREADS [INPUT...]`."""

import contextlib
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path

from llama_assay import stages
from llama_assay.errors import (
    INTERRUPTED,
    ArmFailed,
    AssayError,
    BadPatch,
    MachineFault,
    UnmetExpectation,
)
from llama_assay.plan.context import Context
from llama_assay.plan.launch import Launch
from llama_assay.plan.planned import Job, Plan
from llama_assay.secrets import marking
from llama_assay.stages.cases import Side
from llama_assay.store.keys import find, keyed
from llama_assay.store.results import Failure, Results
from llama_assay.system import devices, locks, progress, warden
from llama_assay.system.host import HostFacts, probe_record
from llama_assay.system.log import JobLog
from llama_assay.text import hide_tokens_of, one_line, redact


def main(manifest: str, threads: str, *inputs: str) -> int:
    progress.outlive_readers()
    plan = Plan.read(Results().plan)
    job = plan.by_key[Path(manifest).parent.name]
    if marking.has_mark(job.model_dump_json()):
        sys.exit(f"[{job.title}] it needs the study's secrets; give jobs Snakemake's environment")
    if left_out := [need for need in job.needs if not any(need.key in path for path in inputs)]:
        sys.exit(f"[{job.title}] its rule has no input for the stage {left_out[0].stage}")
    with warden.watched():
        return run_job(job, plan, int(threads))


def run_job(job: Job, plan: Plan, threads: int) -> int:
    results, log = Results(Results().root.absolute()), None
    hide_tokens_of(keyed(job.recipe))
    try:
        log = JobLog(results.log(job.ref), job.title)
        _make(job, plan, results, log, threads)
    except KeyboardInterrupt:
        if log:
            log.note("interrupted")
        return INTERRUPTED
    except Exception as error:
        _fail(error, job, results, log)
        return 1
    finally:
        progress.erase()
    return 0


def _fail(error: Exception, job: Job, results: Results, log: JobLog | None) -> None:
    cause = redact(one_line(str(error) if isinstance(error, AssayError | OSError) else repr(error)))
    # The terminal first, since the cause may be that nothing can be written.
    progress.Progress(job.title).say(f"failed: {cause}\n  log: {Results().log(job.ref)}")
    with contextlib.suppress(OSError):
        of_an_arm = error if isinstance(error, ArmFailed) else ArmFailed("")
        Failure(
            cause=cause,
            unmet=isinstance(error, UnmetExpectation),
            bad_patch=isinstance(error, BadPatch),
            arm=of_an_arm.arm,
            by_machine=of_an_arm.by_machine
            or isinstance(error, MachineFault | OSError | MemoryError),
        ).write(results.failure_file(job.ref))
        if log:
            log.write("" if isinstance(error, AssayError) else traceback.format_exc())
            log.note(f"failed: {cause}")


def _make(job: Job, plan: Plan, results: Results, log: JobLog, threads: int) -> None:
    with (
        locks.hold(results.draft_lock(results.draft(job.ref)), log.say),
        results.making(job.recipe, job.needs) as draft,
        locks.hold_machine(log.say, alone=job.recipe.is_timed),
        locks.hold_devices(_planned_devices(job), log.say),
    ):
        log.progress.start_clock()
        if not job.recipe.any_host:
            _require_planned_host(job, plan.host)
        for need in job.needs:
            log.note(f"input: {plan.by_ref[need].title}, {Results().artifact(need)}")
        make = stages.maker(type(job.recipe))
        make(
            job.recipe,
            Context(results, plan.built, log, draft, max(threads, 1), plan.host.in_cluster),
        )
    with contextlib.suppress(OSError):
        log.note(f"made {Results().artifact(job.ref)}")


def _planned_devices(job: Job) -> Iterator[str]:
    """The ids of the GPUs that its arms see here, which have to be of the kinds in its key."""
    arms: tuple[Launch | Side, ...] = (*find(Launch, job.recipe), *find(Side, job.recipe))
    for launch in arms:
        # Two back ends know one card by the same id.
        backends = dict.fromkeys(device.backend for device in launch.devices)
        seen = [devices.visible(backend, dict(launch.env)) for backend in backends]
        if (here := tuple(d for each in seen for d in each.values())) != launch.devices:
            found, planned = ("; ".join(map(devices.describe, d)) for d in (here, launch.devices))
            raise MachineFault(f"this job sees {found}, and the study was planned for {planned}")
        yield from (name for each in seen for name in each)


def _require_planned_host(job: Job, planned: HostFacts) -> None:
    here, cpus = probe_record(), len(planned.usable_cpus)
    if here.cpu != planned.cpu:
        alike = here.cpu.model == planned.cpu.model
        other = "other features" if alike else f"another CPU, {here.cpu.model},"
        problem = f"has {other} than the {planned.cpu.model}"
    elif job.recipe.is_timed and here.usable_cpus != cpus:
        problem = f"gives us {here.usable_cpus} CPUs, not the {cpus}"
    else:
        return
    raise MachineFault(
        f"{here.name} {problem} that the study was planned for; on a cluster, use the slurm "
        "profile, with a partition or constraint whose nodes are alike"
    )


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
