"""What is particular to macOS: sysctl and Mach-O run paths. It has not run on a Mac."""

import os
import platform
import subprocess
from collections.abc import Callable, Iterable
from pathlib import Path

import psutil

from llama_assay.errors import StageError
from llama_assay.system.facts import Cpu, Layout

_LINUX_NAMES = {"dotprod": "asimddp", "advsimd": "asimd", "fp16": "asimdhp", "avx2_0": "avx2"}


def _sysctl() -> str:
    command = ["/usr/sbin/sysctl", "hw", "machdep.cpu"]
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout


class MacOS:
    own_folder = "@loader_path"
    link_options: tuple[str, ...] = ()
    system_libraries: tuple[str, ...] = ("/System/", "/usr/lib")
    linker_version = "-Wl,-version_details"
    maxrss_unit = 1
    can_pin = False

    def __init__(self, sysctl: Callable[[], str] = _sysctl) -> None:
        self._sysctl = sysctl

    def _values(self) -> dict[str, str]:
        lines = (line.partition(": ") for line in self._sysctl().splitlines())
        return {name: value for name, _, value in lines}

    def cpu(self) -> Cpu:
        values = self._values()
        names = {
            name.rpartition(".")[2].removeprefix("FEAT_").lower()
            for name, value in values.items()
            if name.startswith("hw.optional.") and value == "1"
        }
        return Cpu(
            machine=platform.machine().replace("arm64", "aarch64"),
            model=values.get("machdep.cpu.brand_string", ""),
            features=tuple(sorted(_LINUX_NAMES.get(name, name) for name in names)),
        )

    def layout(self) -> Layout:
        values = self._values()
        levels = [f"hw.perflevel{n}" for n in range(int(values.get("hw.nperflevels", 0)))]
        kinds = {values.get(f"{n}.name", n): int(values[f"{n}.logicalcpu"]) for n in levels}
        return Layout(core_kinds=kinds)

    def throttled_seconds(self) -> float | None:
        return None

    def usable_cpus(self) -> frozenset[int]:
        return frozenset(range(os.cpu_count() or 1))

    def pin(self, pid: int, cpus: Iterable[int]) -> None:
        raise StageError("macOS cannot pin a process to CPUs")

    def before_exec(self, cpus: tuple[int, ...]) -> Callable[[], None]:
        """There is no parent-death signal here; the warden does that work alone."""
        return lambda: None

    def inherited_memory(self) -> int:
        return 0

    def holds_lock(self, pid: int, path: Path) -> bool:
        """macOS does not list locks, so having the file open counts."""
        try:
            return any(Path(f.path) == path.resolve() for f in psutil.Process(pid).open_files())
        except psutil.Error:
            return False

    def listed_lock_holders(self, path: Path) -> set[int]:
        return set()
