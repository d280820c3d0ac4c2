"""llama.cpp's back ends for GPUs, and its scheduler's account of where each operation went."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from llama_assay.llamacpp import bench
from llama_assay.llamacpp.fastpaths_cpu import Options, is_on

_GPUS = ("CUDA", "Vulkan", "Metal", "HIP", "SYCL", "MUSA", "OpenCL")
ON_THE_CPU = ("CPU", "BLAS")
ACCOUNT = {"GGML_SCHED_DEBUG": "2"}
_EVENT = re.compile(r"## SPLIT #(\d+): (\S+) #|node # *\d+ \( *(\w+)\): (?!.*\] use=\d+,c=0)")
_DEVICE_CODE = re.compile(r"/ggml-(\w+)/.*\.(cu|cuh|comp|glsl|metal|cl)$")


def of_options(options: Options) -> list[str]:
    plain = {name.partition(":")[0]: value for name, value in options.items()}
    return [name for name in _GPUS if is_on(plain, f"GGML_{name.upper()}", default=False)]


def of_libraries(names: Iterable[str]) -> list[str]:
    stems = {name.partition(".")[0] for name in names}
    return [name for name in _GPUS if f"libggml-{name.lower()}" in stems]


def is_device_code(file: str, backends: Iterable[str]) -> bool:
    """HIP and MUSA compile CUDA's files."""
    folders = {"cuda" if name in ("HIP", "MUSA") else name.lower() for name in backends}
    return bool((found := _DEVICE_CODE.search(file)) and found[1] in folders)


def stays_on_the_cpu(args: Sequence[str]) -> bool:
    """Whether the flags ask for that."""
    asked = {(bench.field_of(flag), "".join(values)) for flag, values in bench.flags(args)}
    return bool(asked & {("n_gpu_layers", "0"), ("devices", "none")})


def last_graph(log: str) -> dict[str, dict[str, int]]:
    """The nodes of the graph that was scheduled last, by back end and operation."""
    nodes: dict[str, Counter[str]] = {}
    backend = ""
    for split, name, operation in _EVENT.findall(log):
        if split == "0":
            nodes = {}
        backend = name or backend
        if operation and backend:
            nodes.setdefault(backend, Counter())[operation] += 1
    return {backend: dict(counts) for backend, counts in nodes.items()}
