"""What a driver says about its program. Only the three abstract methods have no default."""

import shlex
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from llama_assay.drivers.launcher import Launcher
from llama_assay.drivers.serving.replies import Reply
from llama_assay.drivers.turns import Stopping, Turns
from llama_assay.llamacpp import bench, completion
from llama_assay.plan.launch import Launch, Run, Shape
from llama_assay.plan.metrics import DECODE, PREFILL, PlannedMetric
from llama_assay.records import Record
from llama_assay.study.experiment import Arm, Workload
from llama_assay.system import process
from llama_assay.system.process import Command, Finished
from llama_assay.system.progress import Status
from llama_assay.verdicts.evidence import MICROBENCHMARK

Purpose = Literal["time", "probe", "trace", "text", "count", "load"]
"""With `text` it generates what is to be compared. `count` is the timed work without a warm-up, and
`load` only what comes before that."""

_FLAGS = {"probe": ["-v"], "trace": ["--no-warmup", "-v"]}
_FLAGS |= {"count": ["--no-warmup"], "load": ["--no-warmup"]}
_AGAINST_TURNS = {
    "--rpc": "leaves work to another process, which would not stop",
    "--sleep-idle-seconds": "goes by a clock that would run on during a stop",
}


class Work(Record):
    """What the hook has counted in one process."""

    stretches: tuple[int, ...]
    """The tokens that were computed, from each emptying of the context to the next."""
    seconds: float = 0
    """Of the graphs since the last emptying."""
    last_seconds: float
    """Of the last of them, as many as hold the driver's `last_tokens`."""
    in_steps: int | None = None
    """The tokens of all steps that were timed."""


class Reading(Record):
    """What one process yielded."""

    values: dict[str, float]
    settings: dict[str, str] = {}  # noqa: RUF012
    seconds: float
    """How long the work took; where the program says so, without loading and warm-up."""
    said: str = ""
    """The end of its output, as it came."""
    replies: tuple[Reply, ...] = ()
    hashes: dict[str, str] = {}  # noqa: RUF012
    """Of a server's program, libraries and model, the same before it ran and after."""
    operations: dict[str, float] = {}  # noqa: RUF012
    """The seconds of one workload, by OP TYPE SHAPE."""
    work: Work | None = None
    libraries: dict[str, str] = {}  # noqa: RUF012
    """The SHA-256 of each library of llama.cpp's that it had mapped, where we looked."""
    printed: tuple[str, ...] | None = None
    """What it generated, or what the pattern of the output check matches; see `shortened`."""


@dataclass
class Start:
    """One process that is about to be started."""

    launcher: Launcher
    launch: Launch
    run: Run
    purpose: Purpose
    port: int = 0
    """Where a server is to listen, once its driver has chosen."""
    repeats: int = 1
    """Of the workload, where the arms take turns by steps or a GPU has to warm up."""
    rivals: int = 0
    """The other arms that it takes turns with."""

    @property
    def program(self) -> str:
        assert self.launch.build
        return str(self.launcher.context.programs(self.launch.build) / self.launcher.setup.program)

    @property
    def model(self) -> str:
        return self.launcher.model(self.launch)

    @property
    def help(self) -> str:
        return self.launcher.help(self.program, self.launch, self.run)

    @property
    def usual_flags(self) -> list[str]:
        """The thread count, and what its purpose needs."""
        threads = ["-t", str(self.launch.threads)] if self.launch.threads else []
        return [*threads, *_FLAGS.get(self.purpose, ())]


