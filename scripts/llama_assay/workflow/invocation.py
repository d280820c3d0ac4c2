"""One start of the workflow: its plan, its hold on the store, and its first and last steps."""

import contextlib
import importlib
import logging
import os
import shutil
import signal
import sys
import threading
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import llama_assay
from llama_assay.errors import InputError, StageError, unwritable
from llama_assay.plan.planned import Job, Plan
from llama_assay.report import published
from llama_assay.stages.findings import Findings, Summary
from llama_assay.store import older, register, sharing
from llama_assay.store.keys import Ref
from llama_assay.store.results import PROVISIONAL, Failure, Results
from llama_assay.study.document import Document
from llama_assay.system import environment, locks, progress, variables, warden
from llama_assay.workflow import forecast
from llama_assay.workflow.planner import plan_file
from llama_assay.workflow.site import Site

_PACKAGE = Path(llama_assay.__file__).parent

_OF_A_COMMIT_OR_A_CHOICE = ("build", "measure")


@dataclass
class Search:
    """What the steps of one bisection or tuning have in common."""

    uses: list[register.Use] = field(default_factory=list)
    """Of all its steps so far, which `gc` has to keep."""


@dataclass(frozen=True)
class Scope:
    """What a run leaves out, with all that needs it."""

    stages: Collection[str] = ()
    failed: Collection[Ref] = ()
    """These jobs have just failed. Their failures stay on record."""
    models: Collection[str] = ()
    """No matrix has cells for these."""


