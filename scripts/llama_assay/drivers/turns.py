"""A program that stops itself between batches. stages/hook/turns/batches.c is the other side."""

import re
import threading
import time
from collections.abc import Callable, Generator
from typing import NamedTuple, TypeVar

from llama_assay.system.process import Child

_LINE = re.compile(rb"@turn (\d+) (\d+) (\S+)\n")
_LONGEST_LINE, _LOOKING_SECONDS = 80, 0.05
_T = TypeVar("_T")


class Stop(NamedTuple):
    work: int = 0
    """So far. Two arms that have done as much are at the same place of their workload."""
    device_share: float = 0


Turns = Generator[Stop, None, _T]
"""It runs its program up to the next stop whenever it is asked for one."""


def without_stopping(turns: Turns[_T]) -> _T:
    while True:
        try:
            next(turns)
        except StopIteration as end:
            result: _T = end.value
            return result


class OwnClock:
    """It stands still while its program does."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._stopped_for = 0.0
        self._stopped_at: float | None = None

    def now(self) -> float:
        with self._changed:
            return (self._stopped_at or _real_time()) - self._stopped_for

    def stop(self, at: float) -> None:
        with self._changed:
            self._stopped_at = at

    def resume(self) -> None:
        with self._changed:
            self._stopped_for += _real_time() - (self._stopped_at or _real_time())
            self._stopped_at = None
            self._changed.notify_all()

    def wait_until(self, moment: float, cancelled: threading.Event) -> None:
        with self._changed:
            while not cancelled.is_set() and (left := moment - self.now()) > 0:
                self._changed.wait(
                    _LOOKING_SECONDS if self._stopped_at else min(left, _LOOKING_SECONDS)
                )


def _real_time() -> float:
    return time.clock_gettime(time.CLOCK_MONOTONIC)


class Stopping:
    """A child that may stop itself. Without the hook's order, it never does."""

    def __init__(self, child: Child) -> None:
        self.child, self.clock = child, OwnClock()
        self._read = 0

    def watch(
        self, until: Callable[[], bool] | None = None, seconds: float | None = None
    ) -> Turns[None]:
        """As the child's own, but for its stops."""
        child = self.child
        while child.watch(lambda: bool(self._line() or (until and until())), seconds):
            if not (line := self._line()):
                return
            stop = Stop(int(line[1]), float(line[3]))
            self.clock.stop(int(line[2]) / 1e9)
            del child.stderr[line.start() : line.end()]
            child.await_stop()
            yield stop
            self.clock.resume()
            child.resume()

    def _line(self) -> re.Match[bytes] | None:
        said = self.child.stderr
        found = _LINE.search(said, self._read)
        self._read = found.start() if found else max(self._read, len(said) - _LONGEST_LINE)
        return found
