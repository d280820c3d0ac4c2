"""`llama-assay check` and `llama-assay gc`."""

import contextlib
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from llama_assay.errors import BROKEN, InputError

if TYPE_CHECKING:
    from llama_assay.store.results import Results

Where = Annotated[
    Path | None, typer.Option(metavar="FOLDER", help="A shared store.", show_default="./results")
]


def check(
    repair: Annotated[
        bool,
        typer.Option("--repair", help="Remove what is damaged, so that a run makes it again."),
    ] = False,
    store: Where = None,
) -> None:
    """Hash the whole store again, and name what is damaged."""
    from llama_assay.report import published
    from llama_assay.stages.build import build_tree
    from llama_assay.store.results import damage
    from llama_assay.system import progress

    with _holding(store, changing=repair) as results:
        refs, damaged, shown = results.stored(), 0, progress.Progress("check")
        for number, ref in enumerate(refs):
            shown.show(progress.Status(f"{number} of {len(refs)} artifacts"))
            if problem := damage(ref, results):
                progress.erase()
                typer.echo(f"{results.artifact(ref)}: {problem}")
                damaged += 1
                if repair:
                    published.withdraw(results)
                    results.discard(ref, "damaged")
        progress.erase()
        if damaged and repair:
            # What damaged the store may have damaged these too, and no manifest would tell.
            shutil.rmtree(build_tree.home(results), ignore_errors=True)
    typer.echo(f"{len(refs) - damaged} of {len(refs)} artifacts are whole.")
    if damaged and repair:
        typer.echo(f"The next run makes the others again; samples went to {results.unfinished}.")
    elif damaged:
        typer.echo("To have the others made again: llama-assay check --repair")
        raise typer.Exit(BROKEN)


def gc(
    delete: Annotated[bool, typer.Option("--delete", help="Delete what is listed.")] = False,
    measurements: Annotated[
        bool, typer.Option("--measurements", help="Do not spare measurements and checks.")
    ] = False,
    unfinished: Annotated[
        bool, typer.Option("--unfinished", help="Do not spare an unfinished bisect or tune.")
    ] = False,
    store: Where = None,
) -> None:
    """List what no current study uses, and delete it if told to."""
    from llama_assay.report import terminal
    from llama_assay.report.markup import Page
    from llama_assay.store.results import size_of
    from llama_assay.workflow.unused import survey

    with _holding(store, changing=delete) as results:
        found, page = survey(results, spare_searches=not unfinished), Page()
        sizes = {u: size_of(u.path) / 2**20 for u in found.unused if measurements or not u.measured}
        page.table(("study", "state"), found.studies.items())
        rows = ((str(u.path), f"{size:,.1f}", u.what) for u, size in sizes.items())
        page.table(("unused", "MiB", "what"), rows)
        for unused in sizes if delete else ():
            unused.delete(results)
    total = f"{len(sizes)} unused, {sum(sizes.values()):,.1f} MiB"
    page.line(f"Deleted {total}." if delete else f"{total}." + (" Add --delete." if sizes else ""))
    if spared := len(found.unused) - len(sizes):
        page.line(f"Spared, since they cannot be made again: {spared}. See --measurements.")
    if found.unknown:
        page.line(f"Spared, since {results.studies} does not say whose: {len(found.unknown)}.")
    typer.echo(terminal.render(page), nl=False)


@contextlib.contextmanager
def _holding(store: Path | None, *, changing: bool) -> Iterator["Results"]:
    from llama_assay.report import published
    from llama_assay.store import sharing
    from llama_assay.store.results import Results
    from llama_assay.system import locks, progress

    results = Results(store) if store else sharing.chosen()
    if not results.store.is_dir():
        raise InputError(f"there is no store in {results.root.absolute()}; name one with --store")
    with locks.hold(results.lock, progress.tell, shared=not changing):
        if changing:
            published.expire(results)
        yield results
