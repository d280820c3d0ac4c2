"""Making a results folder use the store of another."""

import os
from pathlib import Path

from llama_assay.errors import InputError
from llama_assay.store.results import Results
from llama_assay.system import variables


def chosen() -> Results:
    """./results, with the store that the user names now or has named before."""
    shared = os.environ.get(variables.STORE)
    results = _join(Results(), Path(shared)) if shared else Results()
    if results.store.is_symlink() and not results.store.is_dir():
        raise InputError(
            f"the store {results.shared} is gone; mount it, name another with --store, "
            f"or delete {results.root}"
        )
    return results


def _join(results: Results, shared: Path) -> Results:
    """By links, so that every path in the tables still holds and later runs need not be told."""
    theirs = Results(shared.expanduser().resolve())
    theirs = Results(theirs.shared)
    if theirs.root == results.shared.resolve():
        return results
    links = {getattr(results, n): getattr(theirs, n) for n in ("logs", "unfinished", "store")}
    for ours in links:
        if not ours.is_symlink() and ours.exists() and any(ours.iterdir()):
            raise InputError(
                f"{results.root} has a store of its own; name it as the store of your other "
                f"studies, or move it away to use {theirs.root}"
            )
    try:
        results.root.mkdir(parents=True, exist_ok=True)
        for ours, target in links.items():
            target.mkdir(parents=True, exist_ok=True)
            if ours.is_symlink():
                ours.unlink()
            elif ours.exists():
                ours.rmdir()
            ours.symlink_to(target)
    except OSError as error:
        raise InputError(f"cannot use the store {theirs.root}: {error}") from None
    return Results(results.root)
