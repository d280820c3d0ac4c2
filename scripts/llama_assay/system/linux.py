"""What is particular to Linux: /proc, /sys, prctl and ELF run paths."""

import contextlib
import ctypes
import os
import platform
import re
import signal
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import psutil

from llama_assay.system import cxx_names
from llama_assay.system.facts import Cpu, Layout, Memory

_PR_SET_PDEATHSIG = 1


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""


def _pairs(text: str, separator: str | None) -> list[tuple[str, str]]:
    parts = (line.split(separator, 1) for line in text.splitlines())
    return [(part[0].strip(), part[1].strip()) for part in parts if len(part) == 2]


class Linux:
    own_folder = "$ORIGIN"
    # Unlike DT_RUNPATH, DT_RPATH is searched before LD_LIBRARY_PATH.
    link_options: tuple[str, ...] = ("-Wl,--disable-new-dtags",)
    system_libraries: tuple[str, ...] = ("/lib", "/usr/lib")
    linker_version = "-Wl,--version"
    maxrss_unit = 1024
    can_pin = True
    library_path = "LD_LIBRARY_PATH"
    # Lazily bound, since a prefix such as numactl loads the hook too, and has no llama.cpp.
    hook_options: tuple[str, ...] = ("-shared", "-Wl,-z,lazy", "-ldl")
    hooked_options: tuple[str, ...] = ()
    tracing_remedy = "sudo sysctl kernel.yama.ptrace_scope=1; for a container, --cap-add SYS_PTRACE"

    def __init__(self, root: Path = Path("/")) -> None:
        self._root = root

    def cpu(self) -> Cpu:
        fields = _pairs(_read(self._root / "proc/cpuinfo"), ":")

        def distinct(*names: str) -> list[str]:
            return sorted({value for name, value in fields if name in names})

        model = " + ".join(distinct("model name"))
        if parts := distinct("CPU part"):
            model = (
                f"Arm implementer {'+'.join(distinct('CPU implementer'))} part {'+'.join(parts)}"
            )
        features = {word for line in distinct("flags", "Features") for word in line.split()}
        return Cpu(machine=platform.machine(), model=model, features=tuple(sorted(features)))

    def layout(self) -> Layout:
        cpus = sorted((self._root / "sys/devices/system/cpu").glob("cpu[0-9]*"))
        nodes = sorted((self._root / "sys/devices/system/node").glob("node[0-9]*"))
        governors = {_read(cpu / "cpufreq/scaling_governor") for cpu in cpus}
        return Layout(
            core_kinds=dict(Counter(self._core_kind(cpu) for cpu in cpus)),
            governors=tuple(sorted(governors - {""})),
            cpu_limit=min(self._quotas(), default=None),
            numa_nodes={node.name: _read(node / "cpulist") for node in nodes},
        )

    @staticmethod
    def _core_kind(cpu: Path) -> str:
        if kilohertz := _read(cpu / "cpufreq/cpuinfo_max_freq"):
            return f"{int(kilohertz) / 1e6:.1f} GHz"
        capacity = _read(cpu / "cpu_capacity")
        return f"capacity {capacity}" if capacity else "unknown"

    def _cgroups(self) -> Iterator[Path]:
        """Our CPU cgroup and those above it, of either version: each of them can limit us."""
        for line in _read(self._root / "proc/self/cgroup").splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or "cpu" in controllers.split(","):
                inner = Path(path.lstrip("/"))
                for level in (inner, *inner.parents):
                    yield self._root / "sys/fs/cgroup" / controllers / level

    def _quotas(self) -> Iterator[float]:
        for group in self._cgroups():
            words = _read(group / "cpu.max").split() or [
                _read(group / "cpu.cfs_quota_us"),
                _read(group / "cpu.cfs_period_us"),
            ]
            if words[0].isdigit():
                yield int(words[0]) / int(words[1])

    def throttled_seconds(self) -> float | None:
        totals = [
            int(value) / {"throttled_usec": 1e6, "throttled_time": 1e9}[name]
            for group in self._cgroups()
            for name, value in _pairs(_read(group / "cpu.stat"), None)
            if name in ("throttled_usec", "throttled_time")
        ]
        return sum(totals) if totals else None

    def memory(self) -> Memory:
        found = psutil.virtual_memory()
        return Memory(found.total, found.available)

    def real_compiler(self, path: str) -> str:
        return path

    def build_variables(self) -> dict[str, str]:
        return {}

    def preloading(self, libraries: Sequence[Path]) -> dict[str, str]:
        # By name, since LD_PRELOAD cannot hold a space.
        return {
            "LD_PRELOAD": ":".join(file.name for file in libraries),
            "LD_LIBRARY_PATH": ":".join(str(file.parent) for file in libraries),
        }

    def mapped_files(self, pid: int) -> set[str]:
        """Of a process and its descendants."""
        lines = (line.split(None, 5) for line in _read(Path(f"/proc/{pid}/maps")).splitlines())
        children = map(int, _read(Path(f"/proc/{pid}/task/{pid}/children")).split())
        return {line[5] for line in lines if line[5:]}.union(*map(self.mapped_files, children))

    def cache_bytes(self) -> int:
        """Of all the largest caches that we can use."""
        folders = (Path(f"/sys/devices/system/cpu/cpu{n}/cache") for n in self.usable_cpus())
        last = (max(each.glob("index*"), default=each) for each in folders)
        sizes = {_read(each / "shared_cpu_list"): _read(each / "size") for each in last}
        return 1024 * sum(int(each.strip("K\n") or 0) for each in sizes.values())

    def may_share_memory(self, pid: int) -> bool:
        """Shared memory comes in small pages, which would take a process's large ones from it."""
        return bool(re.search(r"AnonHugePages:\s+0 ", _read(Path(f"/proc/{pid}/smaps_rollup"))))

    def others_running(self) -> int:
        """The threads that want a CPU at this moment, but for the one that asks."""
        return int(_read(Path("/proc/loadavg")).split()[3].partition("/")[0]) - 1

    def demangled(self, names: Sequence[str]) -> list[str]:
        """Without their parameters."""
        return cxx_names.demangled(names, "--no-params")

    def usable_cpus(self) -> frozenset[int]:
        return frozenset(os.sched_getaffinity(0))

    def pin(self, pid: int, cpus: Iterable[int]) -> None:
        """Move every thread of a process."""
        for task in Path(f"/proc/{pid}/task").iterdir():
            with contextlib.suppress(ProcessLookupError):
                os.sched_setaffinity(int(task.name), cpus)

    def before_exec(self, cpus: tuple[int, ...]) -> Callable[[], None]:
        """What a new child does to itself: die with its parent, even when stopped, and pin."""
        prctl = ctypes.CDLL(None).prctl

        def prepare() -> None:
            prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
            if cpus:
                os.sched_setaffinity(0, cpus)

        return prepare

    def inherited_memory(self) -> int:
        """Linux charges a child with the memory that it had between fork and exec."""
        return psutil.Process().memory_info().rss

    def holds_lock(self, pid: int, path: Path) -> bool:
        # /proc/locks would not do: after `flock 9` in a shell, the process named there is gone.
        with contextlib.suppress(OSError):
            for descriptor in Path(f"/proc/{pid}/fd").iterdir():
                info = Path(f"/proc/{pid}/fdinfo/{descriptor.name}")
                if "FLOCK" in _read(info) and descriptor.samefile(path):
                    return True
        return False

    def listed_lock_holders(self, path: Path) -> set[int]:
        """Holders by the kernel's list, which also names other users' processes."""
        inode = f":{path.stat().st_ino}"
        rows = [line.split() for line in _read(Path("/proc/locks")).splitlines()]
        return {int(row[4]) for row in rows if row[1] == "FLOCK" and row[5].endswith(inode)}
