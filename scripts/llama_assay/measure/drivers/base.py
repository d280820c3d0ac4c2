"""What all drivers share: placeholders, the arm's environment, counters and peak memory."""

import contextlib
import math
import re
import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

from llama_assay.errors import StageError
from llama_assay.plan.context import Context
from llama_assay.plan.slots import PEAK_MEMORY, counter_slot
from llama_assay.plan.supplies import UserFile
from llama_assay.plan.trials import Launch, Run, Setup
from llama_assay.records import Record
from llama_assay.serving.replies import Reply
from llama_assay.store.keys import find
from llama_assay.system import environment, process
from llama_assay.system.process import Command, Finished
from llama_assay.text import redact

Purpose = Literal["time", "probe", "trace"]

_PLACEHOLDER = re.compile(r"\{(build|model|threads|prompt|generate|study)(?:#(\d+)[^{}]*)?\}")
_KEPT_CHARACTERS = 2000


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


class Driver(ABC):
    marks: tuple[str, ...] = ()
    """Functions whose entries divide a traced run."""

    def __init__(self, setup: Setup, context: Context) -> None:
        self.setup = setup
        self.context = context
        self._models: dict[str, Path] = {}
        self._help: dict[str, str] = {}

    @abstractmethod
    def arguments(self, launch: Launch, run: Run, purpose: Purpose) -> list[str]:
        """The program and its arguments, before those of the workload and the arm."""

    @abstractmethod
    def numbers(self, finished: Finished, run: Run) -> Reading:
        """Raises StageError with the rest of a sentence that starts with the arm's name."""

    def execute(self, command: Command, launch: Launch, run: Run, purpose: Purpose) -> Finished:
        """Run the latest command, or a tracer that starts it, and log that."""
        log = self.context.log
        if purpose != "time":
            return log.attempt(command)
        log.command(command)
        log.result(finished := process.run(command))
        return finished

    def help(self, launch: Launch, run: Run) -> str:
        """Flags move between commits, so we ask the program."""
        if (program := self.program(launch)) not in self._help:
            with self.placed([program, "--help"], launch, run) as command:
                if (asked := process.run(command)).fault:
                    raise StageError(asked.describe(f"{self.setup.program} --help"))
            self._help[program] = asked.output
        return self._help[program]

    def phases(self, marks: Sequence[str], run: Run, reading: Reading) -> dict[str, Sequence[int]]:
        """Which stretches of a traced run, given the mark that opens each, are of which phase."""
        return {"": range(len(marks))}

    @contextlib.contextmanager
    def command(self, launch: Launch, run: Run, purpose: Purpose) -> Iterator[Command]:
        """A command whose working folder is empty, and is deleted after the block."""
        # A tracer would follow the prefix, and not the program that it starts.
        launch = launch.model_copy(update={"prefix": ()}) if purpose == "trace" else launch
        argv = [*self.arguments(launch, run, purpose), *self.user_arguments(launch, run)]
        with self.placed(argv, launch, run) as command:
            yield command

    @contextlib.contextmanager
    def placed(self, argv: Sequence[str], launch: Launch, run: Run) -> Iterator[Command]:
        """Any program of an arm's, with its prefix, emulator, environment and CPUs."""
        if emulator := launch.emulator:
            argv = [emulator.qemu.path, "-cpu", emulator.cpu.model, *argv]
        argv = [*self.fill(launch.prefix, launch, run), *argv]
        folder = self.context.empty_folder()
        own = {name: self.fill([value], launch, run)[0] for name, value in launch.env}
        try:
            env = environment.for_arm(folder) | own
            yield Command(tuple(argv), env, folder, launch.cpus, self.setup.timeout)
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def user_arguments(self, launch: Launch, run: Run) -> list[str]:
        return [*self.fill(run.args, launch, run, run.files), *self.fill(launch.args, launch, run)]

    def read(self, finished: Finished, run: Run, who: str) -> Reading:
        if finished.fault:
            raise StageError(finished.describe(who))
        try:
            reading = self.numbers(finished, run)
            values = dict(reading.values)
            for n, pattern in enumerate(self.setup.counters):
                if (count := last_number(pattern, finished)) is not None:
                    values[counter_slot(n)] = count
        except StageError as error:
            raise StageError(f"{who} {error}") from None
        if finished.peak_bytes:
            values[PEAK_MEMORY] = finished.peak_bytes / 2**20
        said = (finished.stderr[-_KEPT_CHARACTERS:], finished.stdout[-_KEPT_CHARACTERS:])
        return reading.model_copy(update={"values": values, "said": redact("".join(said))})

    def check_files(self, launches: Sequence[Launch]) -> None:
        """A result is filed under the content of the user's files, so they must still have it."""
        for file in set(find(UserFile, (self.setup, *launches))):
            self.context.user_file(file)

    def program(self, launch: Launch) -> str:
        assert launch.build
        return str(self.context.programs(launch.build) / self.setup.program)

    def model(self, launch: Launch) -> str:
        assert launch.model
        if (key := launch.model.artifact.key) not in self._models:
            self._models[key] = self.context.file(launch.model)
        return str(self._models[key])

    def fill(
        self,
        words: Sequence[str],
        launch: Launch,
        run: Run,
        files: Sequence[UserFile] | None = None,
    ) -> list[str]:
        """Braces that are not ours stay, and what is filled in is never read again."""

        def value(found: re.Match[str]) -> str:
            name, number = found.groups()
            if number is not None:
                return (launch.files if files is None else files)[int(number)].path
            if name == "build":
                return str(self.context.programs(launch.build)) if launch.build else found[0]
            if name == "model":
                return self.model(launch)
            plain = {"threads": launch.threads, "prompt": run.prompt, "generate": run.generate}
            return str(plain.get(name, self.setup.study_folder))

        return [_PLACEHOLDER.sub(value, word) for word in words]


def matches(pattern: str, output: str) -> list[str]:
    return re.findall(pattern, output.replace("\r\n", "\n"), re.M)


def last_number(pattern: str, finished: Finished) -> float | None:
    """From the last match on standard output, or else on standard error."""
    if not (found := matches(pattern, finished.stdout) or matches(pattern, finished.stderr)):
        return None
    text = found[-1]
    with contextlib.suppress(ValueError):
        if math.isfinite(number := float(text)):
            return number
    raise StageError(f"printed '{text[:40]}' for the pattern {pattern}, which is not a number")
