"""`llama-assay init` and `llama-assay doctor`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from llama_assay import workflow_files
from llama_assay.errors import BROKEN, InputError


def init(study: Annotated[Path, typer.Argument()] = Path("study.yaml")) -> None:
    """Write a short study to start from, and the schema that editors complete it from."""
    study = study / "study.yaml" if study.is_dir() else study
    if study.exists():
        raise InputError(f"{study} exists; name another file")
    study.parent.mkdir(parents=True, exist_ok=True)
    study.write_bytes(workflow_files.STARTER_STUDY.read_bytes())
    if not (schema := study.with_name(workflow_files.SCHEMA.name)).exists():
        schema.write_bytes(workflow_files.SCHEMA.read_bytes())
    command = shlex.join(["llama-assay", "run", str(study)])
    typer.echo(f"Wrote {study}. Name your patches in it, and then: {command}")


def doctor() -> None:
    """Say what is missing or noisy on this host, and how to mend it."""
    from llama_assay.workflow.doctor import MISSING, examine

    findings = examine()
    for finding in findings:
        typer.echo(f"{finding.state:8} {finding.text}")
        if finding.remedy:
            typer.echo(f"{'':8}   {finding.remedy}")
    if any(finding.state == MISSING for finding in findings):
        raise typer.Exit(BROKEN)
