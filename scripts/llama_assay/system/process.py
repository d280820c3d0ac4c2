"""Starting, timing, limiting and ending a child process."""

import contextlib
import errno
import os
import re
import select
import signal
import subprocess
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import psutil

from llama_assay.errors import MachineFault, StageError
from llama_assay.system import pauses, warden
from llama_assay.system.native import os_side
from llama_assay.text import one_line, redact

OUTPUT_LIMIT = 64 * 2**20
_SUSPENDED_SECONDS, _LOOKING_SECONDS, _SELDOM_SECONDS = 2.0, 0.005, 0.05
# How a shell tells that a signal has ended its child.
_OF_A_SHELL = 128


@dataclass(frozen=True)
class Command:
    argv: tuple[str, ...]
    env: Mapping[str, str]
    cwd: Path | None = None
    cpus: tuple[int, ...] = ()
    timeout: float | None = None
    libraries: re.Pattern[str] | None = None
    """The names of the libraries to look out for while it runs. That costs it a little time."""
    descriptors: tuple[int, ...] = ()
    """Those of ours that it gets."""


@dataclass(frozen=True)
class Finished:
    stdout: str
    stderr: str
    seconds: float
    peak_bytes: int | None
    fault: str | None
    """How it went wrong, as the rest of a sentence; None after a clean exit."""
    status: int | None = None
    """Negative for a signal. None where we have ended it."""
    timed_out: bool = False
    suspended: bool = False
    """Whether its time ran out while we were suspended."""
    libraries: tuple[str, ...] = ()
    """Those that the command looks out for, as last seen in its memory."""

    def ended_by(self, *signals: signal.Signals) -> bool:
        return any(self.status in (-number, _OF_A_SHELL + number) for number in signals)

    @property
    def output(self) -> str:
        return f"{self.stdout}\n{self.stderr}"

    def last_words(self) -> str:
        lines = self.stderr[-4000:].strip().splitlines() or self.stdout[-4000:].strip().splitlines()
        telling = [line for line in lines if "error" in line.lower() or "fatal" in line.lower()]
        # After a failed assertion, ggml has a debugger print pages more.
        failed = [line for line in self.stderr.splitlines() if "GGML_ASSERT(" in line]
        return redact(one_line(" / ".join(failed[:1] or telling[:3] or lines[-2:])))[-400:]

    def describe(self, who: str) -> str:
        words = self.last_words()
        return f"{who} {self.fault or 'did not end by itself'}" + (f": {words}" if words else "")


