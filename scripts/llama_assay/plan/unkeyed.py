"""Edits to what an arm may read and no key holds: whole folders, and files that it also writes."""

import contextlib
import os
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path


def edits(paths: Iterable[str], ours: Collection[Path]) -> dict[Path, float]:
    """When each file at or in these paths changed, but for results, hidden folders and `ours`."""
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
        of_results = {
            f for f in folders if all(Path(top, f, n).exists() for n in ("store", "logs"))
        }
        # A folder's own time tells of a deleted file. A run changes that of the one that it is in.
        if not of_results and not any(each.parent == Path(top) for each in left_out):
            yield Path(top)
        kept = (f for f in folders if f[0] != "." and Path(top, f) not in left_out)
        folders[:] = [f for f in kept if f not in of_results]
        yield from (file for name in names if (file := Path(top, name)) not in left_out)
