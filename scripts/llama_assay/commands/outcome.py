"""How a command that has run a study ends."""

from typing import NoReturn

import typer

from llama_assay.report import published
from llama_assay.stages.findings import Findings


def show_and_exit(findings: Findings, *last_lines: str) -> NoReturn:
    if not findings.ran:
        raise typer.Exit
    summary = published.Summary.read(published.stamp(findings.stored.results, findings.plan))
    typer.echo(f"\n{summary.text}" + "".join(f"{line}\n" for line in last_lines), nl=False)
    raise typer.Exit(findings.exit_code)
