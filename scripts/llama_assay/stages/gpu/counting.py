"""Compiling the GPU counter, starting a program with it, and reading what it has counted."""

import sys
from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from llama_assay.plan.context import Context
from llama_assay.stages.hook.preload import preloading
from llama_assay.system import devices, environment
from llama_assay.system.process import Command

LIBRARY = "libllama-assay-gpu-counter.so"
UNKNOWN = "unknown"
"""The key of dispatches whose kernel the counter could not tell."""
_SOURCES = {"Vulkan": "vulkan.c", "CUDA": "cuda.c"}
_OWN_FOLDER = Path(__file__).with_name("counter")


class NotCounted(Exception):
    pass


def compile_counter(backends: Collection[str], folder: Path, context: Context) -> None:
    """Raises NotCounted if this machine cannot count the kernels of these back ends."""
    if lacking := [name for name in backends if name not in _SOURCES or sys.platform != "linux"]:
        raise NotCounted(f"the kernels of {lacking[0]} cannot be counted on this system")
    argv = ["cc", "-O2", "-shared", "-fPIC", "-Wl,-Bsymbolic", "-o", str(folder / LIBRARY)]
    argv += [str(_OWN_FOLDER / name) for name in ("table.c", *map(_SOURCES.__getitem__, backends))]
    argv += ["-ldl", "-pthread", *(_with_cupti() if "CUDA" in backends else ())]
    if (done := context.log.attempt(Command(tuple(argv), environment.for_build()))).fault:
        raise NotCounted(f"the GPU counter does not compile: {done.last_words()}")


def _with_cupti() -> list[str]:
    """NVIDIA's toolkit has it among its extras, and a distribution's beside the rest."""
    roots = (Path(devices.nvcc({})).resolve().parent.parent, Path("/usr/local/cuda"))
    homes = [home for root in roots for home in (root / "extras" / "CUPTI", root)]
    folders = [home / name for home in homes for name in ("lib64", "lib") if (home / name).is_dir()]
    words = [f"-I{home / 'include'}" for home in homes]
    for folder in (each for each in folders if any(each.glob("libcupti.so*"))):
        words += [f"-L{folder}", "-Xlinker", "-rpath", "-Xlinker", str(folder)]
    return [*words, "-lcupti"]


def counting(command: Command, library: Path, file: Path, *, dry: bool = False) -> Command:
    """With `dry` its results mean nothing."""
    own = {"LLAMA_ASSAY_DISPATCHES": str(file), "GGML_CUDA_DISABLE_GRAPHS": "1"}
    own |= {"LLAMA_ASSAY_DRY": "1"} if dry else {}
    return preloading(replace(command, env={**command.env, **own}), [library])


def read_stretches(file: Path) -> list[tuple[str, Counter[str]]]:
    """The dispatches by key, from each mark to the next. The first stretch has no mark."""
    stretches = [("", Counter[str]())]
    for line in file.read_text().splitlines() if file.exists() else ():
        if line.startswith("@"):
            stretches.append((line[1:], Counter()))
        else:
            key, count = line.split()
            stretches[-1][1][key] += int(count)
    return stretches
