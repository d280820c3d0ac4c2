"""Asking a harness that runs in a process of its own, and starting another when that one dies."""

import contextlib
import json
import socket
import struct
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from llama_assay.plan.context import Context
from llama_assay.stages.cases import Side
from llama_assay.system import environment, machine_faults
from llama_assay.system.process import Child, Command
from llama_assay.verdicts.cases import Fault

_LENGTHS = struct.Struct("=QQ")
_TO_END = 30.0
# ggml would start a debugger at an assert.
QUIET = {"GGML_NO_BACKTRACE": "1"}
DEVICE = "LLAMA_ASSAY_DEVICE"


def variables(side: Side, device: str, context: Context) -> dict[str, str]:
    if not device:
        return QUIET | dict(side.env)
    caches = environment.shader_caches(context.results.shared_work)
    return QUIET | caches | dict(side.env) | {DEVICE: device}


@dataclass(frozen=True)
class Answer:
    said: dict[str, Any] = field(default_factory=dict)
    floats: bytes | bytearray = b""
    fault: Fault = ""
    how: str = ""
    """The rest of a sentence about that fault."""

    @property
    def is_declined(self) -> bool:
        return "declined" in self.said

    @property
    def values(self) -> NDArray[np.float32]:
        return np.frombuffer(self.floats, np.float32)

    @property
    def results(self) -> list[NDArray[np.float32]]:
        """Two, where the runs of a case have not all given the same."""
        count = self.said.get("count")
        return list(self.values.reshape(-1, count)) if count else []


class Harness:
    def __init__(self, command: Command, context: Context) -> None:
        self._words = context.empty_folder() / "said.txt"
        self._command = replace(command, env={**command.env, "LLAMA_ASSAY_SAID": str(self._words)})
        self._running: tuple[Child, socket.socket] | None = None
        context.log.command(replace(command, argv=(*command.argv, "serve", "SOCKET")))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._end()

    def ask(self, line: str, seconds: float) -> Answer:
        self.send(line)
        return self.receive(seconds)

    def ask_all(self, lines: Sequence[str], seconds: float) -> list[Answer]:
        """Waking another process takes longer than a small case does."""
        answers: list[Answer] = []
        while waiting := lines[len(answers) :]:
            self.send("\n".join(waiting))
            while self._running and len(answers) < len(lines):
                answers.append(self.receive(seconds))
        return answers

    def send(self, line: str) -> None:
        if not self._running:
            self._start()
        assert self._running
        # If it has died, its answer tells.
        with contextlib.suppress(ConnectionError):
            self._running[1].sendall(f"{line}\n".encode())

    def receive(self, seconds: float) -> Answer:
        assert self._running
        self._running[1].settimeout(seconds)
        try:
            text, floats = map(self._read, _LENGTHS.unpack(self._read(_LENGTHS.size)))
            said = json.loads(text)
        except TimeoutError:
            self._end()
            return Answer(fault="hang", how=f"it had not ended after {seconds:.0f} s")
        # A kernel that writes anywhere can spoil the answer too.
        except (EOFError, ConnectionError, ValueError, MemoryError):
            return self._crashed()
        if place := said.get("overwritten"):
            return Answer(
                said, floats, "overrun", f"it wrote where it must not, in or beside {place}"
            )
        return Answer(said, floats)

    @property
    def pid(self) -> int:
        assert self._running
        return self._running[0].pid

    def send_and_stop(self, line: str) -> None:
        """It is to stop after its answer, since idle threads would spin on the CPUs."""
        self.send(f"{line} @stop")
        assert self._running
        self._running[0].resume()

    def receive_stopped(self, seconds: float) -> Answer:
        answer = self.receive(seconds)
        if self._running:
            self._running[0].await_stop()
        return answer

    def finish(self) -> None:
        """Line counters are written when it exits."""
        if self._running:
            self._running[1].close()
            self._running[0].watch(seconds=_TO_END)
        self._end()

    def _start(self) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            argv = (*self._command.argv, "serve", str(theirs.fileno()))
            self._running = (
                Child(replace(self._command, argv=argv, descriptors=(theirs.fileno(),))),
                ours,
            )

    def _read(self, count: int) -> bytearray:
        assert self._running
        rest = memoryview(data := bytearray(count))
        while rest:
            if not (received := self._running[1].recv_into(rest)):
                raise EOFError
            rest = rest[received:]
        return data

    def _crashed(self) -> Answer:
        assert self._running
        child, ours = self._running
        ours.close()
        child.watch(seconds=_TO_END)
        child.end()
        finished = child.finish()
        if self._words.exists():
            words = self._words.read_text(errors="replace")
            finished = replace(finished, stderr=finished.stderr + words)
            self._words.unlink()
        self._end()
        machine_faults.check(finished, Path(self._command.argv[-1]).name, self._words.parent)
        return Answer(fault="crash", how=finished.describe("it"))

    def _end(self) -> None:
        if self._running:
            self._running[0].end()
            self._running[1].close()
        self._running = None
