"""What else the machine did while we measured."""

import resource
import time

import psutil

from llama_assay.records import Record
from llama_assay.system.native import os_side


class Load(Record):
    seconds: float
    other_cpus: float
    steal_cpus: float | None
    throttled_seconds: float | None


class LoadMeter:
    """Our children count as ours once they are reaped, so read it when they have ended."""

    def __init__(self) -> None:
        self._began = time.monotonic()
        self._times = psutil.cpu_times()
        self._ours = _our_seconds()
        self._throttled = os_side.throttled_seconds()

    def read(self) -> Load:
        seconds = time.monotonic() - self._began
        before = self._times._asdict()
        spent = {name: now - before[name] for name, now in psutil.cpu_times()._asdict().items()}
        busy = sum(spent.get(name, 0.0) for name in ("user", "nice", "system", "irq", "softirq"))
        throttled = os_side.throttled_seconds()
        return Load(
            seconds=seconds,
            other_cpus=max(0.0, busy - (_our_seconds() - self._ours)) / seconds,
            steal_cpus=spent["steal"] / seconds if "steal" in spent else None,
            throttled_seconds=None if throttled is None else throttled - (self._throttled or 0.0),
        )


def _our_seconds() -> float:
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)
