"""Running Snakemake on a study from this process, for the commands."""

import os
from collections.abc import Sequence
from pathlib import Path

from snakemake.cli import args_to_api, parse_args
from snakemake.exceptions import print_exception

from llama_assay import workflow_files
from llama_assay.errors import BROKEN, PASSED, InputError
from llama_assay.report.published import Summary
from llama_assay.workflow.wiring import LABEL, Wiring

_INTERRUPTED = 130


def launch(study: Path, snakemake_args: Sequence[str], label: str | None = None) -> int:
    """Returns the exit code."""
    # Or a profiles/default of another workflow, in the current folder, would be taken for ours.
    ours = ["--snakefile", str(workflow_files.SNAKEFILE)]
    if not any(word.startswith("--workflow-profile") for word in snakemake_args):
        ours += ["--workflow-profile", str(workflow_files.PROFILE)]
    parser, args = parse_args([*ours, *snakemake_args])
    if args.configfile or args.config:
        raise InputError("name the study before the --, and give no --configfile or --config")
    if label is not None:
        os.environ[LABEL] = label
    if args.directory:
        study = study.absolute()
        (folder := Path(args.directory).absolute()).mkdir(parents=True, exist_ok=True)
        os.chdir(folder)
        args.directory = None
    wiring = Wiring.prepared = Wiring(study, running=not args.dryrun)
    try:
        succeeded = args_to_api(args, parser)
    except Exception as error:
        print_exception(error)
        succeeded = False
    if wiring.interrupted:
        return _INTERRUPTED
    if args.dryrun or not wiring.stamp.exists():
        return PASSED if succeeded else BROKEN
    summary = Summary.read(wiring.stamp)
    print(f"\n{summary.text}", end="")
    return summary.exit_code if succeeded or summary.exit_code else BROKEN
