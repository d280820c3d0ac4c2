"""Noticing that we were suspended, by Ctrl-Z, a scheduler or a closed laptop."""

import contextlib
import signal
import time
from collections.abc import Iterator

_SLEEP_SECONDS = 0.5
_noticed = False
_asleep: float | None = None


def _time_asleep() -> float:
    """But for a constant. The monotonic clock stands while the machine sleeps."""
    return time.time() - time.monotonic()


def note(*_: object) -> None:
    global _noticed
    _noticed = True


def noticed() -> bool:
    """Since the `watching` block began."""
    return _asleep is not None and (_noticed or abs(_time_asleep() - _asleep) > _SLEEP_SECONDS)


@contextlib.contextmanager
def watching() -> Iterator[None]:
    global _noticed, _asleep
    _noticed, _asleep = False, _time_asleep()
    handler = signal.signal(signal.SIGCONT, note)
    try:
        yield
    finally:
        signal.signal(signal.SIGCONT, handler)
        _asleep = None
