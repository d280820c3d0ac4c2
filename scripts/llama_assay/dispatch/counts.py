"""A trace as it is asked for and as it is stored."""

from llama_assay.records import Record

TRACE = "trace.json"


class Request(Record):
    argv: tuple[str, ...]
    env: dict[str, str]
    symbols: tuple[str, ...]
    counters: str
    answer: str


class Counts(Record):
    """One run's entries by symbol; None for a symbol that could not be hooked."""

    hits: dict[str, int | None] = {}  # noqa: RUF012
    untraceable: str | None = None
    """Why there are no counts at all."""
    fault: str | None = None
    """How the program went wrong."""


class Trace(Record):
    format_version: int = 1
    runs: tuple[Counts, ...]