class Invocation:
    def __init__(
        self,
        study: Path | Document | None,
        site: Site,
        *,
        running: bool,
        search: Search | None = None,
        scope: Scope = Scope(),
    ) -> None:
        """Without a study, this is a cluster job, which reads the plan of the run that sent it."""
        self.site = site
        self.search = search
        self._scope = scope
        self.began = self.interrupted = False
        self.held = contextlib.ExitStack()
        """Closing it lets go of the store and of the signals."""
        # Jobs must run the code that planned them, even where another copy is installed.
        paths = [str(_PACKAGE.parent), *os.environ.get("PYTHONPATH", "").split(os.pathsep)]
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, dict.fromkeys(paths)))
        environment.name_the_user()
        self.results = sharing.chosen() if study else Results()
        if running and study:
            _require_no_files_of_others(self.results)
        with self.withdrawing_on_failure():
            label = os.environ.get(variables.LABEL, "")
            self.plan = self._plan(study, label) if study else Plan.read(self.results.plan)
            self.stamp = published.stamp(self.results, self.plan)
            if running and study:
                self._take_results()
                self._recall_failures()

    @contextlib.contextmanager
    def withdrawing_on_failure(self) -> Iterator[None]:
        """A run that broke must not leave the last one's report to speak for it."""
        try:
            yield
        except Exception as error:
            if not isinstance(error, InputError) or isinstance(error.__cause__, OSError):
                published.withdraw(self.results)
            self.held.close()
            raise

    @property
    def wanted(self) -> list[Job]:
        left_out = set(self._scope.failed)
        for job in self.plan.jobs:
            if job.ref.stage in self._scope.stages or not left_out.isdisjoint(job.needs):
                left_out.add(job.ref)
        return [job for job in self.plan.jobs if job.ref not in left_out]

    @property
    def python(self) -> list[str]:
        """Under conda, its Python gets our package, and none of the libraries beside that."""
        if not self.site.conda:
            return [sys.executable]
        return ["env", f"PYTHONPATH={self._package_alone.absolute()}", "python"]

    @property
    def _package_alone(self) -> Path:
        return self.results.work / "package"

    def _plan(self, study: Path | Document, label: str) -> Plan:
        if self.site.slurm:
            from llama_assay.workflow.cluster import plan_on_node

            return plan_on_node(study, label, self.site)
        return plan_file(study, self.results, label, self.site.granted, self._scope.models)

    def _take_results(self) -> None:
        """One run at a time. Snakemake's own lock would outlive a kill -9; this one cannot."""
        study, results = self.plan.study, self.results
        uses = self.search.uses if self.search else []
        uses += (register.Use(ref=job.ref, name=n) for job in self.plan.jobs for n in job.names)
        try:
            results.work.mkdir(parents=True, exist_ok=True)
            self.held.enter_context(locks.hold(results.lock, progress.tell))
            for job in self.plan.jobs:
                # What was made beside a check that did not pass may be of other files.
                is_unchecked = not all(map(results.has, job.recipe.checks))
                if is_unchecked or (results.artifact(job.ref) / PROVISIONAL).exists():
                    results.delete(job.ref)
            older.note(self.plan.older_keys, results)
            self.plan.write(results.plan)
            register.remember(
                Path(study.file), study.label, uses, results, searching=bool(self.search)
            )
            if not published.are_current(results, self.plan):
                self.stamp.unlink(missing_ok=True)
        except OSError as error:
            advice = "results go to the current folder, or to that of --directory"
            raise unwritable(error.filename or results.root, error, advice) from error
        warden.own_jobs()

    def _remembered(self, ref: Ref) -> Path:
        folder = register.failures_of_search(Path(self.plan.study.file), self.results)
        return folder / self.results.failure_file(ref).name

    def _recall_failures(self) -> None:
        jobs = self.plan.jobs if self.search else ()
        if failed := [job.ref for job in jobs if self._remembered(job.ref).exists()]:
            self._scope = replace(self._scope, failed=failed)
            shutil.rmtree(self.results.failures, ignore_errors=True)
            for ref in failed:
                Failure.read(self._remembered(ref)).write(self.results.failure_file(ref))

    def _remember_failures(self) -> None:
        for job in (job for job in self.plan.jobs if job.ref.stage in _OF_A_COMMIT_OR_A_CHOICE):
            failure = self.results.failure(job.ref)
            if failure and not (
                failure.by_machine or self.interrupted or self.results.has(job.ref)
            ):
                failure.write(self._remembered(job.ref))

    def drop_finished_journals(self) -> None:
        """Not in the job: Snakemake deletes the manifest of a job that is cut off at its end."""
        for job in self.plan.jobs:
            if job.recipe.is_timed and self.results.has(job.ref):
                shutil.rmtree(self.results.journal(job.ref), ignore_errors=True)

    def begin(self, *, take_signals: bool = True) -> None:
        results, self.began = self.results, True
        published.withdraw(results)
        for ending in (signal.SIGINT, signal.SIGTERM) if take_signals else ():
            self.held.callback(signal.signal, ending, signal.signal(ending, self._interrupt))
        logging.getLogger("snakemake.logging").addFilter(_erase_progress)
        left = [d for d in results.drafts.glob("*") if not locks.is_held(results.draft_lock(d))]
        left += [] if self._scope.failed else [results.failures]
        for folder in (self._package_alone, *left):
            shutil.rmtree(folder, ignore_errors=True)
        self.drop_finished_journals()
        if self.site.conda:
            self._package_alone.mkdir()
            (self._package_alone / _PACKAGE.name).symlink_to(_PACKAGE)
        if self.search:
            return
        for experiment in self.plan.experiments:
            for warning in experiment.warnings:
                progress.tell(f"warning: {experiment.name}: {warning}")
        for line in forecast.lines(self.plan, results):
            progress.tell(line)
        if any(job.ref.stage == "build" and not results.has(job.ref) for job in self.plan.jobs):
            # Nothing is timed before a build is done, so this disturbs nothing.
            threading.Thread(target=_import_the_report, daemon=True).start()

    def end(self) -> Findings:
        """After a failure too, the tables show what there is."""
        from llama_assay.report.publish import publish
        from llama_assay.workflow.analysis import analyse

        self.drop_finished_journals()
        with self.withdrawing_on_failure():
            findings = analyse(self.plan, self.results)
            if self.search:
                self._remember_failures()
                return findings
            try:
                current = self.stamp.exists()
                findings.summary = Summary.read(self.stamp) if current else publish(findings)
            except OSError as error:
                raise StageError(
                    f"cannot write the tables: {error}; mend that and run again"
                ) from None
        return findings

    def _interrupt(self, *_: object) -> None:
        """Snakemake would only wait for its jobs, unless a terminal had signalled them too."""
        self.interrupted = True
        warden.interrupt_jobs()
        raise KeyboardInterrupt


def _require_no_files_of_others(results: Results) -> None:
    """A run deletes the last one's report, and `results` is a common name for a folder."""
    if any(map(os.path.exists, (results.plan, published.table(results, "artifacts")))):
        return
    if theirs := next(filter(os.path.exists, published.files(results)), None):
        raise InputError(
            f"{theirs} is not ours, and a run would replace it; move it, or run elsewhere"
        )


def _import_the_report() -> None:
    """That takes seconds, which would otherwise come between the last job and the answer."""
    for name in ("pandas", "scipy.special", "scipy.stats", "llama_assay.report.drawing.svg"):
        with contextlib.suppress(ImportError):
            importlib.import_module(name)


def _erase_progress(_: logging.LogRecord) -> bool:
    progress.erase()
    return True
