"""`llama-assay run`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from llama_assay import workflow_files
from llama_assay.commands import options
from llama_assay.system import variables


def run(
    context: typer.Context,
    words: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[STUDY] [-- SNAKEMAKE_ARGS]", help="Without a study, the default one."
        ),
    ] = None,
    label: options.Label = None,
    store: options.Store = None,
    slurm: options.Slurm = False,
    lock: Annotated[
        Path | None, typer.Option(help="Also hold this lock file, the one that flock would take.")
    ] = None,
    as_json: options.Json = False,
    verbose: options.Verbose = False,
) -> None:
    """Run a study into ./results, and print its verdicts."""
    from llama_assay.commands.outcome import show_and_exit
    from llama_assay.workflow.run import run as run_study

    words = words or []
    has_study = bool(words) and not words[0].startswith("-")
    if lock is not None:
        os.environ[variables.LOCK] = str(lock.absolute())
    options.use_label(label)
    options.use_store(store)
    study = Path(words[0]) if has_study else workflow_files.DEFAULT_STUDY
    args = words[has_study:]
    found = run_study(study, args, slurm=slurm, verbose=verbose, summary_only=True)
    show_and_exit(found, context.params)
