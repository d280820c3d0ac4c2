"""What we record about a machine."""

from typing import NamedTuple

from llama_assay.records import Record


class Cpu(Record):
    """What decides which instructions run. Features have Linux's names on every system."""

    machine: str
    model: str
    features: tuple[str, ...]


class Compiler(Record):
    version: str
    target: str


class Device(Record):
    """A GPU. Two cards of one kind are the same."""

    backend: str
    name: str
    driver: str = ""


class Memory(NamedTuple):
    total: int
    available: int


class Layout(Record):
    """What shapes a timing beyond the CPU's identity. None is "this system does not say"."""

    core_kinds: dict[str, int] = {}  # noqa: RUF012
    governors: tuple[str, ...] = ()
    cpu_limit: float | None = None
    numa_nodes: dict[str, str] = {}  # noqa: RUF012


class HostRecord(Record):
    name: str
    system: str
    cpu: Cpu
    logical_cpus: int
    usable_cpus: int
    memory_bytes: int
    layout: Layout
