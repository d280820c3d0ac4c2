"""The CPU features that decide a tensor's path, and those of them that a build compiles in."""

import re
from collections.abc import Iterable, Mapping
from typing import Self

from llama_assay.errors import InputError
from llama_assay.records import Record

Options = Mapping[str, str | bool | int]

_DECIDING = {
    "x86_64": {"avx2", "avx512f", "avx512_vnni", "amx_int8"},
    "aarch64": {"asimddp", "i8mm", "sve", "sme", "sme2"},
}
_MACHINES = {"amd64": "x86_64", "arm64": "aarch64"}
_NAMED = {
    "avx2": ("x86_64", "avx2"),
    "avx512": ("x86_64", "avx2 avx512f avx512_vnni"),
    "amx": ("x86_64", "avx2 avx512f avx512_vnni amx_int8"),
    "neoverse-n1": ("aarch64", "asimddp"),
    "neoverse-n2": ("aarch64", "asimddp i8mm sve"),
    "neoverse-v1": ("aarch64", "asimddp i8mm sve"),
    "sme": ("aarch64", "asimddp i8mm sve sme"),
    "sme2": ("aarch64", "asimddp i8mm sve sme sme2"),
}
CPU_NAMES = tuple(_NAMED)

# Option and its default when GGML_NATIVE is off.
_X86_OPTIONS = {
    "avx2": ("GGML_AVX2", True),
    "avx512f": ("GGML_AVX512", False),
    "avx512_vnni": ("GGML_AVX512_VNNI", False),
    "amx_int8": ("GGML_AMX_INT8", False),
}
_ARM_EXTENSIONS = {
    "dotprod": {"asimddp"},
    "i8mm": {"i8mm"},
    "sve": {"sve"},
    "sve2": {"sve"},
    "sme": {"sme", "sme2"},
    "sme2": {"sme", "sme2"},
}
_CMAKE_FALSE = {"", "0", "OFF", "NO", "FALSE", "N", "IGNORE", "NOTFOUND"}


class TargetCpu(Record):
    name: str
    machine: str
    features: tuple[str, ...]

    @classmethod
    def from_features(cls, machine: str, features: Iterable[str], name: str = "this CPU") -> Self:
        """`features` are in Linux's names, as in /proc/cpuinfo."""
        machine = _MACHINES.get(machine.lower(), machine.lower())
        deciding = _DECIDING.get(machine, set()).intersection(features)
        return cls(name=name, machine=machine, features=tuple(sorted(deciding)))

    @classmethod
    def named(cls, name: str) -> Self:
        for known, (machine, features) in _NAMED.items():
            if _squash(name) in (_squash(known), known.removeprefix("neoverse-")):
                return cls.from_features(machine, features.split(), known)
        raise InputError(f"unknown CPU {name!r}; known are: {', '.join(CPU_NAMES)}")

    @property
    def has_rules(self) -> bool:
        return self.machine in _DECIDING


def is_on(options: Options, name: str, *, default: bool) -> bool:
    return str(options.get(name, default)).upper() not in _CMAKE_FALSE


def compiled_features(cpu: TargetCpu, options: Options) -> frozenset[str]:
    """Those of the CPU's features that the compiler was allowed to use."""
    features = frozenset(cpu.features)
    if is_on(options, "GGML_CPU_ALL_VARIANTS", default=False):
        return features
    if is_on(options, "GGML_NATIVE", default=True):
        return features
    if cpu.machine == "aarch64":
        return features & _arm_features(str(options.get("GGML_CPU_ARM_ARCH", "")))
    return features & {
        feature
        for feature, (option, default) in _X86_OPTIONS.items()
        if is_on(options, option, default=default)
    }


def _arm_features(march: str) -> set[str]:
    base, *extensions = march.lower().split("+")
    features: set[str] = set()
    if found := re.fullmatch(r"armv([89])(?:\.([0-9]))?-a", base):
        # Armv9.n includes Armv8.(n+5).
        level = int(found[2] or 0) + (5 if found[1] == "9" else 0)
        implied = {"asimddp": level >= 4, "i8mm": level >= 6, "sve": found[1] == "9"}
        features = {feature for feature, present in implied.items() if present}
    for extension in extensions:
        features |= _ARM_EXTENSIONS.get(extension, set())
        if extension.startswith("no") and not extension.endswith("2"):
            features -= _ARM_EXTENSIONS.get(extension[2:], set())
    return features


def _squash(name: str) -> str:
    return re.sub(r"[-_ ]", "", name.lower())
