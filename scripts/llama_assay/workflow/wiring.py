"""The plan, in the terms that Snakemake's rules ask for."""

import contextlib
import os
import shutil
import signal
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from snakemake.io import ancient

import llama_assay
from llama_assay import workflow_files
from llama_assay.errors import BAD_INPUT, AssayError, InputError
from llama_assay.plan.planner import plan_file
from llama_assay.plan.trials import Launch
from llama_assay.plan.views import Job, Plan
from llama_assay.report import published
from llama_assay.store import register, sharing
from llama_assay.store.keys import Ref, find
from llama_assay.store.results import MANIFEST, Results
from llama_assay.system import locks, warden

LABEL = "LLAMA_ASSAY_LABEL"
# Every job takes one share of the machine, and a measurement takes all.
WHOLE_MACHINE = 10_000


class Wiring:
    """Made once, when the Snakefile is read."""

    prepared: "Wiring | None" = None
    """`llama-assay run` plans first, and leaves its plan here for the Snakefile."""

    def __init__(self, study: Path | None, *, running: bool) -> None:
        """Without a study, this is a cluster job, which reads the plan of the run that sent it."""
        self.results = Results()
        if study is not None and (shared := os.environ.get(sharing.VARIABLE)):
            self.results = sharing.join(self.results, Path(shared))
        sharing.require_reachable(self.results)
        self.python = sys.executable
        self.interrupted = False
        self._held = contextlib.ExitStack()
        if study is None:
            self.plan = Plan.read(self.results.plan)
        else:
            self.plan = plan_file(study, self.results.digests, os.environ.get(LABEL, ""))
        self.stamp = published.stamp(self.results, self.plan)
        if running and study is not None:
            self._take_results()
        # Jobs must run the code that planned them, even where another copy is installed.
        paths = [str(Path(llama_assay.__file__).parents[1]), os.environ.get("PYTHONPATH", "")]
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))

    @classmethod
    def of(cls, workflow: Any) -> "Wiring":
        if cls.prepared:
            return cls.prepared
        studies: Sequence[Path] = workflow.config_settings.configfiles
        try:
            if len(studies) > 1 or workflow.config_settings.config:
                raise InputError("a study is one file: give one --configfile, and no --config")
            study = (
                (*studies, workflow_files.DEFAULT_STUDY)[0] if workflow.is_main_process else None
            )
            return cls(study, running=not workflow.output_settings.dryrun)
        except AssayError as error:
            print(f"llama-assay: {error}", file=sys.stderr)
            raise SystemExit(BAD_INPUT) from None

    def _take_results(self) -> None:
        """One run at a time. Snakemake's own lock would outlive a kill -9; this one cannot."""
        try:
            self._held.enter_context(locks.hold(self.results.lock, _say))
            self.plan.write(self.results.plan)
            study, jobs = self.plan.study, self.plan.jobs
            uses = (register.Use(ref=job.ref, name=name) for job in jobs for name in job.names)
            register.remember(Path(study.file), study.label, uses, self.results)
        except OSError as error:
            raise InputError(
                f"cannot write to {self.results.root.absolute()}: {error.strerror}"
            ) from None
        warden.own_jobs()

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
        cpus = len(self.plan.host.usable_cpus)

        def of_job(wildcards: Any) -> int:
            launches = find(Launch, self._job(stage, wildcards).recipe)
            return min(max(launch.threads or cpus for launch in launches), cpus)

        return of_job

    def title(self, stage: str) -> Callable[[Any], str]:
        return lambda wildcards: self._job(stage, wildcards).title

    def everything(self) -> list[str]:
        return [ancient(self._manifest(job.ref)) for job in self.plan.jobs]

    def published(self) -> list[str]:
        return [str(path) for path in (*published.files(self.results), self.stamp)]

    def begin(self) -> None:
        published.withdraw(self.results)
        for ending in (signal.SIGINT, signal.SIGTERM):
            signal.signal(ending, self._interrupt)
        for leftovers in (self.results.failures, self.results.drafts):
            shutil.rmtree(leftovers, ignore_errors=True)
        for experiment in self.plan.proofs:
            for warning in experiment.warnings:
                _say(f"warning: {experiment.name}: {warning}")

    def end(self) -> None:
        """After a failure too, the tables show what there is."""
        if not self.stamp.exists():
            from llama_assay.report.publish import publish

            publish(self.plan, self.results)
        if self is not self.prepared:
            print(f"\n{published.Summary.read(self.stamp).text}", flush=True)

    def _interrupt(self, *_: object) -> None:
        """Snakemake would only wait for its jobs, unless a terminal had signalled them too."""
        self.interrupted = True
        warden.interrupt_jobs()
        raise KeyboardInterrupt

    def _job(self, stage: str, wildcards: Any) -> Job:
        return self.plan.by_ref[Ref(stage=stage, key=wildcards.key)]

    def _manifest(self, ref: Ref) -> str:
        return str(self.results.artifact(ref) / MANIFEST)


def _say(text: str) -> None:
    print(f"llama-assay: {text}", file=sys.stderr, flush=True)
