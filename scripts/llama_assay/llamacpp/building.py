"""How llama.cpp is configured, and the names of its programs."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

BENCH = "llama-bench"
COMPLETION = "llama-completion"
CLI = "llama-cli"
SERVER = "llama-server"
BATCHED = "llama-batched-bench"
QUANTIZE = "llama-quantize"
IMATRIX = "llama-imatrix"
PERPLEXITY = "llama-perplexity"
ARCHITECTURES = "test-llama-archs"
BACKEND_OPS = "test-backend-ops"

# Before December 2025.
FORMER_NAMES = {COMPLETION: CLI}
PROGRAMS = (BENCH, COMPLETION, CLI, SERVER, QUANTIZE, IMATRIX, PERPLEXITY, BATCHED)
# Where an installed llama.cpp keeps its code, from the folder of its programs.
LIBRARIES = tuple(
    f"{folder}lib{name}*"
    for folder in ("", "../lib/", "../lib64/", "../lib/*-linux-gnu/", "../libexec/")
    for name in ("ggml", "llama", "mtmd")
)
OWN_LIBRARY = re.compile("lib(ggml|llama(?!-assay)|mtmd)")
# The source of each program that reports its own time and work, at any commit.
MEASURING_FOLDERS = {
    BENCH: ("tools/llama-bench/", "examples/llama-bench/"),
    COMPLETION: ("tools/completion/", "tools/main/", "examples/main/"),
    BATCHED: ("tools/batched-bench/", "examples/batched-bench/"),
    CLI: ("tools/cli/", "tools/main/", "examples/main/"),
}

# What llama-bench never runs, by how its files begin, with the program that does. llama-completion
# reports the time of its sampler, and only a server's first token waits for the tokenizer.
_BEYOND_BENCH = {
    COMPLETION: ("src/llama-sampl", "common/sampling.", *MEASURING_FOLDERS[COMPLETION]),
    SERVER: ("src/llama-vocab.", "src/unicode", "tools/server/", "examples/server/"),
}

CONVERTER = "convert_hf_to_gguf.py"
CONVERTER_REQUIREMENTS = "requirements/requirements-convert_hf_to_gguf.txt"
CONVERTER_INPUTS = (
    "*.safetensors",
    "*.json",
    "*.txt",
    "*.model",
    "*.jinja",
    "*.tiktoken",
    "README.md",
)
GRAPHS = "src/models/"
DOCS = ("docs/*.md",)

# The files in which the tools, llama-bench apart, get their default settings.
DEFAULTS_FILES = ("common/arg.cpp", "common/common.cpp", "common/common.h")
SYSTEM_CONFIG = "/etc/llama.cpp/config.ini"

DEFAULT_OPTIONS = {
    "CMAKE_BUILD_TYPE": "Release",
    # CPU only: these two are on by default on a Mac.
    "GGML_METAL": "OFF",
    "GGML_BLAS": "OFF",
    # Each of these would download something or need a library that we do not ask for.
    "LLAMA_BUILD_UI": "OFF",
    "LLAMA_USE_PREBUILT_UI": "OFF",
    "LLAMA_OPENSSL": "OFF",
    "LLAMA_CURL": "OFF",
    "LLAMA_BUILD_NUMBER": "0",
}


# What a build with a cross toolchain gets: one program that an emulator can run and trace.
CROSS = {"GGML_NATIVE": "OFF", "GGML_OPENMP": "OFF", "BUILD_SHARED_LIBS": "OFF"}

_SHARD = re.compile(r"(.*)-[0-9]{5}-of-([0-9]{5})\.gguf", re.DOTALL)


def fastest_options(machine: str) -> dict[str, str]:
    """What someone who is after a fast path builds with."""
    return {"GGML_CPU_KLEIDIAI": "ON"} if machine == "aarch64" else {}


def is_native(options: Mapping[str, str]) -> bool:
    """Whether the programs may depend on the CPU that compiles them."""
    portable = options.get("GGML_NATIVE", "ON").upper() in ("OFF", "0", "NO", "N", "FALSE")
    return not portable or any("native" in value for value in options.values())


def program_for(file: str) -> str:
    """Empty unless the file's code needs another program than llama-bench, whatever the model."""
    return next((name for name, starts in _BEYOND_BENCH.items() if file.startswith(starts)), "")


def is_libllama(file: Path) -> bool:
    return file.name.startswith("libllama.")


def installed_headers(files: Sequence[Path]) -> list[Path]:
    """Those of an installed llama.cpp. Those of a checkout may have changed since its build."""
    for library in filter(is_libllama, files):
        for folder in (up for up in library.parents[:2] if up.name in ("lib", "lib64")):
            include = folder.with_name("include")
            return sorted(
                [*include.glob("llama.h"), *include.glob("ggml*.h"), *include.glob("gguf.h")]
            )
    return []


def shard_name(prefix: str, number: int, count: int) -> str:
    return f"{prefix}-{number:05}-of-{count:05}.gguf"


def first_shard(name: str) -> str:
    found = _SHARD.fullmatch(name)
    return shard_name(found[1], 1, int(found[2])) if found else name


def split_shards(name: str) -> list[str]:
    """The names of all files of a model, from the name of any of them."""
    if not (found := _SHARD.fullmatch(name)):
        return [name]
    count = int(found[2])
    return [shard_name(found[1], number, count) for number in range(1, count + 1)]


def quantization_types(help_text: str) -> list[str]:
    """From llama-quantize's help. Without their mixtures, Q4_K_S and Q4_K_M are one type."""
    names = re.findall(r"^ *\d+ +or +(\w+) *:", help_text, re.M)
    return list(dict.fromkeys(re.sub(r"(?<=_K)_[SML]$", "", name) for name in names))
