"""A job's log: every command with its environment and output, and progress for the terminal."""

import os
import re
import shlex
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from llama_assay.errors import StageError
from llama_assay.system import machine_faults, process
from llama_assay.system.process import Command, Finished
from llama_assay.system.progress import Progress, Status, counted_in
from llama_assay.text import redact

_LOGGED_CHARACTERS = 2**20


class JobLog:
    def __init__(self, path: Path, title: str) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self.path = path
        self.progress = Progress(title)
        path.write_text("")
        self.note(f"{title}, started {time.strftime('%Y-%m-%d %H:%M:%S %z')}")

    def write(self, text: str) -> None:
        with self.path.open("a", encoding="utf-8", errors="replace") as file:
            file.write(redact(text))

    def note(self, text: str) -> None:
        self.write(f"# {text}\n")

    def say(self, text: str) -> None:
        """Tell the person who is watching, too."""
        self.note(text)
        self.progress.say(text)

    def command(self, command: Command) -> None:
        env = dict(command.env)
        # The user's whole environment may hold tokens, so only what we add to it is shown.
        inherits = all(name in env or name.startswith("GIT_") for name in os.environ)
        if inherits:
            env = dict(env.items() - os.environ.items())
        settings = [f"{name}={value}" for name, value in sorted(env.items())]
        words = ["env", *([] if inherits else ["-i"]), *settings]
        if command.cpus:
            words += ["taskset", "-c", ",".join(map(str, command.cpus))]
        folder = f"cd {shlex.quote(str(command.cwd))} && " if command.cwd else ""
        # Before quoting, which changes a secret that has a quote in it.
        start, rest = (shlex.join(map(redact, each)) for each in (words, command.argv))
        self.write(f"\n$ {folder}{start} \\\n    {rest}\n")

    def result(self, finished: Finished) -> None:
        for text in (finished.stderr, finished.stdout):
            if len(text) > _LOGGED_CHARACTERS:
                half = _LOGGED_CHARACTERS // 2
                # Between words, since a part of a token would not be recognised.
                head = text[:half].rsplit(maxsplit=1)[:1]
                tail = text[-half:].split(maxsplit=1)[-1:]
                text = "\n".join((*head, "# (output cut here)", *tail))
            self.write(text if text.endswith("\n") or not text else text + "\n")
        self.note(f"{finished.fault or 'ended'} after {finished.seconds:.2f} s")

    def attempt(self, command: Command, describe: Callable[[str], Status] = counted_in) -> Finished:
        """Run a command, and show how far it is. It may fail, if that is its own doing."""
        self.command(command)
        with process.Child(command) as child:
            try:
                while child.alive:
                    child.watch(seconds=1.0)
                    tail = (child.stdout or child.stderr)[-2000:].decode(errors="replace")
                    self.progress.show(describe((tail.strip().splitlines() or [""])[-1]))
            except KeyboardInterrupt:
                self.write((child.stderr + child.stdout).decode(errors="replace"))
                raise
            finished = child.finish()
        self.result(finished)
        return machine_faults.check(finished, Path(command.argv[0]).name, self.path)

    def run(
        self, argv: Sequence[str | Path], env: Mapping[str, str], cwd: Path | None = None
    ) -> Finished:
        """Run a command that has to succeed."""
        finished = self.attempt(Command(tuple(map(str, argv)), env, cwd))
        if finished.fault:
            raise StageError(finished.describe(Path(argv[0]).name))
        return finished


def command_after(log: Path, note: str) -> str | None:
    """The first command that follows a note which starts like this."""
    text = log.read_text(encoding="utf-8", errors="replace") if log.is_file() else ""
    found = re.search(rf"^# {re.escape(note)}.*?^\$ (.*?) \\\n    ([^\n]*)", text, re.M | re.S)
    return found and f"{found[1]} {found[2]}"
