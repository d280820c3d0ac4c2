"""How a command that has run a study ends."""

from typing import NoReturn

import typer

from llama_assay.report import published
from llama_assay.report.markup import Page
from llama_assay.stages.findings import Findings
from llama_assay.system import locks
from llama_assay.system.progress import tell


def show_and_exit(findings: Findings, *last_lines: str) -> NoReturn:
    if not findings.ran:
        raise typer.Exit
    summary = published.Summary.read(published.stamp(findings.stored.results, findings.plan))
    typer.echo(f"\n{summary.text}" + "".join(f"{line}\n" for line in last_lines), nl=False)
    raise typer.Exit(findings.exit_code)


def show_answer(findings: Findings, answer: Page) -> None:
    """Publish what a search has found."""
    from llama_assay.report.publish import publish

    with locks.hold(findings.stored.results.lock, tell):
        typer.echo(f"\n{publish(findings, answer).text}", nl=False)
