"""A trace as it is asked for, as a tracer gives it, and as it is stored."""

from llama_assay.records import Record

TRACE = "trace.json"


class Request(Record):
    argv: tuple[str, ...]
    env: dict[str, str]
    symbols: tuple[str, ...]
    marks: tuple[str, ...]
    """Functions whose entries divide the run."""
    folder: str


class Stretch(Record):
    """The entries from one mark to the next. The first stretch has no mark."""

    mark: str = ""
    hits: dict[str, int]


class Timeline(Record):
    symbols: dict[str, bool] = {}  # noqa: RUF012
    """All that match in the program, and whether each could be watched."""
    stretches: tuple[Stretch, ...] = ()
    untraceable: str | None = None
    fault: str | None = None
    """How the program went wrong."""
    illegal_in: str | None = None


class Counts(Record):
    """One run."""

    symbols: dict[str, bool] = {}  # noqa: RUF012
    phases: dict[str, dict[str, int]] = {}  # noqa: RUF012
    """Entries by phase and symbol, without zeros. Another engine's run is one nameless phase."""
    untraceable: str | None = None
    """Why there are no counts at all."""
    illegal_in: str | None = None
    """The function in which it died of an illegal instruction."""
    nodes: dict[str, dict[str, int]] = {}  # noqa: RUF012
    """For a build with a GPU back end: those of its last graph, by back end and operation."""
    gpu_kernels: dict[str, dict[str, int]] = {}  # noqa: RUF012
    """Their dispatches, by phase and name."""

    def hits(self, phase: str | None) -> dict[str, int | None]:
        """For every symbol; None for one that could not be watched."""
        counted = self.phases.get(phase or "", {})
        return {name: counted.get(name, 0) if ok else None for name, ok in self.symbols.items()}


class Trace(Record):
    format_version: int = 1
    runs: tuple[Counts, ...]


def log_name(run: int) -> str:
    return f"run-{run}.log"
