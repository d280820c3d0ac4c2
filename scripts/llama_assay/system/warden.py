"""Ends what a job started, however the job ends.

Every child carries a mark in its environment, and so do its descendants. The warden is a process
in a session of its own, so it outlives a kill -9 of the job or of its whole process group.
"""

import contextlib
import itertools
import os
import secrets
import select
import signal
import sys
import time
from collections.abc import Collection, Iterator

import psutil

MARK = "LLAMA_ASSAY_CHILD"
# On macOS, psutil 7.2.2 raises SystemError for the arguments or variables of some processes.
UNREADABLE = (psutil.Error, OSError, SystemError)
_OWNER = "LLAMA_ASSAY_OWNER"
_JOB = secrets.token_hex(8)
_ENDINGS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_serial = itertools.count()


def new_mark() -> str:
    # One length for all: the size of the environment shifts the stack, and with it the speed.
    return f"{_JOB}.{next(_serial):08}"


def end_marked(mark: str, older: Collection[int] = ()) -> None:
    """Kill every process whose mark starts with this one, also those that left their group.

    `older` were there before the mark was made, and need not be read.
    """
    for _ in range(100):
        found = False
        for pid in set(psutil.pids()).difference(older):
            with contextlib.suppress(*UNREADABLE):
                process = psutil.Process(pid)
                if process.environ().get(MARK, "").startswith(mark):
                    process.kill()
                    found = True
        if not found:
            return
        time.sleep(0.01)


def own_jobs() -> None:
    """Make the jobs that descend from this process end when it does."""
    os.environ[_OWNER] = f"{os.getpid()} {os.getsid(0)}"


def interrupt_jobs() -> None:
    """Do to our jobs what Ctrl-C does. Their children are in other groups, and theirs to end."""
    for child in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error, OSError):
            if os.getpgid(child.pid) == os.getpgrp():
                child.terminate()


def _interrupt_once(*_: object) -> None:
    for ending in _ENDINGS:
        signal.signal(ending, lambda *_: None)
    raise KeyboardInterrupt


def _interrupt_again(lost: "sys.UnraisableHookArgs") -> None:
    """Python drops an exception that is raised in a fork's hook or in a finalizer."""
    if isinstance(lost.exc_value, KeyboardInterrupt):
        signal.signal(signal.SIGALRM, _interrupt_once)
        signal.setitimer(signal.ITIMER_REAL, 0.02)
    else:
        sys.__unraisablehook__(lost)


@contextlib.contextmanager
def watched() -> Iterator[None]:
    """Run a job under a warden. Enter this before any thread starts or any lock is taken."""
    job = psutil.Process()
    owner, _, session = os.environ.get(_OWNER, "").partition(" ")
    owners = [p for p in job.parents() if str(p.pid) == owner]
    # A cluster's job has no such parent either, but it is in another session.
    if not owners and session == str(os.getsid(0)):
        sys.exit("the run that started this job has ended")
    sys.unraisablehook = _interrupt_again
    for ending in _ENDINGS:
        if signal.getsignal(ending) is not signal.SIG_IGN:
            signal.signal(ending, _interrupt_once)
    alarm, lifeline = os.pipe()
    if (warden := os.fork()) == 0:
        try:
            os.setsid()
            os.close(lifeline)
            _watch(alarm, job, owners)
        finally:
            os._exit(0)
    os.close(alarm)
    try:
        yield
    finally:
        os.close(lifeline)
        os.waitpid(warden, 0)


def _watch(alarm: int, job: psutil.Process, owners: list[psutil.Process]) -> None:
    while not select.select([alarm], [], [], 0.25)[0]:
        if not all(map(_lives, owners)):
            with contextlib.suppress(psutil.Error):
                job.kill()
    end_marked(_JOB)


def _lives(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
