"""Failures that say nothing about the code that ran: a signal, a full disk, a lost network.

None of them may be stored as a fact, or held against an arm, a commit or a setting. SIGKILL
is one only for a tool. For an arm, it is how the kernel ends one that takes too much memory.
"""

import re
import shutil
import signal
from pathlib import Path

from llama_assay.errors import MachineFault
from llama_assay.system.process import Finished

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_NETWORK = (
    "Network is unreachable|No route to host|Could not resolve host"
    "|Temporary failure in name resolution|Stale file handle"
)
_NO_SPACE, _FULL_BYTES = "No space left on device", 2**20
_DISK = f"{_NO_SPACE}|Disk quota exceeded"
_COMPILER_KILLED = "Killed signal terminated program|unable to execute command: Killed"
_MEMORY = "out of memory|bad_alloc|Cannot allocate memory|failed to allocate"


def cause(finished: Finished, who: str, folder: Path) -> str | None:
    """`folder` is on the disk that it wrote to. git, for one, does not say when that is full."""
    if full := re.search(_DISK, finished.output):
        return f"{who}: {full[0]}; make room and run again"
    if shutil.disk_usage(folder).free < _FULL_BYTES:
        return f"{who}: {_NO_SPACE}; make room and run again"
    if re.search(_COMPILER_KILLED, finished.output):
        return "the compiler was killed, perhaps for want of memory; run again with fewer cores"
    stopped = finished.suspended or finished.ended_by(*_SIGNALS)
    return finished.describe(who) if stopped or re.search(_NETWORK, finished.last_words()) else None


def check(finished: Finished, who: str, folder: Path) -> Finished:
    """If it has failed and this returns, that was its own doing."""
    if finished.fault and (found := cause(finished, who, folder)):
        raise MachineFault(found)
    if finished.fault and finished.ended_by(signal.SIGKILL):
        raise MachineFault(finished.describe(who))
    return finished


def lacked_memory(finished: Finished) -> bool:
    return bool(re.search(_MEMORY, finished.stderr[-4000:], re.I))
