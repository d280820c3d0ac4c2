"""`llama-assay log` and `merge`, which read answers and run nothing."""

import json
from pathlib import Path
from typing import Annotated

import typer

from llama_assay.commands import flags
from llama_assay.errors import InputError


def log(
    most: Annotated[
        int | None, typer.Option("--max-count", "-n", min=1, help="Only the newest N.")
    ] = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print a list of each one's summary.json.")
    ] = False,
) -> None:
    """List this folder's earlier answers, the newest first."""
    from llama_assay.report import for_scripts, history, terminal
    from llama_assay.report.markup import Page
    from llama_assay.store.results import Results
    from llama_assay.system.progress import tell

    found, page = [], Page()
    for when, path in list(history.earlier(Results()))[:most]:
        try:
            found.append((when, for_scripts.read(path)))
        except InputError as error:
            tell(f"left out: {error}")
    if as_json:
        listed = [{"time": when, **answer.model_dump(mode="json")} for when, answer in found]
        typer.echo(json.dumps(listed, indent=1))
        return
    page.records(
        {
            "time": when,
            "exit": str(answer.exit_code),
            "study": answer.study,
            "label": answer.label,
            "patches": " ".join(each[:8] for arm in answer.arms for each in arm.patches[-1:]),
            "answer": answer.answer,
        }
        for when, answer in found
    )
    typer.echo(terminal.render(page).rstrip() or "No run has given an answer in this folder.")


def merge(
    results: Annotated[
        list[Path],
        typer.Argument(metavar="RESULT...", help="Each one's summary.json, or results folder."),
    ],
    names: Annotated[
        flags.Texts,
        flags.listed(help="What to call each.", default="its GPU or CPU", metavar="NAME,..."),
    ] = None,
) -> None:
    """Print one Markdown table of several machines' results for the same change."""
    from llama_assay.commands import lists
    from llama_assay.report import markdown, merged

    page = merged.page_of(results, lists.names(names, "--names"))
    typer.echo(markdown.render(page), nl=False)
