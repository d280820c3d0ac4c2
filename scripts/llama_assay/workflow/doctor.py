"""What is missing or noisy on this host. Nothing is changed, and no other host is asked."""

import contextlib
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import psutil

from llama_assay.errors import StageError
from llama_assay.llamacpp import building
from llama_assay.stages.build import cmake
from llama_assay.stages.speed.warnings import BUSY_CPUS, STOLEN_CPUS
from llama_assay.store.results import Results
from llama_assay.system import devices, environment, process, warden
from llama_assay.system.facts import HostRecord
from llama_assay.system.gcov import gcov_of
from llama_assay.system.host import probe_facts, probe_record
from llama_assay.system.load import LoadMeter
from llama_assay.system.native import os_side
from llama_assay.system.process import Command
from llama_assay.text import one_line

OK, ADVICE, NOISY, MISSING = "ok", "advice", "noisy", "missing"

_FREE_GIB = 5
_IN_A_STUDY = "in the study (compare --dry-run writes one)"
_PACKAGES = {
    "apt-get": ("sudo apt-get install", "g++"),
    "dnf": ("sudo dnf install", "gcc-c++"),
    "pacman": ("sudo pacman -S", "gcc"),
    "brew": ("brew install", "llvm"),
}
_BOOST = {
    "sys/devices/system/cpu/intel_pstate/no_turbo": "1",
    "sys/devices/system/cpu/cpufreq/boost": "0",
}
_TRY_TRACING = """
import frida, sys
pid = frida.spawn([sys.executable, "-c", ""])
try:
    frida.attach(pid)
finally:
    frida.kill(pid)
"""


@dataclass(frozen=True)
class Finding:
    state: str
    text: str
    remedy: str = ""


def examine() -> list[Finding]:
    host = probe_record()
    # Before our own checks add to the load.
    noise = [*_load(), *of_layout(host, Path("/"))]
    text = f"{host.cpu.model}, {host.usable_cpus} CPUs, {host.memory_bytes / 2**30:.0f} GiB"
    return [Finding(OK, text), *_programs(), *_compiler(), _tracing(), *_gpus(), *_disk(), *noise]


def _install(package: str | None) -> str:
    """None is the C++ compiler."""
    manager = next(filter(shutil.which, _PACKAGES), None)
    command, compiler = _PACKAGES[manager] if manager else ("install", "g++")
    return f"{command} {package or compiler}"


def _programs() -> Iterator[Finding]:
    for name, package, state, purpose in (
        ("git", "git", MISSING, "fetches and patches"),
        ("c++filt", "binutils", MISSING, "names C++ kernels"),
        ("ccache", "ccache", ADVICE, "shortens the build of another commit"),
    ):
        absent = Finding(state, f"no {name}, which {purpose}", _install(package))
        yield Finding(OK, name) if shutil.which(name) else absent
    for name in ("cmake", "ninja"):
        try:
            yield Finding(OK, Path(cmake.tool(name)).name)
        except StageError:
            yield Finding(MISSING, f"no {name}", f"{sys.executable} -m pip install {name}")
    if Path(building.SYSTEM_CONFIG).exists():
        text = f"{building.SYSTEM_CONFIG} changes the defaults of llama.cpp's tools"
        yield Finding(ADVICE, text, f"sudo mv {building.SYSTEM_CONFIG}{{,.off}}")


def _compiler() -> Iterator[Finding]:
    facts = probe_facts((), with_default=True)
    if absent := [name for name in facts.default_compilers if name not in facts.compilers]:
        yield Finding(MISSING, f"no working compiler '{absent[0]}'", _install(None))
        return
    found = facts.compilers[facts.default_compilers[1]]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "a.cpp").write_text(
            "#include <optional>\nint main() { std::optional<int> a; }"
        )
        argv = (found.path, "-std=c++17", "a.cpp")
        tried = process.run(Command(argv, environment.for_build(), Path(folder), timeout=60))
    broken = Finding(MISSING, tried.describe(f"on C++17, {found.path}"), _install(None))
    yield broken if tried.fault else Finding(OK, f"compiler: {found.identity.version}")
    name, command = gcov_of(
        Path(found.path), lambda *argv: process.run(Command(argv, environment.for_build())).stdout
    )
    remedy = _install("llvm" if name.startswith("llvm") else "gcc")
    without = Finding(ADVICE, f"no {name}, which shows whether your change ran", remedy)
    yield Finding(OK, name) if command else without


