"""What the Snakefile's rules ask about the plan.

A function that takes `output` does so because Snakemake never reruns a job over such a parameter.
"""

import atexit
import contextlib
import io
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, ClassVar

from snakemake.common.configfile import load_configfile
from snakemake.io import ancient, report

from llama_assay import workflow_files
from llama_assay.errors import AssayError, InputError
from llama_assay.plan.launch import Launch, Run
from llama_assay.plan.planned import Job
from llama_assay.report import published
from llama_assay.stages.findings import Summary
from llama_assay.store.keys import Ref, find
from llama_assay.store.manifest import MANIFEST
from llama_assay.system.progress import tell
from llama_assay.workflow.invocation import Invocation
from llama_assay.workflow.memory import memory_mib
from llama_assay.workflow.site import Site

# Every job takes one share of the machine, and a measurement takes all.
WHOLE_MACHINE = 10_000
# A build gains little from more, and would wait longer in a cluster's queue.
_MOST_QUEUED_THREADS = 16


class Rules:
    """Made once, when the Snakefile is read."""

    prepared: ClassVar[Invocation | None] = None
    """`run` plans first, and leaves that here. It also writes the tables itself."""
    with_tables: ClassVar[bool] = True

    def __init__(self, workflow: Any, config: Mapping[str, Any]) -> None:
        self.invocation = self.prepared or _invoke(workflow, config)
        self.results, self.plan = self.invocation.results, self.invocation.plan
        site, self.stamp = self.invocation.site, str(self.invocation.stamp)
        self.all_cpus = len(self.plan.host.usable_cpus)
        self.many_cpus = min(self.all_cpus, _MOST_QUEUED_THREADS) if site.slurm else self.all_cpus
        # One for each side. The cases have a budget of time, which another job would eat into.
        self.case_threads = min(self.all_cpus, 3)
        # The build of a patch asks for all CPUs, and mostly compiles one file.
        self.beside_a_build = 1 if site.slurm else 0
        self.artifacts = [self._manifest(job.ref) for job in self.invocation.wanted]
        tables = [*map(str, published.files(self.results)), self.stamp]
        self.tables = tables if self.with_tables or not self.prepared else []
        if not site.slurm:
            workflow.register_resource("machine", WHOLE_MACHINE)
            workflow.register_resource("beside", max(self.all_cpus, 2))
        # A cell is a part of a measurement, and has to get the same kind of node and as much time.
        if "measure" in (given := workflow.resource_settings.overwrite_resources):
            workflow.resource_settings.overwrite_resources = {"cell": given["measure"], **given}
        executing = workflow.is_main_process and not workflow.output_settings.dryrun
        if (
            executing
            and not workflow.modifier.is_main_snakefile()
            and not Path(self.stamp).exists()
        ):
            # Snakemake calls no handler of a module.
            self.invocation.begin(take_signals=False)
            atexit.register(lambda: self.end() if self.results.failures.exists() else None)

    def needs(self, *stages: str) -> Callable[[Any], list[str]]:
        """An input: the job's upstream artifacts of these stages."""

        def of_job(wildcards: Any) -> list[str]:
            job = self._job(wildcards)
            # What exists is right by its key, whichever of its inputs has to be made again.
            done = self.results.has(job.ref)
            needs = (need for need in job.needs if need.stage in stages)
            return [self._manifest(need) for need in needs if not done or self.results.has(need)]

        return of_job

    def job(self, wildcards: Any, output: Any) -> list[str]:
        return [*self.invocation.python, "-P", "-m", "llama_assay.workflow.job"]

    def own_python(self, wildcards: Any, output: Any) -> str:
        return sys.executable

    def title(self, wildcards: Any, output: Any) -> str:
        return self._job(wildcards).title

    def exclusive(self, wildcards: Any) -> str:
        alone = "--exclusive" if self._job(wildcards).recipe.is_timed else ""
        return f"{alone} {self.invocation.site.extra}".strip()

    def timing_threads(self, wildcards: Any) -> int:
        return self.all_cpus if self._job(wildcards).recipe.is_timed else 1

    def arm_threads(self, wildcards: Any) -> int:
        """For an arm's untimed run: its own, or all where the program chooses. Otherwise one."""
        recipe = self._job(wildcards).recipe
        started = (launch.on(run) for launch in find(Launch, recipe) for run in find(Run, recipe))
        most = max((launch.threads or self.all_cpus for launch in started), default=1)
        return min(most, self.all_cpus)

    def memory(self, wildcards: Any, threads: int) -> int:
        return memory_mib(self._job(wildcards), threads, self.plan, self.results)

    def reported(self) -> list[str]:
        """For `snakemake --report`, which must not bundle the tables of another study."""
        paths = list(map(str, published.files(self.results)))
        if self.results.report.exists() and not self.invocation.stamp.exists():
            return paths
        return [report(path, category="Results") for path in paths]

    def end(self) -> None:
        if self.prepared:
            return
        try:
            self.invocation.drop_finished_journals()
            if not self.invocation.stamp.exists():
                self.invocation.end()
            print(f"\n{Summary.read(self.invocation.stamp).text}", flush=True)
        except AssayError as error:
            tell(str(error))

    def _job(self, wildcards: Any) -> Job:
        return self.plan.by_key[wildcards.key]

    def _manifest(self, ref: Ref) -> str:
        path: str = ancient(str(self.results.artifact(ref) / MANIFEST))
        return path


def _invoke(workflow: Any, config: Mapping[str, Any]) -> Invocation:
    try:
        studies, options = workflow.config_settings.configfiles, workflow.config_settings.config
        if not workflow.modifier.is_main_snakefile():
            studies = _of_module(workflow, config)
            options = {"cluster": config["cluster"]} if "cluster" in config else {}
        if len(studies) > 1:
            raise InputError("a study is one file: give one --configfile")
        resources = workflow.resource_settings.default_resources
        flags = _flags_of_snakemake() if options and workflow.is_main_process else {}
        site = Site.of(options, resources, workflow.deployment_settings.deployment_method, flags)
        study = (*studies, workflow_files.DEFAULT_STUDY)[0] if workflow.is_main_process else None
        return Invocation(study, site, running=not workflow.output_settings.dryrun)
    except AssayError as error:
        tell(str(error))
        raise SystemExit(error.exit_code) from None


def _flags_of_snakemake() -> dict[str, Any]:
    """It gives a workflow the executor's settings only after it has read the Snakefile."""
    from snakemake.cli import parse_args

    if "snakemake" not in Path(sys.argv[0]).parts[-2:]:
        return {}
    with contextlib.redirect_stderr(io.StringIO()):
        return dict(vars(parse_args(sys.argv[1:])[1]))


def _of_module(workflow: Any, config: Mapping[str, Any]) -> list[Path]:
    """We read the study's file ourselves: Snakemake's copy has OFF as False, and no lines."""
    if workflow.modifier.path_modifier.prefix:
        raise InputError("the module writes to ./results, and takes no prefix")
    if "study" in config:
        return [Path(config["study"])]
    whole = [Path(file) for file in workflow.configfiles if load_configfile(file) == config]
    if config and not whole:
        raise InputError('give the module the name of a study\'s file: config: {"study": FILE}')
    return whole[:1]
