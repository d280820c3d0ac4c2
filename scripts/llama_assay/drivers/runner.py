"""Running arms with any driver: its command, its reading and its crashes."""

import contextlib
import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from llama_assay.drivers import crashes, driver_of
from llama_assay.drivers.base import Purpose, Reading, Start
from llama_assay.drivers.launcher import Launcher
from llama_assay.errors import ArmFailed, StageError
from llama_assay.llamacpp import bench, spelling
from llama_assay.plan import outside
from llama_assay.plan.context import Context
from llama_assay.plan.launch import Launch, Run, Setup
from llama_assay.plan.metrics import PEAK_MEMORY, counter_value_name, metric_value_name
from llama_assay.store.keys import digest
from llama_assay.system import machine_faults
from llama_assay.system.process import Command, Finished
from llama_assay.text import redact

KEPT_CHARACTERS = 2000


class Runner(Launcher):
    def __init__(self, setup: Setup, context: Context) -> None:
        super().__init__(setup, context)
        self.driver = driver_of(setup)
        self._started: set[tuple[Launch, Run]] = set()

    def start(self, launch: Launch, run: Run, purpose: Purpose) -> Start:
        return Start(self, launch.on(run), run, purpose)

    def run(self, start: Start, who: str) -> tuple[Finished, Reading]:
        with self.command(start) as command:
            finished = self.driver.execute(command, start)
        return finished, self.read(finished, start, who)

    @contextlib.contextmanager
    def command(self, start: Start) -> Iterator[Command]:
        """A command whose working folder is empty, and is deleted after the block."""
        launch, run = start.launch, start.run
        argv = [*self.driver.arguments(start), *self.user_arguments(launch, run)]
        if self.driver.program:
            argv = self.spelled(argv, launch, run)
        first = (launch, run) not in self._started
        self._started.add((launch, run))
        # A tracer would follow the prefix, and not the program that it starts.
        bare = launch.model_copy(update={"prefix": ()}) if start.purpose == "trace" else launch
        with (
            outside.watching(launch, self.context.results, first=first),
            self.placed(argv, bare, run) as command,
        ):
            yield command

    def crashed(self, finished: Finished, start: Start, problem: str) -> ArmFailed:
        """The error to raise for an arm that failed, once that is on record."""
        results = self.context.results
        if not (fault := machine_faults.cause(finished, "it", results.shared)):
            crashes.record(finished, problem, start, self.setup, results)
        return ArmFailed(problem, by_machine=bool(fault), by_signal=crashes.by_signal(finished))

    def read(self, finished: Finished, start: Start, who: str) -> Reading:
        if finished.fault:
            raise self.crashed(finished, start, finished.describe(who))
        try:
            reading = self.driver.numbers(finished, start.run)
            _require_attention(self.user_arguments(start.launch, start.run), reading)
            values = dict(reading.values)
            for n, pattern in enumerate(self.setup.metrics):
                values[metric_value_name(n)] = _required_number(pattern, finished)
            for n, pattern in enumerate(self.setup.counters):
                if (count := _last_number(pattern, finished)) is not None:
                    values[counter_value_name(n)] = count
        except StageError as error:
            raise self.crashed(finished, start, f"{who} {error}") from None
        if finished.peak_bytes:
            values[PEAK_MEMORY] = finished.peak_bytes / 2**20
        # Cut twice, since the end of a token would not be known for one.
        ends = (redact(text[-2 * KEPT_CHARACTERS :]) for text in (finished.stderr, finished.stdout))
        said = "".join(end[-KEPT_CHARACTERS:] for end in ends)
        settings = {name: redact(value) for name, value in reading.settings.items()}
        mapped = filter(Path.is_file, map(Path, finished.libraries))
        libraries = {str(file): self.context.results.digests.of(file) for file in mapped}
        return reading.model_copy(
            update={"values": values, "said": said, "settings": settings, "libraries": libraries}
        )


def _require_attention(args: Sequence[str], reading: Reading) -> None:
    asked = ["".join(values) for flag, values in bench.flags(args) if flag in bench.ATTENTION]
    if asked and (reported := reading.settings.get("flash_attn")):
        both = {spelling.attention(asked[-1]), spelling.attention(reported)}
        if both == {True, False}:
            raise StageError(f"was given -fa {asked[-1]}, and reports flash_attn {reported}")


def matches(pattern: str, output: str) -> list[str]:
    return re.findall(pattern, output.replace("\r\n", "\n"), re.M)


def shortened(texts: Sequence[str]) -> tuple[str, ...]:
    """In a form that is small enough to store for every round, and still tells two apart."""
    if sum(map(len, texts)) + len(texts) > KEPT_CHARACTERS:
        return (f"a text with the hash {digest([redact(text) for text in texts])}",)
    return tuple(map(redact, texts))


def _last_number(pattern: str, finished: Finished) -> float | None:
    """From the last match on standard output, or else on standard error."""
    if not (found := matches(pattern, finished.stdout) or matches(pattern, finished.stderr)):
        return None
    text = found[-1]
    with contextlib.suppress(ValueError):
        if math.isfinite(number := float(text)):
            return number
    raise StageError(f"printed '{text[:40]}' for the pattern {pattern}, which is not a number")


def _required_number(pattern: str, finished: Finished) -> float:
    if (value := _last_number(pattern, finished)) is None:
        said = f"; it ended with: {words}" if (words := finished.last_words()) else ""
        raise StageError(f"exited 0 with no number: nothing matches the pattern {pattern}{said}")
    return value
