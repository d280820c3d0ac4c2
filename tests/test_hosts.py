"""Host facts from recorded files, for machines that the tests do not run on."""

import platform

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
machdep.cpu.brand_string: Apple M4 Max
"""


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
    mac = MacOS(lambda: SYSCTL)
    assert mac.cpu().model_dump() == {
        "machine": "aarch64",
        "model": "Apple M4 Max",
        "features": ("asimddp", "sme2"),
    }
    assert mac.layout().core_kinds == {"Performance": 12, "Efficiency": 4}
