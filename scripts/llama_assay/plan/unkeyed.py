"""Edits to what an arm may read and no key holds: whole folders, and files that it also writes."""

import contextlib
import os
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path


def edits(paths: Iterable[str], ours: Collection[Path]) -> dict[Path, float]:
    """When each file in or at these paths last changed. `ours` and hidden folders do not count."""
    left_out, found = {path.resolve() for path in ours}, {}
    printed_to = [os.fstat(descriptor) for descriptor in (1, 2)]
    for file in (file for path in paths for file in _files(Path(path).resolve(), left_out)):
        with contextlib.suppress(OSError):
            status = file.stat()
            if not any(os.path.samestat(status, each) for each in printed_to):
                found[file] = max(status.st_mtime, status.st_ctime)
    return found


def _files(path: Path, left_out: Collection[Path]) -> Iterator[Path]:
    if path.is_file():
        yield path
    for top, folders, names in os.walk(path):
        # A folder's own time tells of a deleted file. Ours change that of the one that holds them.
        if not any(each.parent == Path(top) for each in left_out):
            yield Path(top)
        folders[:] = [f for f in folders if f[0] != "." and Path(top, f) not in left_out]
        yield from (file for name in names if (file := Path(top, name)) not in left_out)
