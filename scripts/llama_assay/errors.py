"""Exit codes, and the errors that reach the user as a message, never as a traceback."""

import errno
from pathlib import Path

PASSED, REJECTED, BAD_INPUT, UNDETERMINED, BROKEN = range(5)
INTERRUPTED = 130


class AssayError(Exception):
    """Says what was wrong, where, and what to do."""

    exit_code = BROKEN


class InputError(AssayError):
    """The study, a file that it names, or an argument is wrong."""

    exit_code = BAD_INPUT


class StageError(AssayError):
    """A stage could not make its artifact."""


class MachineFault(StageError):
    """The machine is at fault, and not the code that was built or run."""


class ArmFailed(StageError):
    """One arm's program crashed, hung or gave no result. `arm` is its name, where that is known."""

    def __init__(
        self, problem: str, arm: str = "", *, by_machine: bool = False, by_signal: bool = False
    ) -> None:
        super().__init__(problem)
        self.arm, self.by_machine, self.by_signal = arm, by_machine, by_signal


class UnmetExpectation(ArmFailed):
    """An arm did not behave as the study says it must, so nothing was timed."""


class BadPatch(StageError):
    """The patches are at fault, and not the source, the disk or the network."""


class NewerFormat(StageError):
    """A later release stored this. It is not damaged, and must be left alone."""


def unwritable(path: Path | str, error: OSError, advice: str) -> AssayError:
    """A full disk is no mistake of the user's. `advice` is for any other cause."""
    problem = f"cannot write to {path}: {error.strerror}"
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return MachineFault(f"{problem}; make room and run again")
    return InputError(f"{problem}; {advice}")
