"""Host facts from recorded files, for machines that the tests do not run on."""

import errno
import fcntl
import os
import platform
from pathlib import Path

import psutil
import pytest

import module
from lab import SPEED, shell
from llama_assay.stages.dispatch import symbols
from llama_assay.system import host, warden
from llama_assay.system.linux import Linux
from llama_assay.system.macos import MacOS

BIG_LITTLE = {
    "proc/cpuinfo": "Features\t: fp asimd i8mm\nCPU implementer\t: 0x41\n"
    "CPU part\t: 0xd05\n\nCPU part\t: 0xd49\n",
    "proc/self/cgroup": "0::/jobs/mine\n",
    "sys/fs/cgroup/jobs/cpu.max": "150000 100000",
    "sys/fs/cgroup/jobs/cpu.stat": "nr_throttled 3\nthrottled_usec 2500000\n",
    "sys/fs/cgroup/jobs/mine/cpu.max": "max 100000",
    "sys/devices/system/cpu/cpu0/cpufreq/cpuinfo_max_freq": "1800000",
    "sys/devices/system/cpu/cpu1/cpufreq/cpuinfo_max_freq": "3000000",
    "sys/devices/system/cpu/cpu1/cpufreq/scaling_governor": "schedutil",
    "sys/devices/system/node/node0/cpulist": "0-1",
}
SYSCTL = """hw.nperflevels: 2
hw.perflevel0.name: Performance
hw.perflevel0.logicalcpu: 12
hw.perflevel1.name: Efficiency
hw.perflevel1.logicalcpu: 4
hw.optional.arm.FEAT_DotProd: 1
hw.optional.arm.FEAT_SME2: 1
hw.optional.arm.FEAT_SVE: 0
hw.memsize: 68719476736
hw.pagesize: 16384
machdep.cpu.brand_string: Apple M4 Max
"""
VM_STAT = """Mach Virtual Memory Statistics: (page size of 16384 bytes)
Pages free:                               1000.
Pages active:                           900000.
Pages inactive:                            200.
Pages speculative:                          30.
Pages wired down:                        50000.
"""
XCODE = "/Library/Developer/CommandLineTools"


def a_mac(sysctl=SYSCTL):
    def ask(program, *words):
        xcrun = f"{XCODE}/usr/bin/{words[-1]}\n" if "--find" in words else f"{XCODE}/SDKs/M.sdk\n"
        return {"sysctl": sysctl, "vm_stat": VM_STAT, "xcrun": xcrun}[program.rpartition("/")[2]]

    return MacOS(ask)


def test_linux_with_two_kinds_of_core_under_a_parents_cgroup_limit(lab):
    for name, text in BIG_LITTLE.items():
        lab.write(name, text)
    linux = Linux(lab.folder)
    assert linux.cpu().model == "Arm implementer 0x41 part 0xd05+0xd49"
    assert linux.cpu().features == ("asimd", "fp", "i8mm")
    assert linux.layout().model_dump() == {
        "core_kinds": {"1.8 GHz": 1, "3.0 GHz": 1},
        "governors": ("schedutil",),
        "cpu_limit": 1.5,
        "numa_nodes": {"node0": "0-1"},
    }
    assert linux.throttled_seconds() == 2.5


def test_linux_with_the_first_version_of_cgroups(lab):
    lab.write("proc/self/cgroup", "4:cpu,cpuacct:/\n")
    lab.write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "50000")
    lab.write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000")
    assert Linux(lab.folder).layout().cpu_limit == 0.5
    assert Linux(lab.folder).throttled_seconds() is None


def test_macos_in_linuxs_names(monkeypatch):
    monkeypatch.setattr(platform, "machine", lambda: "arm64")
    mac = a_mac()
    assert mac.cpu().model_dump() == {
        "machine": "aarch64",
        "model": "Apple M4 Max",
        "features": ("asimddp", "sme2"),
    }
    assert mac.layout().core_kinds == {"Performance": 12, "Efficiency": 4}
    assert mac.memory() == (64 * 2**30, 1230 * 16384)
    assert mac.preloading([Path("/a b/hook.so")]) == {"DYLD_INSERT_LIBRARIES": "/a b/hook.so"}


def test_an_update_of_macos_changes_no_key(lab):
    assert a_mac(f"{SYSCTL}hw.optional.arm.FEAT_CSSC: 1\n").cpu() == a_mac().cpu()
    assert a_mac().real_compiler("/usr/bin/c++") == f"{XCODE}/usr/bin/c++"
    assert a_mac().real_compiler("/opt/homebrew/bin/g++-15") == "/opt/homebrew/bin/g++-15"

    def identity(system):
        script = (
            f'#!/bin/sh\n[ $1 = -dumpmachine ] && echo arm64-apple-darwin{system} || echo "v17"'
        )
        (compiler := lab.write("cc", script)).chmod(0o755)
        return host.probe_compiler(str(compiler)).identity

    assert identity("24.5.0") == identity("25.0.0")


def test_macos_names_cxx_functions_as_linux_does():
    names = [
        "_ZN12_GLOBAL__N_115tinyBLAS_Q0_AVXI10block_q4_010block_q8_0fE7gemm4xNILi2EEEvllll",
        "_Z19tiled_run_microtileILb1ELi4EEPKfPFviE",
        "_ZNK4ggml3cpu6traits4sizeEi",
        "_ZN1AltERKS_",
        "_ZZN1A3runEvENKUliE_clEi",
        "ggml_vec_dot_f32",
    ]
    assert a_mac().demangled(names) == Linux().demangled(names)


def test_a_thin_program_is_not_a_stripped_one():
    assert symbols.is_thin([("_mh_execute_header", "0x0"), ("main", "0x8")])
    assert not symbols.is_thin([("_mh_execute_header", "0x0")])


def test_a_process_that_psutil_cannot_read_is_passed_over(monkeypatch):
    asked = []

    def environ(process):
        asked.append(process.pid)
        raise SystemError

    monkeypatch.setattr(psutil.Process, "environ", environ)
    warden.end_marked("nobody's")
    assert os.getpid() in asked


@pytest.mark.parametrize("number", [errno.ENOLCK, errno.ENOSYS])
def test_a_file_system_without_locks_is_named(lab, monkeypatch, number):
    def flock(*_):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(fcntl, "flock", flock)
    lab.study(experiments={"e": shell("echo speed=1")})
    assert "run.lock cannot lock files (flock: " in lab.run(code=4)


def test_a_compiler_and_its_runtime_are_found_through_a_modules_variables(lab, engine):
    lab.env |= module.load(lab)
    experiment = {"driver": "command", "command": ["{build}/engine"], "metrics": SPEED, "rounds": 1}
    lab.study(
        sources={"e": engine}, builds={"b": {}}, experiments={"e": experiment | {"build": "b"}}
    )
    lab.run()
    assert lab.row("cells", metric="speed")["median"] == "100"
    built = lab.row("artifacts", stage="build")["key"]
    lab.env["CPATH"] = str(lab.folder / "another version")
    lab.run()
    assert lab.row("artifacts", stage="build")["key"] != built


def test_a_folder_with_llama_cpps_libraries_never_reaches_an_arm(lab):
    theirs, others = (lab.write(f"{n}/lib{n}.so", "").parent for n in ("ggml-cpu", "gomp"))
    lab.env["LD_LIBRARY_PATH"] = f"{theirs}::{others}"
    lab.study(experiments={"e": shell(f'[ "$LD_LIBRARY_PATH" = "{others}" ] && echo speed=1')})
    lab.run()
    assert lab.row("experiments")["status"] == "ok"
