"""One job of the plan: `python -m llama_assay.workflow.job STAGE KEY THREADS`."""

import importlib
import shutil
import sys
import traceback

from llama_assay.errors import AssayError, StageError, UnmetExpectation
from llama_assay.plan.context import Context
from llama_assay.plan.views import Job, Plan
from llama_assay.store.keys import Ref, keyed
from llama_assay.store.results import Failure, Results
from llama_assay.system import locks, warden
from llama_assay.system.host import probe_cpu
from llama_assay.system.log import JobLog
from llama_assay.text import hide_tokens_of, one_line, redact

# By name, so that a job imports its own stage alone.
STAGES = {
    "source": "builds.source:make",
    "patch": "builds.patch:make",
    "check": "builds.check:make",
    "build": "builds.build:make",
    "local": "models.fetch:make_local",
    "download": "models.fetch:make_download",
    "hub": "models.fetch:make_hub",
    "environment": "models.convert:make_environment",
    "convert": "models.convert:make",
    "random": "models.random_llama:make",
    "corpus": "models.corpus:make",
    "imatrix": "models.quantize:make_imatrix",
    "quantize": "models.quantize:make",
    "traffic": "serving.traffic:make",
    "probe": "measure.probe:make",
    "measure": "measure.series:make",
    "dispatch": "dispatch.trace:make",
    "scan": "quality.paths:make_scan",
    "load": "quality.paths:make_load",
    "audit": "quality.paths:make_audit",
    "reference": "quality.scores:make_reference",
    "quality": "quality.scores:make_quality",
    "output": "quality.output:make",
}
_INTERRUPTED = 130


def main(stage: str, key: str, threads: str) -> int:
    results, ref = Results(Results().root.absolute()), Ref(stage=stage, key=key)
    plan = Plan.read(results.plan)
    hide_tokens_of(keyed(plan.by_ref[ref].recipe))
    log = JobLog(results.log(ref), plan.by_ref[ref].title)
    try:
        with warden.watched():
            _make(plan.by_ref[ref], plan, results, log, int(threads))
    except KeyboardInterrupt:
        log.note("interrupted")
        return _INTERRUPTED
    except Exception as error:
        if not isinstance(error, AssayError):
            log.write(traceback.format_exc())
        cause = redact(
            one_line(str(error) if isinstance(error, AssayError | OSError) else repr(error))
        )
        log.say(f"failed: {cause}\n  log: {Results().log(ref)}")
        Failure(cause=cause, unmet=isinstance(error, UnmetExpectation)).write(
            results.failure_file(ref)
        )
        return 1
    return 0


def _make(job: Job, plan: Plan, results: Results, log: JobLog, threads: int) -> None:
    module, function = STAGES[job.ref.stage].split(":")
    with (
        results.making(job.recipe, job.needs) as draft,
        locks.hold_machine(log.say, alone=job.ref.stage == "measure"),
    ):
        if probe_cpu() != plan.host.cpu:
            raise StageError("this machine's CPU is not the one that the study was planned for")
        for need in job.needs:
            log.note(f"input: {plan.by_ref[need].title}, {Results().artifact(need)}")
        make = getattr(importlib.import_module(f"llama_assay.{module}"), function)
        make(job.recipe, Context(results, plan.built, log, draft, max(threads, 1)))
    shutil.rmtree(results.journal(job.ref), ignore_errors=True)
    log.note(f"made {Results().artifact(job.ref)}")


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
