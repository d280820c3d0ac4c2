"""Running Snakemake on a study from this process, for the commands."""

import logging
import os
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from snakemake.cli import args_to_api, parse_args, parse_config
from snakemake.exceptions import print_exception

from llama_assay import workflow_files
from llama_assay.errors import BROKEN, INTERRUPTED, PASSED, InputError
from llama_assay.workflow.run import Run
from llama_assay.workflow.site import Site
from llama_assay.workflow.wiring import Wiring

# Our users need not know Snakemake, and these lines are about it alone.
_CHATTER = (
    "Assuming unrestricted",
    "Building DAG",
    "Conda environments: ignored",
    "Execute ",
    "Provided ",
    "Rules claiming",
    "Select jobs",
    "Using shell",
)


def launch(study: Path, snakemake_args: Sequence[str], *, slurm: bool = False) -> int:
    """Returns the exit code."""
    if slurm and not find_spec("snakemake_executor_plugin_slurm"):
        raise InputError("--slurm needs: pip install snakemake-executor-plugin-slurm")
    # Or a profiles/default of another workflow, in the current folder, would be taken for ours.
    ours = ["--snakefile", str(workflow_files.SNAKEFILE)]
    if not any(word.startswith("--workflow-profile") for word in snakemake_args):
        profile = workflow_files.PROFILES / ("slurm" if slurm else "default")
        ours += ["--workflow-profile", str(profile)]
    parser, args = parse_args([*ours, *snakemake_args])
    if args.configfile:
        raise InputError("name the study before the --, and give no --configfile")
    site = Site.of(
        parse_config(args.config), args.default_resources, args.software_deployment_method
    )
    if args.directory:
        study = study.absolute()
        (folder := Path(args.directory).absolute()).mkdir(parents=True, exist_ok=True)
        os.chdir(folder)
        args.directory = None
    run = Wiring.prepared = Run(study, site, running=not args.dryrun)
    logging.getLogger("snakemake.logging").addFilter(_is_news)
    try:
        succeeded = args_to_api(args, parser)
    except Exception as error:
        print_exception(error)
        succeeded = False
    if run.interrupted:
        return INTERRUPTED
    if args.dryrun or not (summary := run.summary()):
        return PASSED if succeeded and not run.began else BROKEN
    print(f"\n{summary.text}", end="")
    return summary.exit_code if succeeded or summary.exit_code else BROKEN


def _is_news(record: logging.LogRecord) -> bool:
    return not str(record.msg).startswith(_CHATTER)
