"""What else the machine did while we measured."""

import resource
import time
from collections import Counter

import psutil

from llama_assay.records import Record
from llama_assay.system.native import os_side


class CpuShares(Record):
    """Of the CPUs that we may use: how many there are, and the seconds that each party had."""

    cpus: int
    ours: float
    """Those of the programs that we started."""
    others: float
    hypervisor: float


class Load(Record):
    seconds: float
    other_cpus: float
    steal_cpus: float | None
    throttled_seconds: float | None
    shares: CpuShares | None = None


class LoadMeter:
    """Our children count as ours once they are reaped, so read it when they have ended."""

    def __init__(self) -> None:
        self._began = time.monotonic()
        self._times = psutil.cpu_times(percpu=True)
        self._ours, self._children = _our_seconds(), _seconds_of(resource.RUSAGE_CHILDREN)
        self._throttled = os_side.throttled_seconds()

    def read(self) -> Load:
        seconds = time.monotonic() - self._began
        pairs = zip(self._times, psutil.cpu_times(percpu=True), strict=False)
        spent = [Counter(now._asdict()) - Counter(before._asdict()) for before, now in pairs]
        usable = os_side.usable_cpus()
        on_ours = sum((each for cpu, each in enumerate(spent) if cpu in usable), Counter[str]())
        on_all, ours = sum(spent, Counter[str]()), _our_seconds() - self._ours
        throttled = os_side.throttled_seconds()
        return Load(
            seconds=seconds,
            other_cpus=max(0.0, _busy(on_all) - ours) / seconds,
            steal_cpus=on_all["steal"] / seconds if hasattr(self._times[0], "steal") else None,
            throttled_seconds=None if throttled is None else throttled - (self._throttled or 0.0),
            shares=CpuShares(
                cpus=len(usable),
                ours=_seconds_of(resource.RUSAGE_CHILDREN) - self._children,
                others=max(0.0, _busy(on_ours) - ours),
                hypervisor=on_ours["steal"],
            ),
        )


def _busy(spent: Counter[str]) -> float:
    return sum(spent[name] for name in ("user", "nice", "system", "irq", "softirq"))


def _our_seconds() -> float:
    return _seconds_of(resource.RUSAGE_SELF) + _seconds_of(resource.RUSAGE_CHILDREN)


def _seconds_of(who: int) -> float:
    usage = resource.getrusage(who)
    return usage.ru_utime + usage.ru_stime