class Driver(ABC):
    program = ""
    """The llama.cpp program that it runs. With one, arms need a build and a model, and their output
    and kernels are checked unless the study says no."""
    starts_a_program = True
    """Without one, cases are all that checks an arm, and nothing is timed."""
    keys: tuple[str, ...] = ("emulate",)
    """Those of a study's keys that it takes and that some other driver does not."""
    required_keys: tuple[str, ...] = ()
    """Those that the experiment itself must have. An arm's keys do not count."""
    reserved_flags: Mapping[str, tuple[str, ...]] = {}
    """By what in the study sets them instead."""
    settings: Mapping[str, tuple[str, ...]] = {}
    """The settings that it reports, each with the flags that set it."""
    default_workloads: Mapping[str, Workload] = {
        DECODE: Workload(generate=64),
        PREFILL: Workload(prompt=256),
    }
    sends_requests = False
    """Whether a workload is traffic for a server, and not a number of tokens."""
    generates_text = False
    """Whether it samples tokens, so that `texts` has something to compare."""
    aspect = MICROBENCHMARK
    """Where its timings stand in the decisions table."""
    why_not_lockstep = "its time would include the other arms' turns"
    """Empty if it is timed by ggml's clock, by a client or by the hook's steps."""
    in_steps = False
    """Whether the hook times it. Otherwise a turn ends between two batches."""
    has_sequences = False
    """Whether a workload's `concurrency` is the number of sequences in a batch."""
    other_paths: tuple[tuple[str, ...], ...] = (("-fa", "off"), ("--no-repack",), ("-ctk", "q8_0"))
    """Flags that send the work through other code, for finding a run that reaches a change."""
    other_caches: tuple[tuple[str, ...], ...] = (
        ("-fa", "on"),
        ("-fa", "off"),
        ("-fa", "on", "-ctk", "q8_0", "-ctv", "q8_0"),
    )
    """Flags under which llama.cpp lays out its KV cache and its masks in each of its ways."""
    marks: tuple[str, ...] = ()
    """Functions whose entries divide a traced run."""

    @abstractmethod
    def metrics(self, name: str, workload: Workload, run: int) -> list[PlannedMetric]:
        """Those of one workload. Peak memory and the study's own are added to them."""

    @abstractmethod
    def arguments(self, start: Start) -> list[str]:
        """The program and its arguments, before those of the workload and the arm."""

    @abstractmethod
    def numbers(self, finished: Finished, run: Run) -> Reading:
        """Values by their `value_name`. Raises StageError with what follows the arm's name."""

    def workload_problem(self, workload: Workload) -> str | None:
        empty = not (workload.prompt or workload.generate)
        return "needs prompt or generate, a number of tokens" if empty else None

    def flag_problem(self, flag: str, values: Sequence[str], earlier: Sequence[str]) -> str | None:
        """The rest of a sentence that starts with the flag."""
        return None

    def warnings(self, arm: Arm, words: str, patched: Mapping[str, str]) -> list[str]:
        """`patched` has each file that the arm's patches change, with the patch's name."""
        return []

    def share_runs(self, workloads: Mapping[str, Workload]) -> list[list[str]]:
        """The workloads that each process serves."""
        return [[name] for name in workloads]

    def prompt(self, tokens: int, own_text: str | None) -> str:
        return ""

    def execute(self, command: Command, start: Start) -> Finished:
        """Run the arm's command, or a tracer that starts it, and log that."""
        log = start.launcher.context.log
        if start.purpose != "time":
            return log.attempt(command, lambda _: Status("running"))
        log.command(command)
        log.result(finished := process.run(command))
        return finished

    def in_turns(self, command: Command, start: Start) -> Turns[Finished]:
        """The same for a timed command in which the hook has been told to stop."""
        log = start.launcher.context.log
        log.command(command)
        with process.Child(command) as child:
            yield from Stopping(child).watch()
            log.result(finished := child.finish())
        return finished

    def why_not_in_turns(self, args: Sequence[str]) -> str:
        """What stops would change about a program with these flags."""
        return next(
            (f"{flag} {_AGAINST_TURNS[flag]}" for flag in args if flag in _AGAINST_TURNS), ""
        )

    def last_tokens(self, run: Run) -> int:
        """Those at the end of a run for which the program reports a time of their own."""
        return run.prompt + run.generate

    def clocks(self, reading: Reading, work: Work, run: Run) -> list[tuple[float, float]]:
        """Each time that the program has reported, with that of the graphs within it."""
        return [(reading.seconds, work.last_seconds)]

    def texts(self, finished: Finished) -> list[str]:
        """What it has generated, or the hash of each."""
        return []

    def phases(self, marks: Sequence[str], run: Run, reading: Reading) -> dict[str, Sequence[int]]:
        """Which stretches of a traced run, given the mark that opens each, are of which phase."""
        return {"": range(len(marks))}

    def shapes(self, start: Start) -> list[Shape]:
        """What a run times, and so what the output check has to cover."""
        return [Shape(prompt=start.run.prompt, generate=start.run.generate)]

    def for_perplexity(self, args: Sequence[str]) -> list[str]:
        """The same settings for the output check. Raises LookupError with a flag that has none."""
        kept = (pair for pair in bench.flags(args) if pair[0] not in completion.ABOUT_GENERATING)
        return [word for flag, values in kept for word in (flag, *values)]

    def beyond_the_check(self, launch: Launch, run: Run, *, shared: bool) -> list[str]:
        """The settings that can change the output, and that the output check does not exercise.

        It may cover more of those that the arm has in common with its baseline: the `shared` ones.
        """
        return []

    def flags_to_paste(self, threads: Mapping[str, str], args: Sequence[str]) -> list[str]:
        """A sweep's best settings, for llama-cli and llama-server. `threads` has -t and -tb."""
        return [*map(" ".join, threads.items()), shlex.join(args)]
