"""A folder's earlier answers: each one's summary.json, named by its time."""

from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from llama_assay.records import write_whole
from llama_assay.store.results import Results


def remember(text: str, results: Results) -> None:
    """An answer that is only shown again is not a new one."""
    last = next(earlier(results), None)
    if not last or last[1].read_bytes() != text.encode():
        name = datetime.now(UTC).strftime("%Y-%m-%dT%H%M%SZ-%f.json")
        write_whole(results.history / name, text)


def earlier(results: Results) -> Iterator[tuple[str, Path]]:
    """The newest first, each with its time."""
    for path in sorted(results.history.glob("????-??-??T??????Z-*.json"), reverse=True):
        yield f"{path.name[:13]}:{path.name[13:15]}:{path.name[15:18]}", path
