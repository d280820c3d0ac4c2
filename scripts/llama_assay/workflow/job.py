"""One job of the plan: `python -m llama_assay.workflow.job STAGE KEY THREADS`."""

import contextlib
import importlib
import sys
import traceback

from llama_assay.errors import INTERRUPTED, AssayError, StageError, UnmetExpectation
from llama_assay.plan.context import Context
from llama_assay.plan.views import Job, Plan
from llama_assay.store.keys import Ref, keyed
from llama_assay.store.results import MEASURE, Failure, Results
from llama_assay.system import locks, progress, warden
from llama_assay.system.host import HostFacts, probe_record
from llama_assay.system.log import JobLog
from llama_assay.text import hide_tokens_of, one_line, redact
from llama_assay.workflow import stages


def main(stage: str, key: str, threads: str) -> int:
    results, ref = Results(Results().root.absolute()), Ref(stage=stage, key=key)
    plan = Plan.read(results.plan)
    hide_tokens_of(keyed(plan.by_ref[ref].recipe))
    log = None
    try:
        log = JobLog(results.log(ref), plan.by_ref[ref].title)
        with warden.watched():
            _make(plan.by_ref[ref], plan, results, log, int(threads))
    except KeyboardInterrupt:
        if log:
            log.note("interrupted")
        return INTERRUPTED
    except Exception as error:
        _fail(error, plan.by_ref[ref], results, log)
        return 1
    finally:
        progress.erase()
    return 0


def _fail(error: Exception, job: Job, results: Results, log: JobLog | None) -> None:
    cause = redact(one_line(str(error) if isinstance(error, AssayError | OSError) else repr(error)))
    # The terminal first, since the cause may be that nothing can be written.
    progress.Progress(job.title).say(f"failed: {cause}\n  log: {Results().log(job.ref)}")
    with contextlib.suppress(OSError):
        failure = Failure(cause=cause, unmet=isinstance(error, UnmetExpectation))
        failure.write(results.failure_file(job.ref))
        if log:
            log.write("" if isinstance(error, AssayError) else traceback.format_exc())
            log.note(f"failed: {cause}")


def _make(job: Job, plan: Plan, results: Results, log: JobLog, threads: int) -> None:
    module, function = stages.STAGES[job.ref.stage].split(":")
    with (
        locks.hold(results.draft_lock(results.draft(job.ref)), log.say),
        results.making(job.recipe, job.needs) as draft,
        locks.hold_machine(log.say, alone=job.ref.stage == MEASURE),
    ):
        if job.ref.stage in stages.ON_THE_PLANNED_HOST:
            _require_planned_host(job, plan.host)
        for need in job.needs:
            log.note(f"input: {plan.by_ref[need].title}, {Results().artifact(need)}")
        make = getattr(importlib.import_module(f"llama_assay.{module}"), function)
        make(job.recipe, Context(results, plan.built, log, draft, max(threads, 1)))
    with contextlib.suppress(OSError):
        log.note(f"made {Results().artifact(job.ref)}")


def _require_planned_host(job: Job, planned: HostFacts) -> None:
    here, cpus = probe_record(), len(planned.usable_cpus)
    if here.cpu != planned.cpu:
        other = (
            "other features"
            if here.cpu.model == planned.cpu.model
            else f"another CPU, {here.cpu.model},"
        )
        problem = f"has {other} than the {planned.cpu.model}"
    elif job.ref.stage == MEASURE and here.usable_cpus != cpus:
        problem = f"gives us {here.usable_cpus} CPUs, not the {cpus}"
    else:
        return
    raise StageError(
        f"{here.name} {problem} that the study was planned for; on a cluster, use the slurm "
        "profile, with a partition or constraint whose nodes are alike"
    )


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