class Child:
    """A running program. Leaving its `with` block ends it and all that it started.

    Start it from the main thread: Linux sends the parent-death signal when the thread ends.
    """

    def __init__(self, command: Command) -> None:
        self._command = command
        self._mark, self._older = warden.new_mark(), psutil.pids()
        self._memory_floor = os_side.inherited_memory()
        self._status: int | None = None
        self._fault: str | None = None
        self._peak = 0
        self._slept = self._timed_out = False
        self._libraries: tuple[str, ...] = ()
        self._looked = 0.0
        self._spent = 0.0
        self._process = self._start()
        self._running_since: float | None = time.perf_counter()
        self.pid = self._process.pid
        self.stdout, self.stderr = bytearray(), bytearray()
        assert self._process.stdout and self._process.stderr
        self._pipes = {self._process.stdout: self.stdout, self._process.stderr: self.stderr}

    def _start(self) -> subprocess.Popen[bytes]:
        command = self._command
        try:
            return subprocess.Popen(
                command.argv,
                env={**command.env, warden.MARK: self._mark},
                cwd=command.cwd,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                process_group=0,
                pass_fds=command.descriptors,
                preexec_fn=_before_exec(command.cpus),
            )
        except (OSError, ValueError, subprocess.SubprocessError) as error:
            cause = getattr(error, "strerror", None) or error
            scarce = getattr(error, "errno", None) in (errno.ENOMEM, errno.EAGAIN, errno.EMFILE)
            raise (MachineFault if scarce else StageError)(
                f"cannot start {command.argv[0]}: {cause}"
            ) from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.end()

    @property
    def alive(self) -> bool:
        return self._status is None

    @property
    def seconds(self) -> float:
        """Time on our clock during which it was allowed to run."""
        since = self._running_since
        return self._spent + (0.0 if since is None else time.perf_counter() - since)

    def watch(self, until: Callable[[], bool] | None = None, seconds: float | None = None) -> bool:
        """Collect output until the condition holds (True), or the time is up or it ends (False)."""
        deadline = float("inf") if seconds is None else time.perf_counter() + seconds
        limit = self._command.timeout
        while not (until and until()):
            left = deadline - time.perf_counter()
            if left <= 0 or not self.alive:
                return False
            # Its own children may keep the pipes open, so their end cannot be our only signal.
            before = time.perf_counter()
            self._collect(min(left, 0.1 if self._pipes else 0.001))
            if time.perf_counter() - before > _SUSPENDED_SECONDS:
                self._slept = True
                pauses.note()
            self._look_at_libraries()
            if self._reap(os.WNOHANG):
                self.end()
            elif limit is not None and self.seconds > limit:
                self._timed_out = True
                when = ", while llama-assay was suspended" if self._slept else ""
                self._give_up(f"was ended after its timeout of {limit:g} s{when}")
            elif len(self.stdout) + len(self.stderr) > OUTPUT_LIMIT:
                self._give_up(f"was ended after printing more than {OUTPUT_LIMIT >> 20} MiB")
        return True

    def watch_seldom(self) -> None:
        """Until it ends. Being woken by each of its lines would take a CPU from it."""
        while self.alive:
            time.sleep(_SELDOM_SECONDS)
            self.watch(seconds=0.0005)

    def await_stop(self) -> None:
        """For a program that stops itself."""
        if self.alive:
            self._stop_clock()
            self._reap(os.WUNTRACED)
            self._collect(0)

    def resume(self) -> None:
        if self.alive and self._running_since is None:
            self._running_since = time.perf_counter()
            self._signal(signal.SIGCONT)

    def finish(self) -> Finished:
        self.resume()
        self.watch()
        self.end()
        peak = self._peak * os_side.maxrss_unit
        return Finished(
            stdout=self.stdout.decode(errors="replace"),
            stderr=self.stderr.decode(errors="replace"),
            seconds=self.seconds,
            peak_bytes=peak if peak > self._memory_floor else None,
            fault=self._fault or _fault_of(self._status),
            status=None if self._fault else self._status,
            timed_out=self._timed_out,
            suspended=self._timed_out and self._slept,
            libraries=self._libraries,
        )

    def _look_at_libraries(self) -> None:
        wanted = self._command.libraries
        if wanted and time.monotonic() - self._looked > _LOOKING_SECONDS:
            files = os_side.mapped_files(self.pid)
            found = tuple(sorted(file for file in files if wanted.match(Path(file).name)))
            self._libraries, self._looked = found or self._libraries, time.monotonic()

    def _collect(self, seconds: float) -> bool:
        ready = select.select(list(self._pipes), [], [], seconds)[0]
        for pipe in ready:
            if data := os.read(pipe.fileno(), 2**16):
                self._pipes[pipe].extend(data)
            else:
                del self._pipes[pipe]
                pipe.close()
        return bool(ready)

    def _reap(self, options: int) -> bool:
        """Whether it has ended, or has stopped where the options ask about that."""
        pid, status, usage = os.wait4(self.pid, options)
        if pid and not os.WIFSTOPPED(status):
            self._stop_clock()
            self._status = self._process.returncode = os.waitstatus_to_exitcode(status)
            self._peak = usage.ru_maxrss
        return bool(pid)

    def _stop_clock(self) -> None:
        self._spent, self._running_since = self.seconds, None

    def _signal(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, number)

    def _give_up(self, fault: str) -> None:
        self._fault = fault
        self.end()

    def end(self) -> None:
        """Kill it, and all that it started."""
        if not self._mark:
            return
        self._signal(signal.SIGKILL)
        warden.end_marked(self._mark, self._older)
        if self.alive:
            self._reap(0)
        self._mark = ""
        for _ in range(64):
            if not self._collect(0):
                break
        for pipe in self._pipes:
            pipe.close()
        self._pipes.clear()


def _before_exec(cpus: tuple[int, ...]) -> Callable[[], None]:
    of_the_system = os_side.before_exec(cpus)

    def prepare() -> None:
        # Under nohup SIGHUP is ignored, and a stopped orphan needs it to die.
        signal.signal(signal.SIGHUP, signal.SIG_DFL)
        of_the_system()

    return prepare


def _fault_of(status: int | None) -> str | None:
    if not status:
        return None
    if status > 0:
        return f"exited with status {status}"
    try:
        return f"was killed by {signal.Signals(-status).name}"
    except ValueError:
        return f"was killed by signal {-status}"


def run(command: Command) -> Finished:
    with Child(command) as child:
        return child.finish()
