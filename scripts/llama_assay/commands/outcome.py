"""How a command that has run a study ends."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NoReturn

import typer

from llama_assay.report import history
from llama_assay.report.markup import Page
from llama_assay.stages.findings import Findings, Summary
from llama_assay.store.results import Results
from llama_assay.system import locks
from llama_assay.system.progress import tell


def show_and_exit(findings: Findings, given: Mapping[str, Any], *last_lines: str) -> NoReturn:
    """`given` has the command's flags."""
    if not findings.summary:
        raise typer.Exit
    _show(findings.summary, given)
    for line in last_lines:
        typer.echo(line, err=bool(given.get("as_json")))
    raise typer.Exit(findings.summary.exit_code)


def show_answer(findings: Findings, given: Mapping[str, Any], answer: Page, exit_code: int) -> None:
    """Publish what a search has found."""
    from llama_assay.report.publish import publish

    with locks.hold(findings.stored.results.lock, tell):
        _show(publish(findings, (answer, exit_code)), given)


def _show(summary: Summary, given: Mapping[str, Any]) -> None:
    history.remember(summary.for_scripts, Results())
    typer.echo(summary.for_scripts if given.get("as_json") else f"\n{summary.text}", nl=False)
    if append_to := given.get("append_summary"):
        with Path(append_to).open("ab") as file:
            file.write(summary.markdown.encode())
