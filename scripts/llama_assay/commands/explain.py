"""`llama-assay explain`."""

import contextlib
import os
from pathlib import Path
from typing import Annotated

import typer

from llama_assay import workflow_files
from llama_assay.commands import options
from llama_assay.errors import InputError
from llama_assay.system import variables
from llama_assay.system.progress import tell


def explain(
    words: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[NAME...]",
            help="A cell's experiment, workload, arm and metric, as many as it takes; or an "
            "artifact's name or key. With --rerun, a study.",
        ),
    ] = None,
    rerun: Annotated[
        bool, typer.Option("--rerun", help="Say what would run again, and why.")
    ] = False,
    label: options.Label = None,
) -> None:
    """Follow a figure of the last run to its sources, or say why a stage would rerun."""
    from llama_assay.plan.planned import Plan
    from llama_assay.report import explain, reruns
    from llama_assay.store import sharing
    from llama_assay.study.load import load_study
    from llama_assay.system import locks
    from llama_assay.workflow.analysis import analyse
    from llama_assay.workflow.planner import plan_file

    options.use_label(label)
    results = sharing.chosen()
    try:
        last = Plan.read(results.plan).study
    except (OSError, ValueError):
        last = None
    if not rerun:
        if last is None:
            raise InputError(f"{results.root} has no record of a run to explain; run a study here")
        with contextlib.suppress(InputError):
            # The plan's file has only marks for the study's secrets.
            load_study(Path(last.file))
        plan = Plan.read(results.plan)
        if under_way := locks.is_held(results.lock):
            tell(f"a run is using the store; this is about {last.path or 'the default study'}")
        findings = analyse(plan, results, under_way=under_way)
        typer.echo(explain.explain(words or [], findings), nl=False)
        return
    if words and words[1:]:
        raise InputError("--rerun takes one study")
    study = Path(words[0] if words else last.file if last else workflow_files.DEFAULT_STUDY)
    plan = plan_file(study, results, os.environ.get(variables.LABEL, ""))
    lines = [f"{job.title}: {reason}" for job, reason in reruns.reasons(plan, results)]
    typer.echo("\n".join(lines) or f"Nothing would run: the store has all that {study} needs.")
