"""Waiting for other processes to rest, and knowing when that is in vain."""

import os
import time

from llama_assay.stages.measure.samples import RunResult
from llama_assay.system.native import os_side

_PATIENCE_SECONDS, _CALM_SECONDS, _POLL_SECONDS = 3.0, 0.01, 0.002
# We give up after so long without a quiet round, if the tries are spent too or others never rest.
_MOST_SPOILT_SECONDS, _FEWEST_TRIES = 10.0, 3


class Neighbours:
    def __init__(self) -> None:
        self._in_vain = 0
        self._ever_quiet = False
        self._tries, self._seconds = 0, 0.0
        """Both since the last quiet round."""

    def wait(self, threads: int) -> None:
        """Between two steps."""
        if self._in_vain < 2:
            self._in_vain = 0 if _come_to_rest(threads, _PATIENCE_SECONDS) else self._in_vain + 1

    def allow_another_try(self, result: RunResult) -> bool:
        """Whether a round is to be run again. If so, the others have come to rest."""
        if not result.spoilt:
            self._ever_quiet, self._tries, self._seconds = True, 0, 0.0
            return False
        self._tries, self._seconds = self._tries + 1, self._seconds + result.load.seconds
        if self._tries >= _FEWEST_TRIES and self._seconds >= _MOST_SPOILT_SECONDS:
            return False
        began = time.monotonic()
        patience = _MOST_SPOILT_SECONDS if self._ever_quiet else _PATIENCE_SECONDS
        if not _come_to_rest(max(result.threads, 1), patience):
            self._tries, self._seconds = _FEWEST_TRIES, _MOST_SPOILT_SECONDS
            return False
        self._seconds += time.monotonic() - began
        return True


def _come_to_rest(threads: int, patience: float) -> bool:
    """Wait until others leave room for so many threads."""
    began = busy = now = time.monotonic()
    while now - busy < _CALM_SECONDS:
        if now - began > patience:
            return False
        others = os_side.others_running()
        busy = now if others and others + threads > (os.cpu_count() or 1) else busy
        time.sleep(_POLL_SECONDS)
        now = time.monotonic()
    return True
