"""Making any command of an arm's: its placeholders, its environment and its flags' spelling."""

import contextlib
import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from llama_assay.errors import ArmFailed, StageError
from llama_assay.llamacpp import spelling
from llama_assay.plan.context import Context
from llama_assay.plan.inputs import UserFile
from llama_assay.plan.launch import Launch, Run, Setup
from llama_assay.store.keys import find
from llama_assay.system import environment
from llama_assay.system.process import Command, Finished

_PLACEHOLDER = re.compile(r"\{(build|model|threads|prompt|generate|study)(?:#(\d+)[^{}]*)?\}")


class Launcher:
    def __init__(self, setup: Setup, context: Context) -> None:
        self.setup = setup
        self.context = context
        self._models: dict[str, Path] = {}
        self._help: dict[str, Finished] = {}

    def help(self, program: str, launch: Launch, run: Run) -> str:
        """Flags move between commits, so we ask the program."""
        if (asked := self._ask(program, launch, run)).fault:
            raise ArmFailed(asked.describe(f"{self.setup.program} --help"))
        return asked.output

    def spelled(self, argv: Sequence[str], launch: Launch, run: Run) -> list[str]:
        """A command of llama.cpp's, with the flags that its program knows them by."""
        offered = self._ask(argv[0], launch, run).output
        try:
            return [argv[0], *spelling.spelled(argv[1:], offered)]
        except StageError as error:
            raise ArmFailed(f"the {Path(argv[0]).name} of one build {error}") from None

    def _ask(self, program: str, launch: Launch, run: Run) -> Finished:
        if program not in self._help:
            with self.placed([program, "--help"], launch, run) as command:
                self._help[program] = self.context.ask(command)
        return self._help[program]

    @contextlib.contextmanager
    def placed(self, argv: Sequence[str], launch: Launch, run: Run) -> Iterator[Command]:
        """Any program of an arm's, with its prefix, emulator, environment and CPUs."""
        launch = launch.on(run)
        if emulator := launch.emulator:
            argv = [emulator.qemu.path, "-cpu", emulator.cpu.model, *argv]
        argv = [*self.fill(launch.prefix, launch, run), *argv]
        folder = self.context.empty_folder()
        own = {name: self.fill([value], launch, run)[0] for name, value in launch.env}
        try:
            shared = self.context.results.shared_work
            caches = environment.shader_caches(shared) if launch.devices else {}
            env = environment.for_arm(folder) | caches | own
            yield Command(tuple(argv), env, folder, launch.cpus, self.setup.timeout)
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def user_arguments(self, launch: Launch, run: Run) -> list[str]:
        return [
            *self.fill(run.args, launch, run, of_run=True),
            *self.fill(launch.args, launch, run),
        ]

    def check_files(self, launches: Sequence[Launch]) -> None:
        """A result is filed under the content of the user's files, so they must still have it."""
        for file in set(find(UserFile, (self.setup, *launches))):
            self.context.user_file(file)

    def model(self, launch: Launch) -> str:
        if not launch.model:
            raise StageError("this driver reads a model, and an arm has none: set 'model'")
        if (key := launch.model.artifact.key) not in self._models:
            self._models[key] = self.context.file(launch.model)
        return str(self._models[key])

    def fill(
        self, words: Sequence[str], launch: Launch, run: Run, *, of_run: bool = False
    ) -> list[str]:
        """Braces that are not ours stay, and what is filled in is never read again."""
        launch = launch.on(run)

        def value(found: re.Match[str]) -> str:
            name, number = found.groups()
            if number is not None:
                return (run if of_run else launch).files[int(number)].path
            if name == "build":
                return str(self.context.programs(launch.build)) if launch.build else found[0]
            if name == "model":
                return self.model(launch)
            plain = {"threads": launch.threads, "prompt": run.prompt, "generate": run.generate}
            return str(plain.get(name, self.setup.study_folder))

        return [_PLACEHOLDER.sub(value, word) for word in words]
