"""File locks that flock(1) can take too, and the machine-wide one that keeps measurements quiet."""

import contextlib
import fcntl
import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import psutil

from llama_assay.errors import MachineFault
from llama_assay.system import variables, warden
from llama_assay.system.native import os_side
from llama_assay.text import one_line, redact


@contextlib.contextmanager
def hold(path: Path, say: Callable[[str], None], *, shared: bool = False) -> Iterator[None]:
    """Wait for a lock. The kernel frees it when we die, so none is ever stale."""
    descriptor = _open(path)
    try:
        _acquire(descriptor, path, fcntl.LOCK_SH if shared else fcntl.LOCK_EX, say)
        yield
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def hold_machine(say: Callable[[str], None], *, alone: bool) -> Iterator[None]:
    """Take the user's lock, if one is named, and then the one that every checkout takes."""
    ours = _folder() / "llama-assay.lock"
    theirs = Path(os.environ.get(variables.LOCK) or ours)
    with contextlib.ExitStack() as held:
        for path in dict.fromkeys((theirs.resolve(), ours.resolve())):
            held.enter_context(hold(path, say, shared=not alone))
        yield


@contextlib.contextmanager
def hold_devices(ids: Iterable[str], say: Callable[[str], None]) -> Iterator[None]:
    """Even untimed runs take turns on a card, whose memory may hold only one of them."""
    with contextlib.ExitStack() as held:
        for name in sorted({re.sub(r"[^\w-]", "-", each) for each in ids}):
            held.enter_context(hold(_folder() / f"llama-assay-{name}.lock", say))
        yield


def _folder() -> Path:
    # Not TMPDIR: it differs between users and between cluster jobs.
    folder = Path(os.environ.get("LLAMA_ASSAY_LOCK_DIR") or "/tmp")
    for each in reversed((folder, *folder.parents)):
        with contextlib.suppress(OSError):
            each.mkdir()
            # Every user needs it, whatever the umask of the first.
            each.chmod(0o1777 if each == folder else 0o755)
    return folder


def is_held(path: Path) -> bool:
    descriptor = _open(path)
    try:
        return not _try(descriptor, path, fcntl.LOCK_EX)
    finally:
        os.close(descriptor)


def _open(path: Path) -> int:
    try:
        with contextlib.suppress(FileExistsError):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch(exist_ok=False)
            path.chmod(path.stat().st_mode | 0o044)
        # NFS wants a file open for writing before it locks it; another user's file forbids that.
        return os.open(path, os.O_RDWR if path.is_file() and os.access(path, os.W_OK) else 0)
    except OSError as error:
        raise MachineFault(f"cannot open the lock {path}: {error.strerror}") from None


def _try(descriptor: int, path: Path, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError as error:
        raise MachineFault(
            f"the file system of {path} cannot lock files (flock: {error.strerror}); work on "
            "another one, or have it mounted with locks, as by Lustre's option flock"
        ) from None
    return True


def _acquire(descriptor: int, path: Path, mode: int, say: Callable[[str], None]) -> None:
    if _try(descriptor, path, mode):
        return None
    if any(os_side.holds_lock(parent.pid, path) for parent in psutil.Process().parents()):
        # We run inside `flock PATH ...`: it is held for us, and waiting would never end.
        return None
    say(f"waiting for the lock {path}, held by {_holders(path)}")
    return fcntl.flock(descriptor, mode)


def _holders(path: Path) -> str:
    pids = set(filter(psutil.pid_exists, os_side.listed_lock_holders(path))) - {os.getpid(), 0}
    pids = pids or {pid for pid in psutil.pids() if os_side.holds_lock(pid, path)}
    names = []
    for pid in sorted(pids - {os.getpid(), 0}):
        with contextlib.suppress(*warden.UNREADABLE):
            facts = psutil.Process(pid).as_dict(["cmdline", "username", "cwd"], ad_value="")
            words = (*(Path(w).name for w in facts["cmdline"][:1]), *facts["cmdline"][1:6])
            command = redact(one_line(" ".join(words)))[:80]
            folder = f" in {facts['cwd']}" if facts["cwd"] else ""
            names.append(f"pid {pid} of {facts['username']} ({command}){folder}")
    return "; ".join(names[:3]) or "a process that we cannot see"
