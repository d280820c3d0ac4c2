"""The instruction sets for which ggml has code of its own, and how to build and run each."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from llama_assay.llamacpp.backends import bears_on


@dataclass(frozen=True)
class InstructionSet:
    options: Mapping[str, str]
    needs: str = ""
    """The feature, as Linux names it, without which an x86 CPU cannot run it."""
    next_up: str = ""
    """A CPU without this feature runs that code anyway."""
    qemu_cpu: str = ""
    env: tuple[tuple[str, str], ...] = ()

    @property
    def has_kleidiai(self) -> bool:
        return "GGML_CPU_KLEIDIAI" in self.options


def _x86(on: str, needs: str, next_up: str) -> InstructionSet:
    switches = ("SSE42", "AVX", "AVX2", "BMI2", "FMA", "F16C")
    options = {f"GGML_{name}": "ON" if name in on.split() else "OFF" for name in switches}
    return InstructionSet(options, needs, next_up)


def _arm(architecture: str, qemu_cpu: str, *, kleidiai: bool = False) -> InstructionSet:
    options = {"CMAKE_SYSTEM_NAME": "Linux", "CMAKE_SYSTEM_PROCESSOR": "aarch64"}
    options |= {"GGML_CPU_ARM_ARCH": architecture} | (
        {"GGML_CPU_KLEIDIAI": "ON"} if kleidiai else {}
    )
    env = (("GGML_KLEIDIAI_SME", "2"),) if kleidiai else ()
    return InstructionSet(options, qemu_cpu=qemu_cpu, env=env)


INSTRUCTION_SETS = {
    "sse4.2": _x86("SSE42", "sse4_2", "avx"),
    "avx": _x86("SSE42 AVX", "avx", "avx2"),
    "avx2": _x86("SSE42 AVX AVX2 BMI2 FMA F16C", "avx2", "avx512f"),
    "neon": _arm("armv8.2-a+dotprod+fp16", "neoverse-n1"),
    "i8mm": _arm("armv8.6-a+dotprod+fp16+i8mm+nosve", "neoverse-n2"),
    "sve128": _arm("armv8.6-a+dotprod+fp16+i8mm+sve", "neoverse-n2"),
    "sve256": _arm("armv8.6-a+dotprod+fp16+i8mm+sve", "neoverse-v1"),
    "sme2": _arm("armv8.2-a+dotprod+fp16", "max", kleidiai=True),
}
ALL = "all"
CROSS_COMPILER = "aarch64-linux-gnu-gcc"
_OF_A_CPU = re.compile(
    r"GGML_(NATIVE|SSE42|AVX|AMX|BMI2|FMA|F16C|CPU_ARM_ARCH|CPU_ALL_VARIANTS|CPU_KLEIDIAI|BACKEND_DL)"
    r"|-m(arch|cpu|tune)="
)
_OF_ARM = re.compile(r"ggml/src/ggml-cpu/(arch/arm|kleidiai)/")


def beside(features: Collection[str]) -> list[str]:
    """Those that an x86 CPU with these features can run or emulate, and does not choose."""
    sets = INSTRUCTION_SETS.items()
    return [name for name, each in sets if each.qemu_cpu or each.next_up in features]


def options_for(name: str, given: Mapping[str, str]) -> dict[str, str]:
    kept = {key: value for key, value in given.items() if not _OF_A_CPU.search(f"{key}={value}")}
    return kept | {"GGML_NATIVE": "OFF", **INSTRUCTION_SETS[name].options}


def bears_on_the_cpu(file: str) -> bool:
    return bears_on(file, ["CPU"])


def only_for(files: Collection[str]) -> list[str]:
    """The sets that compile these files, if no x86 build compiles any of them."""
    found = [_OF_ARM.match(file) for file in files if bears_on_the_cpu(file)]
    folders = {each[1] for each in found if each} if all(found) else set()
    return [
        name
        for name, each in INSTRUCTION_SETS.items()
        if each.qemu_cpu and ("kleidiai" if each.has_kleidiai else "arch/arm") in folders
    ]
