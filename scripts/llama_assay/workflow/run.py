"""Running a study. Every command comes in here, and a search calls it in a loop."""

import contextlib
import functools
import io
import logging
import os
import re
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from snakemake.cli import args_to_api, parse_args, parse_config
from snakemake.exceptions import print_exception

from llama_assay import workflow_files
from llama_assay.errors import InputError, StageError
from llama_assay.plan.planned import Plan
from llama_assay.report import published
from llama_assay.stages.findings import Findings, Summary
from llama_assay.stages.stored import Stored
from llama_assay.study.document import Document
from llama_assay.system.progress import tell
from llama_assay.text import redact
from llama_assay.workflow.invocation import Invocation, Scope, Search
from llama_assay.workflow.rules import Rules
from llama_assay.workflow.site import Site

_OF_FAILED_JOBS = re.compile(r"CalledProcessError|job execution failed|job did not complete")


def run(
    study: Path | Document,
    snakemake_args: Sequence[str] = (),
    *,
    slurm: bool = False,
    verbose: bool = False,
    search: Search | None = None,
    summary_only: bool = False,
    without: Sequence[str] = (),
) -> Findings:
    """Make what the store lacks, and publish the tables and the report into ./results.

    A step of a search publishes nothing: the search does that once, at its end.
    Snakemake talks only to those who ask for that, or who give it arguments.
    With `summary_only`, findings that are published already come without their tables.
    A run `without` some stages gives only its plan and the store's state, unless a job fails.
    """
    start = functools.partial(
        _run, study, snakemake_args, slurm=slurm, verbose=verbose, search=search
    )
    found = start(Scope(stages=without), summary_only=summary_only)
    if search or slurm or not (found.summary and (scope := _without_lost_models(found))):
        return found
    tell("the other models' rows are measured all the same")
    # A gate may name one of the rows that are gone.
    with contextlib.suppress(InputError):
        return start(scope, summary_only=False)
    return found


def _without_lost_models(found: Findings) -> Scope | None:
    """One set has the rows of all models, so it waits for each of them."""
    stored, names = found.stored, set[str]()
    for planned in found.plan.timed:
        ready = {r.model_name: stored[r.model.artifact].ok for r in planned.setup.runs if r.model}
        names.update(name for name, is_ready in ready.items() if any(ready.values()) > is_ready)
    failed = [job.ref for job in found.plan.jobs if stored[job.ref].culprit == job.ref]
    return Scope(failed=failed, models=names) if names else None


def _run(
    study: Path | Document,
    snakemake_args: Sequence[str],
    scope: Scope,
    *,
    slurm: bool,
    verbose: bool,
    search: Search | None,
    summary_only: bool,
) -> Findings:
    talks = verbose or (bool(snakemake_args) and not search)
    parser, args, site = _parsed(snakemake_args, slurm=slurm, talks=talks)
    if args.directory and isinstance(study, Path):
        study = study.absolute()
        (folder := Path(args.directory).absolute()).mkdir(parents=True, exist_ok=True)
        os.chdir(folder)
        args.directory = None
    invocation = Invocation(study, site, running=not args.dryrun, search=search, scope=scope)
    with invocation.held:
        if all(invocation.results.has(job.ref) for job in invocation.wanted):
            if scope.stages:
                return Findings(invocation.plan, Stored(invocation.plan, invocation.results))
            if search or scope.failed:
                return invocation.end()
            if summary_only and not talks and invocation.stamp.exists():
                invocation.drop_finished_journals()
                stored = Stored(invocation.plan, invocation.results)
                return Findings(invocation.plan, stored, summary=Summary.read(invocation.stamp))
        Rules.prepared, Rules.with_tables = invocation, bool(args.dryrun or args.report)
        if not talks:
            logging.getLogger("snakemake.logging").addFilter(_is_news)
            invocation.held.callback(logging.getLogger("snakemake.logging").removeFilter, _is_news)
        # Snakemake writes our command line into its log.
        typed, sys.argv = sys.argv, list(map(redact, sys.argv))
        try:
            succeeded = args_to_api(args, parser)
        except Exception as error:
            print_exception(error)
            succeeded = False
        finally:
            Rules.prepared, sys.argv = None, typed
        return _conclude(invocation, succeeded=succeeded, dry=args.dryrun, scope=scope)


def plan(study: Document, snakemake_args: Sequence[str] = (), *, slurm: bool = False) -> Plan:
    """What `run` would plan."""
    site = _parsed(snakemake_args, slurm=slurm, talks=False)[2]
    return Invocation(study, site, running=False).plan


def _parsed(snakemake_args: Sequence[str], *, slurm: bool, talks: bool) -> tuple[Any, Any, Site]:
    if slurm and not find_spec("snakemake_executor_plugin_slurm"):
        raise InputError("--slurm needs: pip install snakemake-executor-plugin-slurm")
    # It is for the user's other workflows. One who wants it here gives --profile.
    os.environ.pop("SNAKEMAKE_PROFILE", None)
    # Or a profiles/default of another workflow, in the current folder, would be taken for ours.
    ours = ["--snakefile", str(workflow_files.SNAKEFILE)]
    if not any(word.startswith("--workflow-profile") for word in snakemake_args):
        profile = workflow_files.PROFILES / ("slurm" if slurm else "default")
        ours += ["--workflow-profile", str(profile)]
    try:
        with contextlib.redirect_stderr(said := io.StringIO()):
            parser, args = parse_args([*ours, *snakemake_args])
    except SystemExit as ending:
        if not ending.code:
            raise
        problem = said.getvalue().strip().rpartition("error: ")[2]
        advice = "other settings go into the study; see llama-assay run --help"
        raise InputError(f"in the arguments for Snakemake: {problem}; {advice}") from None
    if talks or snakemake_args:
        sys.stderr.write(said.getvalue())
    if args.configfile:
        raise InputError("name the study before the --, and give no --configfile")
    site = Site.of(
        parse_config(args.config),
        args.default_resources,
        args.software_deployment_method,
        vars(args),
    )
    return parser, args, site


def _conclude(invocation: Invocation, *, succeeded: bool, dry: bool, scope: Scope) -> Findings:
    plan, results = invocation.plan, invocation.results
    complete = all(results.has(job.ref) for job in invocation.wanted)
    if not succeeded and not invocation.interrupted and (complete or not invocation.began):
        if not dry:
            published.withdraw(results)
        raise StageError("Snakemake failed, as it says above")
    is_to_go_on = scope.stages and complete and not invocation.interrupted
    if dry or is_to_go_on or not (invocation.began or complete):
        return Findings(plan, Stored(plan, results))
    findings = invocation.end()
    if invocation.interrupted:
        if findings.summary:
            tell(f"what is known so far is in {results.summary}")
        raise KeyboardInterrupt
    return findings


def _is_news(record: logging.LogRecord) -> bool:
    """A job that fails has said why, so only Snakemake's own errors are left to show."""
    about_a_job = str(getattr(record, "event", "")).lower().endswith(("job_error", "group_error"))
    text = str(record.msg)
    return record.levelno >= logging.ERROR and not (about_a_job or _OF_FAILED_JOBS.search(text))
