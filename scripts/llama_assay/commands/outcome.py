"""How a command that has run a study ends."""

from pathlib import Path
from typing import NoReturn

import typer

from llama_assay.report.markup import Page
from llama_assay.stages.findings import Findings, Summary
from llama_assay.system import locks
from llama_assay.system.progress import tell


def show_and_exit(findings: Findings, *last_lines: str, append_to: Path | None = None) -> NoReturn:
    if not findings.summary:
        raise typer.Exit
    _show(findings.summary, append_to)
    for line in last_lines:
        typer.echo(line)
    raise typer.Exit(findings.summary.exit_code)


def show_answer(findings: Findings, answer: Page, append_to: Path | None = None) -> None:
    """Publish what a search has found."""
    from llama_assay.report.publish import publish

    with locks.hold(findings.stored.results.lock, tell):
        _show(publish(findings, answer), append_to)


def _show(summary: Summary, append_to: Path | None) -> None:
    typer.echo(f"\n{summary.text}", nl=False)
    if append_to:
        with append_to.open("ab") as file:
            file.write(summary.markdown.encode())
