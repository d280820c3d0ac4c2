"""Probing the machine: the facts that enter keys, and the record kept with a measurement."""

import os
import platform
import re
import shutil
import subprocess
from collections.abc import Iterable

from llama_assay.records import Record
from llama_assay.system.facts import Compiler, Cpu, HostRecord, Layout
from llama_assay.system.native import os_side


class FoundCompiler(Record):
    path: str
    identity: Compiler
    linker: str = ""


class HostFacts(Record):
    """All that planning may know of the machine that does the work."""

    system: str
    cpu: Cpu
    logical_cpus: int
    usable_cpus: tuple[int, ...]
    memory_bytes: int
    python: str
    default_compilers: tuple[str, str]
    compilers: dict[str, FoundCompiler]
    libc: str = ""
    cache_bytes: int = 0
    layout: Layout = Layout()
    in_cluster: bool = False


def probe_facts(compilers: Iterable[str], *, with_default: bool) -> HostFacts:
    default = (os.environ.get("CC") or "cc", os.environ.get("CXX") or "c++")
    names = {*compilers, *(default if with_default else ())}
    return HostFacts(
        system=platform.system(),
        cpu=os_side.cpu(),
        logical_cpus=os.cpu_count() or 1,
        usable_cpus=tuple(sorted(os_side.usable_cpus())),
        memory_bytes=os_side.memory().total,
        python=".".join(platform.python_version_tuple()[:2]),
        default_compilers=default,
        compilers={name: found for name in sorted(names) if (found := probe_compiler(name))},
        libc=" ".join(platform.libc_ver()),
        cache_bytes=os_side.cache_bytes(),
        layout=os_side.layout(),
    )


def probe_compiler(name: str) -> FoundCompiler | None:
    if (path := shutil.which(name)) is None:
        return None

    path = os_side.real_compiler(path)

    def ask(flag: str, *, check: bool = True) -> str:
        env = {**os_side.build_variables(), **os.environ, "LC_ALL": "C"}
        said = subprocess.run([path, flag], capture_output=True, text=True, check=check, env=env)
        return said.stdout.partition("\n")[0]

    try:
        # gcc opens with the name it was called by, which is no part of what it is.
        version = ask("--version").removeprefix(f"{path.rpartition('/')[2]} (")
        # Apple's ends in the version of the running system.
        target = re.sub(r"(?<=-darwin)[\d.]+$", "", ask("-dumpmachine"))
        identity = Compiler(version=version.replace(") ", " ", 1), target=target)
    except (OSError, subprocess.CalledProcessError):
        return None
    return FoundCompiler(
        path=path, identity=identity, linker=ask(os_side.linker_version, check=False)
    )


def probe_record() -> HostRecord:
    return HostRecord(
        name=platform.node(),
        system=f"{platform.system()} {platform.release()}",
        cpu=os_side.cpu(),
        logical_cpus=os.cpu_count() or 1,
        usable_cpus=len(os_side.usable_cpus()),
        memory_bytes=os_side.memory().total,
        layout=os_side.layout(),
    )