def _tracing() -> Finding:
    with environment.for_frida() as env:
        tried = process.run(Command((sys.executable, "-c", _TRY_TRACING), env, timeout=60))
    if not tried.fault:
        return Finding(OK, "kernels can be traced")
    remedy = f"{os_side.tracing_remedy}. Timing works: --timing-only, or dispatch: false in a study"
    return Finding(MISSING, f"kernels cannot be traced: {tried.last_words()}", remedy)


def _gpus() -> Iterator[Finding]:
    for backend in devices.PROBED:
        for device in devices.visible(backend, {}).values():
            if device.name != devices.UNKNOWN:
                yield Finding(OK, devices.describe(device))


def _disk() -> Iterator[Finding]:
    results = Results()
    for root in dict.fromkeys((results.root.absolute(), results.shared.absolute())):
        folder = next(path for path in (root, *root.parents) if path.exists())
        free = shutil.disk_usage(folder).free / 2**30
        if not os.access(folder, os.W_OK):
            yield Finding(MISSING, f"cannot write to {folder}", "cd to a folder of your own")
        elif free < _FREE_GIB:
            text = f"{free:.1f} GiB free in {folder}; the default study takes about 3"
            yield Finding(ADVICE, text, "llama-assay gc, or --store on another disk")
        else:
            yield Finding(OK, f"{free:.0f} GiB free in {folder}")


def _load() -> Iterator[Finding]:
    others = [each for each in psutil.process_iter(["cpu_percent"]) if each.pid != os.getpid()]
    meter, shares = LoadMeter(), {}
    time.sleep(1)
    load = meter.read()
    for each in others:
        with contextlib.suppress(*warden.UNREADABLE):
            shares[f"{one_line(each.name())} (pid {each.pid})"] = each.cpu_percent()
    if load.other_cpus > BUSY_CPUS:
        busiest = [
            name for name in sorted(shares, key=lambda n: -shares[n])[:3] if shares[name] > 5
        ]
        text = f"other processes use {load.other_cpus:.1f} CPUs: {', '.join(busiest) or 'unseen'}"
        remedy = "wait for them; if they run under flock FILE, set LLAMA_ASSAY_LOCK=FILE"
        yield Finding(NOISY, text, remedy)
    else:
        yield Finding(OK, "nothing else is running")
    if (load.steal_cpus or 0) > STOLEN_CPUS:
        text = f"the hypervisor takes {load.steal_cpus:.2f} CPUs"
        yield Finding(NOISY, text, "measure on dedicated cores, or give a --budget")
    battery = psutil.sensors_battery()
    if battery and battery.power_plugged is False:
        yield Finding(NOISY, "it runs on battery", "plug it in")


def of_layout(host: HostRecord, root: Path) -> Iterator[Finding]:
    layout = host.layout
    if set(layout.governors) - {"performance"}:
        text = f"the CPU governor is {'/'.join(layout.governors)}"
        yield Finding(NOISY, text, "sudo cpupower frequency-set --governor performance")
    for switch, off in _BOOST.items():
        if (root / switch).is_file() and (root / switch).read_text().strip() != off:
            text = "turbo boost is on, so the CPU's speed changes with its temperature"
            yield Finding(NOISY, text, f"echo {off} | sudo tee /{switch}")
    if layout.cpu_limit and layout.cpu_limit < host.usable_cpus:
        text = f"a cgroup allows {layout.cpu_limit:g} CPUs, and llama.cpp's defaults ignore that"
        threads = max(1, int(layout.cpu_limit))
        yield Finding(NOISY, text, f"give -t {threads}, or put threads: {threads} in the study")
    if len(layout.core_kinds) > 1:
        text = f"there are cores of several kinds: {', '.join(layout.core_kinds)}"
        yield Finding(NOISY, text, f"{_IN_A_STUDY}, list cores of one kind (lscpu -e) under cpus:")
    if len(layout.numa_nodes) > 1:
        remedy = f"{_IN_A_STUDY}, prefix: [numactl, --cpunodebind=0, --membind=0]"
        yield Finding(NOISY, f"there are {len(layout.numa_nodes)} NUMA nodes", remedy)
