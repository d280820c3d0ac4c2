"""How an arm is started, and the work that it is given."""

from llama_assay.plan.inputs import BuildUse, Fetched, UserFile
from llama_assay.records import Record
from llama_assay.store.keys import Ref, Unkeyed
from llama_assay.system.facts import Cpu, Device


class Machine(Record):
    system: str
    cpu: Cpu
    logical_cpus: int
    usable_cpus: int


class Traffic(Record):
    requests: Ref
    concurrency: int | None
    """Without it, each request is sent at its own time."""
    deadline: float


class Run(Record):
    """The work of one process."""

    prompt: int = 0
    generate: int = 0
    sequences: int = 1
    """Each has those tokens, and all share their batches."""
    text: str = ""
    args: tuple[str, ...] = ()
    files: tuple[UserFile, ...] = ()
    traffic: Traffic | None = None
    model: Fetched | None = None
    threads: int | None = None
    """With `model`, those of a matrix's cell. They count over the arm's."""
    model_name: Unkeyed[str] = ""


class Shape(Record):
    """Batches that a run times: a prompt and then single tokens, after `depth` tokens."""

    depth: int = 0
    prompt: int = 0
    generate: int = 0
    sequences: int = 1

    @property
    def tokens(self) -> int:
        return self.depth + self.prompt + self.generate


class Emulator(Record):
    qemu: UserFile
    version: str
    cpu: Cpu


class OutsideFile(Record):
    """Unlike a UserFile, it may turn out to be something that the arm writes."""

    sha256: str
    path: Unkeyed[str]


class Launch(Record):
    """How an arm starts. In its words, {study#N} stands for the Nth of `files`."""

    build: BuildUse | None = None
    model: Fetched | None = None
    threads: int | None = None
    command: tuple[str, ...] = ()
    args: tuple[str, ...] = ()
    env: tuple[tuple[str, str], ...] = ()
    prefix: tuple[str, ...] = ()
    cpus: tuple[int, ...] = ()
    files: tuple[UserFile, ...] = ()
    emulator: Emulator | None = None
    prompt_cache: bool = False
    devices: tuple[Device, ...] = ()
    """The GPUs that its build can see."""
    outside: tuple[OutsideFile, ...] = ()
    """The files that its words name by an absolute path."""
    absent: Unkeyed[tuple[str, ...]] = ()
    """Such paths at which there is no file yet."""
    written: Unkeyed[tuple[str, ...]] = ()
    """And those that an arm is known to write."""

    def on(self, run: Run) -> "Launch":
        own = {"model": run.model or self.model, "threads": run.threads or self.threads}
        return self.model_copy(update=own)


class Setup(Record):
    """What the arms of an experiment have in common."""

    driver: str
    program: str
    runs: tuple[Run, ...]
    machine: Machine
    metrics: tuple[str, ...] = ()
    counters: tuple[str, ...] = ()
    inputs: tuple[UserFile, ...] = ()
    timeout: Unkeyed[float]
    study_folder: Unkeyed[str]
