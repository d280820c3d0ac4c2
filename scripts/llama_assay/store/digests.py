"""SHA-256 of files, remembered for the large ones."""

import contextlib
import hashlib
import time
from collections.abc import Iterator
from pathlib import Path

from llama_assay.records import write_whole

_LARGE = 2**20
_NOT_CONTENT = frozenset({".git", ".snakemake", "__pycache__"})
# A write within one tick of a file system's clock leaves the same times behind.
_SETTLED_NS = 20 * 10**6


def sha256_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class Digests:
    """A file is hashed again when its inode, size or either time changed; none can fake ctime."""

    def __init__(self, results: Path, shared: Path | None = None) -> None:
        self._ours = (results, shared or results)
        self._folder = self._ours[-1] / "work" / "digests"

    def of(self, path: Path) -> str:
        if path.is_dir():
            return self._of_folder(path)
        stamp, status = _stamp(path), path.stat()
        if status.st_size < _LARGE:
            return sha256_file(path)
        note = self._folder / stamp
        with contextlib.suppress(OSError):
            if len(remembered := note.read_text()) == 64:
                return remembered
        coarse = status.st_ctime_ns % 10**9 == 0
        settled = time.time_ns() - status.st_ctime_ns > (2 * 10**9 if coarse else _SETTLED_NS)
        digest = sha256_file(path)
        if settled and _stamp(path) == stamp:
            with contextlib.suppress(OSError):
                write_whole(note, digest)
        return digest

    def _of_folder(self, folder: Path) -> str:
        listing = hashlib.sha256()
        for file in self._files(folder, tuple(ours.resolve() for ours in self._ours)):
            listing.update(bytes(file.relative_to(folder)) + f"\0{self.of(file)}\n".encode())
        return listing.hexdigest()

    def _files(self, folder: Path, barred: tuple[Path, ...]) -> Iterator[Path]:
        """Through links too, but never in a circle or into our own results."""
        barred = (*barred, folder.resolve())
        for entry in sorted(folder.iterdir()):
            if entry.name in _NOT_CONTENT:
                continue
            if entry.is_file():
                yield entry
            elif entry.is_dir() and entry.resolve() not in barred:
                yield from self._files(entry, barred)


def _stamp(path: Path) -> str:
    status = path.stat()
    return f"{status.st_ino}-{status.st_size}-{status.st_mtime_ns}-{status.st_ctime_ns}"
