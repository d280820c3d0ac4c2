"""llama.cpp's back ends for GPUs, and its scheduler's account of where each operation went."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from llama_assay.llamacpp import bench
from llama_assay.llamacpp.fastpaths_cpu import Options, is_on

_GPUS: tuple[str, ...] = ("CUDA", "Vulkan", "Metal", "HIP", "SYCL", "MUSA", "OpenCL")
_GPUS += ("WebGPU", "CANN", "OpenVINO", "Hexagon")
ON_THE_CPU = ("CPU", "BLAS")
ANY_DEVICE = "any"
ACCOUNT = {"GGML_SCHED_DEBUG": "2"}
_EVENT = re.compile(r"## SPLIT #(\d+): (\S+) #|node # *\d+ \( *(\w+)\): (?!.*\] use=\d+,c=0)")
_DEVICE_CODE = re.compile(
    r"/ggml-\w+/((kernels|htp|\w+-shaders)/.*|.*\.(cu|cuh|comp|glsl|metal|cl|wgsl))$"
)
_FOLDER = re.compile(r"ggml/src/ggml-(\w+)/")


def of_options(options: Options) -> list[str]:
    plain = {name.partition(":")[0]: value for name, value in options.items()}
    return [name for name in _GPUS if is_on(plain, f"GGML_{name.upper()}", default=False)]


def of_libraries(names: Iterable[str]) -> list[str]:
    stems = {name.partition(".")[0] for name in names}
    return [name for name in _GPUS if f"libggml-{name.lower()}" in stems]


def _folders(backends: Iterable[str]) -> set[str]:
    """HIP and MUSA compile CUDA's files too."""
    own = {name.lower() for name in backends}
    return own | ({"cuda"} if own & {"hip", "musa"} else set())


def bears_on(file: str, backends: Iterable[str]) -> bool:
    """Whether it can change what ggml computes on one of these, of which CPU may be one."""
    if found := _FOLDER.match(file):
        return found[1] in _folders(backends) and not file.endswith(".md")
    return file.startswith("ggml/") and not file.endswith(".md") and bool(_folders(backends))


def is_device_code(file: str, backends: Iterable[str]) -> bool:
    return bool(_DEVICE_CODE.search(file)) and bears_on(file, backends)


def is_shader_generator(file: str) -> bool:
    return file.endswith((".cpp", ".h"))


def named_device(args: Sequence[str]) -> str:
    """The first that the flags name, or else any, as the harness of the cases takes it."""
    named = ("".join(v) for flag, v in bench.flags(args) if bench.field_of(flag) == "devices")
    return next((re.split("[,/]", name)[0] for name in named if name != "auto"), ANY_DEVICE)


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
