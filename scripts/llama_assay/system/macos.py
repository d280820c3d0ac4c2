"""What is particular to macOS: sysctl, Xcode and its loader. It has not run on a Mac."""

import functools
import os
import platform
import re
import subprocess
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import psutil

from llama_assay.errors import StageError
from llama_assay.system import cxx_names
from llama_assay.system.facts import Cpu, Layout, Memory

_LINUX_NAMES = {"dotprod": "asimddp", "advsimd": "asimd", "fp16": "asimdhp", "avx2_0": "avx2"}


# An update of the system tells of more features of the same CPU. These choose ggml's kernels.
_FEATURES = re.compile(r"asimd(dp|hp)?|i8mm|bf16|sve|sme2?|avx2|avx512f|fma|f16c")
# Pages that can be had without writing any to disk.
_AVAILABLE = re.compile(r"^Pages (?:free|inactive|speculative): +(\d+)", re.M)


def _ask(*command: str) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout


class MacOS:
    own_folder = "@loader_path"
    link_options: tuple[str, ...] = ()
    system_libraries: tuple[str, ...] = ("/System/", "/usr/lib")
    linker_version = "-Wl,-version_details"
    maxrss_unit = 1
    can_pin = False
    library_path = "DYLD_LIBRARY_PATH"
    hook_options: tuple[str, ...] = ("-dynamiclib", "-Wl,-undefined,dynamic_lookup")
    # Or a library's calls to its own functions would pass the hook by.
    hooked_options: tuple[str, ...] = ("-Wl,-interposable",)
    tracing_remedy = (
        "run this once in Terminal on the Mac's own screen, and answer the dialog; over SSH, "
        "sudo security authorizationdb write system.privilege.taskport allow (it weakens security)"
    )

    def __init__(self, ask: Callable[..., str] = _ask) -> None:
        self._ask = ask
        self._ask_once = functools.cache(ask)

    def _values(self) -> dict[str, str]:
        said = self._ask_once("/usr/sbin/sysctl", "hw", "machdep.cpu")
        lines = (line.partition(": ") for line in said.splitlines())
        return {name: value for name, _, value in lines}

    def cpu(self) -> Cpu:
        values = self._values()
        names = {
            name.rpartition(".")[2].removeprefix("FEAT_").lower()
            for name, value in values.items()
            if name.startswith("hw.optional.") and value == "1"
        }
        names = {_LINUX_NAMES.get(name, name) for name in names}
        return Cpu(
            machine=platform.machine().replace("arm64", "aarch64"),
            model=values.get("machdep.cpu.brand_string", ""),
            features=tuple(sorted(filter(_FEATURES.fullmatch, names))),
        )

    def layout(self) -> Layout:
        values = self._values()
        levels = [f"hw.perflevel{n}" for n in range(int(values.get("hw.nperflevels", 0)))]
        kinds = {values.get(f"{n}.name", n): int(values[f"{n}.logicalcpu"]) for n in levels}
        return Layout(core_kinds=kinds)

    def throttled_seconds(self) -> float | None:
        return None

    def memory(self) -> Memory:
        """Not by psutil, whose 7.2.2 fails at this on macOS 27."""
        values, pages = self._values(), _AVAILABLE.findall(self._ask("/usr/bin/vm_stat"))
        return Memory(int(values["hw.memsize"]), sum(map(int, pages)) * int(values["hw.pagesize"]))

    def real_compiler(self, path: str) -> str:
        """Those in /usr/bin only pass on to Xcode's, and change with every update of the system."""
        passes_on = Path(path).parent == Path("/usr/bin")
        return (
            passes_on and self._ask("/usr/bin/xcrun", "--find", Path(path).name).strip()
        ) or path

    def build_variables(self) -> dict[str, str]:
        """What /usr/bin/cc would have told the real compiler."""
        sdk = self._ask_once("/usr/bin/xcrun", "--show-sdk-path").strip()
        return {"SDKROOT": sdk} if sdk else {}

    def preloading(self, libraries: Sequence[Path]) -> dict[str, str]:
        return {"DYLD_INSERT_LIBRARIES": ":".join(map(str, libraries))}

    def mapped_files(self, pid: int) -> set[str]:
        """macOS shows another process's memory only to a debugger."""
        return set()

    def cache_bytes(self) -> int:
        """macOS does not tell of the cache that all cores share. This is an Ultra's."""
        return 96 << 20

    def may_share_memory(self, pid: int) -> bool:
        """macOS has no files that are only in memory."""
        return False

    def others_running(self) -> int:
        """macOS has only averages, which are too slow to wait for."""
        return 0

    def demangled(self, names: Sequence[str]) -> list[str]:
        """Without their parameters. Before LLVM 18, c++filt has no option for that."""
        return list(map(cxx_names.without_parameters, cxx_names.demangled(names)))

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
