"""Waiting for other processes to rest, and knowing when that is in vain."""

import os
import time

from llama_assay.stages.measure.samples import RunResult
from llama_assay.system.native import os_side

_PATIENCE_SECONDS, _CALM_SECONDS, _POLL_SECONDS = 3.0, 0.01, 0.002
# We give up when both are spent, with no quiet round in between.
_MOST_SPOILT, _MOST_SPOILT_SECONDS = 3, 10.0


class Neighbours:
    def __init__(self) -> None:
        self._in_vain = 0
        self._spoilt: list[float] = []
        """The seconds of each round since the last quiet one."""

    def wait(self, threads: int) -> None:
        began = busy = now = time.monotonic()
        while self._in_vain < 2 and now - busy < _CALM_SECONDS:
            if now - began > _PATIENCE_SECONDS:
                self._in_vain += 1
                return
            others = os_side.others_running()
            busy = now if others and others + threads > (os.cpu_count() or 1) else busy
            time.sleep(_POLL_SECONDS)
            now = time.monotonic()
        if self._in_vain < 2:
            self._in_vain = 0

    def is_worth_another_try(self, result: RunResult) -> bool:
        if not result.spoilt:
            self._spoilt.clear()
            return False
        self._spoilt.append(result.load.seconds)
        return len(self._spoilt) < _MOST_SPOILT or sum(self._spoilt) < _MOST_SPOILT_SECONDS
