"""The plan, in the terms that Snakemake's rules ask for."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from snakemake.io import ancient, report

from llama_assay import workflow_files
from llama_assay.errors import AssayError, InputError
from llama_assay.plan.trials import Launch
from llama_assay.plan.views import Job
from llama_assay.report import published
from llama_assay.store.keys import Ref, find
from llama_assay.store.manifest import MANIFEST
from llama_assay.system.progress import tell
from llama_assay.workflow import needs, stages
from llama_assay.workflow.run import Run
from llama_assay.workflow.site import Site

# Every job takes one share of the machine, and a measurement takes all.
WHOLE_MACHINE = 10_000
# A build gains little from more, and would wait longer in a cluster's queue.
_MOST_QUEUED_THREADS = 16


class Wiring:
    """Made once, when the Snakefile is read."""

    prepared: Run | None = None
    """A command plans first, and leaves its run here for the Snakefile."""

    def __init__(self, workflow: Any) -> None:
        self.run = self.prepared or _run_of(workflow)
        self.results, self.plan, site = self.run.results, self.run.plan, self.run.site
        self.all_cpus = len(self.plan.host.usable_cpus)
        self.many_cpus = min(self.all_cpus, _MOST_QUEUED_THREADS) if site.slurm else self.all_cpus
        self.exclusive = f"--exclusive {site.extra}".strip()
        workflow.localrules(*stages.ON_ANY_HOST)
        if not site.slurm:
            workflow.register_resource("machine", WHOLE_MACHINE)

    def output(self, stage: str) -> str:
        return self._manifest(Ref(stage=stage, key="{key}"))

    def log(self, stage: str) -> str:
        return str(self.results.log(Ref(stage=stage, key="{key}")))

    def inputs(self, stage: str) -> Callable[[Any], list[str]]:
        def of_job(wildcards: Any) -> list[str]:
            job = self._job(stage, wildcards)
            # What exists is right by its key, whichever of its inputs has to be made again.
            done = self.results.has(job.ref)
            return [
                ancient(self._manifest(n)) for n in job.needs if not done or self.results.has(n)
            ]

        return of_job

    def threads(self, stage: str) -> Callable[[Any], int]:
        """For an arm's untimed run: its own, or all where the program chooses."""
        cpus = self.all_cpus

        def of_job(wildcards: Any) -> int:
            launches = find(Launch, self._job(stage, wildcards).recipe)
            return min(max(launch.threads or cpus for launch in launches), cpus)

        return of_job

    def title(self, stage: str) -> Callable[[Any], str]:
        return lambda wildcards: self._job(stage, wildcards).title

    def everything(self) -> list[str]:
        return [ancient(self._manifest(job.ref)) for job in self.plan.jobs]

    def published(self) -> list[str]:
        return [str(path) for path in published.files(self.results)]

    def reported(self) -> list[str]:
        """For `snakemake --report`, which must not bundle the tables of another study."""
        if self.results.report.exists() and not self.run.stamp.exists():
            return self.published()
        return [report(path, category="Results") for path in self.published()]

    def memory(self, stage: str) -> Callable[[Any, int], int]:
        def of_job(wildcards: Any, threads: int) -> int:
            return needs.memory_mib(self._job(stage, wildcards), threads, self.plan, self.results)

        return of_job

    def end(self) -> None:
        self.run.end()
        if not self.prepared and (summary := self.run.summary()):
            print(f"\n{summary.text}", flush=True)

    def _job(self, stage: str, wildcards: Any) -> Job:
        return self.plan.by_ref[Ref(stage=stage, key=wildcards.key)]

    def _manifest(self, ref: Ref) -> str:
        return str(self.results.artifact(ref) / MANIFEST)


def _run_of(workflow: Any) -> Run:
    studies: Sequence[Path] = workflow.config_settings.configfiles
    try:
        if len(studies) > 1:
            raise InputError("a study is one file: give one --configfile")
        site = Site.of(
            workflow.config_settings.config,
            workflow.resource_settings.default_resources,
            workflow.deployment_settings.deployment_method,
        )
        study = (*studies, workflow_files.DEFAULT_STUDY)[0] if workflow.is_main_process else None
        return Run(study, site, running=not workflow.output_settings.dryrun)
    except AssayError as error:
        tell(str(error))
        raise SystemExit(error.exit_code) from None
