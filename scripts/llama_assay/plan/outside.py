"""Files that an arm's words name by an absolute path, as in LD_PRELOAD or -md DRAFT.gguf.

What the arm reads belongs in its key, and what it writes, such as a log, does not. Only a run
tells the two apart, so a file counts as read until an arm is seen to write it.
"""

import contextlib
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from llama_assay.llamacpp import building
from llama_assay.plan.context import require_content
from llama_assay.plan.launch import Launch
from llama_assay.records import write_whole
from llama_assay.store.keys import digest
from llama_assay.store.results import Results

_START = re.compile(r"""(?:^|(?<=[\s'",;:=<>@(]))(?=/(?!/|(?:proc|sys|dev)/))""")
PATH_END = re.compile(r"""[\s'",;:|&<>(){}*?$\[]|$""")


def named_paths(words: Iterable[str]) -> list[Path]:
    """Each path that exists, or whose folder does."""
    found: list[Path] = []
    for tail in (word[start.start() :] for word in words for start in _START.finditer(word)):
        # A path may hold spaces and have other words after it: take the longest there is.
        paths = [Path(tail[: end.start()]) for end in PATH_END.finditer(tail)][::-1]
        folder = next((path.parent for path in paths if exists(path.parent)), None)
        possible = [path for path in paths if path.parent == folder and path.name]
        for path in list(filter(exists, possible))[:1] or possible:
            found += map(path.with_name, building.split_shards(path.name))
    return list(dict.fromkeys(found))


def exists(path: Path) -> bool:
    try:
        return path.exists()
    except OSError:
        return False


def is_written(path: Path, results: Results) -> bool:
    return _note(path, results).exists()


@contextlib.contextmanager
def watching(launch: Launch, results: Results, *, first: bool) -> Iterator[None]:
    """Around one process. What the `first` of its kind leaves alone, later ones must too."""
    absent = [path for path in map(Path, launch.absent) if not path.exists()]
    for path in absent:
        # Beforehand, since a kill -9 leaves no time to note it afterwards.
        write_whole(_note(path, results), bytes(path))
    read = [file for file in launch.outside if not is_written(Path(file.path), results)]
    before = {Path(file.path): _last_change(Path(file.path)) for file in read}
    try:
        yield
    finally:
        for path in (path for path in absent if not path.exists()):
            _note(path, results).unlink(missing_ok=True)
        for path in (path for path in before if first and _last_change(path) != before[path]):
            write_whole(_note(path, results), bytes(path))
    for file in (file for file in read if not is_written(Path(file.path), results)):
        require_content(Path(file.path), file.sha256, results)


def _last_change(path: Path) -> int | None:
    return path.stat().st_ctime_ns if path.exists() else None


def _note(path: Path, results: Results) -> Path:
    return results.notes / "written" / digest(str(path))
