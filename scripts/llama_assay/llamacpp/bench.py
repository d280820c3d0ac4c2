"""llama-bench: its flags, its progress lines and its result."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from llama_assay.errors import StageError

PROGRESS = "--progress"
PROGRESS_LINE = re.compile(
    rb"llama-bench: benchmark \d+/\d+: (?:(?:prompt|generation) run (\d+)/)?"
)
"""With the number of the repetition, if it opens a timed one."""

# What the study sets in other ways.
RESERVED = {
    "the model key": ("-m", "--model", "-hf", "-hfr", "--hf-repo"),
    "a workload": ("-p", "--n-prompt", "-n", "--n-gen", "-pg"),
    "rounds": ("-r", "--repetitions"),
    "the tables": ("-o", "--output", "-oe", "--output-err"),
}
BATCH_THREADS, ATTENTION = ("-tb", "--threads-batch"), ("-fa", "--flash-attn")

# Each field of the result, and the flags that set it.
SETTING_FLAGS: dict[str, tuple[str, ...]] = {
    "n_threads": ("-t", "--threads"),
    "n_batch": ("-b", "--batch-size"),
    "n_ubatch": ("-ub", "--ubatch-size"),
    "type_k": ("-ctk", "--cache-type-k"),
    "type_v": ("-ctv", "--cache-type-v"),
    "flash_attn": ATTENTION,
    "cpu_mask": ("-C", "--cpu-mask"),
    "cpu_strict": ("--cpu-strict",),
    "poll": ("--poll",),
    "n_gpu_layers": ("-ngl", "--n-gpu-layers"),
    "n_cpu_moe": ("-ncmoe", "--n-cpu-moe"),
    "devices": ("-dev", "--device"),
    "split_mode": ("-sm", "--split-mode"),
    "main_gpu": ("-mg", "--main-gpu"),
    "tensor_split": ("-ts", "--tensor-split"),
    "use_direct_io": ("-dio", "--direct-io"),
    "embeddings": ("-embd", "--embeddings"),
    "fit_target": ("-fitt", "--fit-target"),
    "fit_min_ctx": ("-fitc", "--fit-ctx"),
    "tensor_buft_overrides": ("-ot", "--override-tensor"),
    "load_mode": ("-lm", "--load-mode"),
    "lazy_mode": ("-lzm", "--lazy-mode"),
    "numa": ("--numa",),
    "repack": ("--repack",),
    "use_mmap": ("-mmp", "--mmap"),
    "no_kv_offload": ("-nkvo", "--no-kv-offload"),
    "no_op_offload": ("-nopo", "--no-op-offload"),
    "no_host": ("--no-host",),
}
_FIELDS = {flag: field for field, names in SETTING_FLAGS.items() for flag in names}
# What each value of a 0-or-1 flag becomes in the other tools. Other flags carry over as they are.
_SWITCHES = {
    "repack": {"0": "--no-repack", "1": "--repack"},
    "use_mmap": {"0": "--no-mmap", "1": "--mmap"},
    "no_kv_offload": {"0": "", "1": "--no-kv-offload"},
    "no_op_offload": {"0": "", "1": "--no-op-offload"},
    "no_host": {"0": "", "1": "--no-host"},
    "use_direct_io": {"0": "", "1": "--direct-io"},
    "embeddings": {"0": "", "1": "--embeddings"},
}
# For llama-bench a comma starts another test. Where the other tools have one, it has these.
_SEPARATORS = {"tensor_buft_overrides": ";", "tensor_split": "/", "devices": "/"}
DEPTH = ("-d", "--n-depth")
_USUAL_MICRO_BATCH = 512
_ABOUT_TIMING = ("-v", "--verbose", "--progress", "--no-warmup", "--delay", "--prio", *DEPTH)
RANGE = re.compile(r"\d+-\d+([+*]\d+)?")
ADAPTED = frozenset(
    (*ATTENTION, *DEPTH, *BATCH_THREADS, "--no-mmap", PROGRESS, "--no-warmup")
).union(*RESERVED.values(), SETTING_FLAGS["use_mmap"], SETTING_FLAGS["load_mode"])
"""We know what to do where it lacks one of these."""
KNOWN = ADAPTED.union(_FIELDS, _ABOUT_TIMING, ("--offline", "-rpc", "--rpc"))
AT_OUR_PIN = KNOWN.difference(SETTING_FLAGS["use_direct_io"])
_FORMER_BACKENDS = ("cuda", "vulkan", "kompute", "metal", "sycl", "rpc", "opencl", "gpu_blas")
_NOT_SETTINGS = re.compile(r"build_|model_|avg_|stddev_|samples_|test_time|cpu_info|gpu_info")


def arguments(model: str, prompt: int, generate: int, repeats: int = 1) -> list[str]:
    test = ["-m", model, "-p", str(prompt), "-n", str(generate)]
    if prompt and generate:
        test = ["-m", model, "-p", "0", "-n", "0", "-pg", f"{prompt},{generate}"]
    return [*test, "-r", str(repeats), PROGRESS, "-o", "jsonl"]


def repetition(clearings: int) -> int:
    """For a llama-bench without progress lines. It also empties the context before its warm-up."""
    return max(clearings - 1, 0)


def flags(args: Sequence[str]) -> Iterator[tuple[str, list[str]]]:
    """Each flag with the values that follow it."""
    starts = [n for n, word in enumerate(args) if n == 0 or re.match(r"--?[A-Za-z]", word)]
    for start, end in zip(starts, [*starts[1:], len(args)], strict=False):
        yield args[start], list(args[start + 1 : end])


def depth(args: Sequence[str]) -> int:
    """The tokens that are in the context before the timed ones."""
    return _number(args, DEPTH, 0)


def micro_batch(args: Sequence[str]) -> int:
    return _number(args, SETTING_FLAGS["n_ubatch"], _USUAL_MICRO_BATCH)


def _number(args: Sequence[str], names: Sequence[str], default: int) -> int:
    given = ["".join(values) for flag, values in flags(args) if flag in names]
    return int(given[-1]) if given and given[-1].isdecimal() else default


def without_depth(args: Sequence[str]) -> tuple[str, ...]:
    return tuple(w for flag, values in flags(args) if flag not in DEPTH for w in (flag, *values))


def test_name(prompt: int, generate: int) -> str:
    """As llama-bench has it: pp512, or tg128."""
    return "+".join(f"{kind}{size}" for kind, size in (("pp", prompt), ("tg", generate)) if size)


def field_of(flag: str) -> str | None:
    return _FIELDS.get(flag)


def uses_gpu(settings: Mapping[str, str]) -> bool:
    """Older commits have a field for each back end, and no list of them."""
    backends = {name.lower() for name in settings.get("backends", "").split(",")}
    backends |= {name for name in _FORMER_BACKENDS if settings.get(name) in ("True", "1")}
    return bool(backends - {"", "cpu", "blas"})


def for_other_tools(args: Sequence[str]) -> list[str]:
    """The same settings for llama-perplexity. Raises LookupError with a flag that has no match."""
    words = []
    for flag, values in flags(args):
        if flag in _ABOUT_TIMING or (field_of(flag), values) == ("devices", ["auto"]):
            continue
        switch = _SWITCHES.get(_FIELDS.get(flag, ""))
        if flag not in _FIELDS or (switch and "".join(values) not in switch):
            raise LookupError(flag)
        words += switch[values[0]].split() if switch else [flag, *with_commas(flag, values)]
    return words


def separator(flag: str) -> str | None:
    return _SEPARATORS.get(_FIELDS.get(flag, ""))


def with_commas(flag: str, values: Sequence[str]) -> list[str]:
    """A flag's values as the other tools take them."""
    return [value.replace(separator(flag) or ",", ",") for value in values]


@dataclass(frozen=True)
class Result:
    seconds: float
    settings: dict[str, str]
    """Every field that describes the run, known to us or not."""


def _results(output: str) -> list[str]:
    """A line each, or without jsonl the members of a list."""
    return re.findall(r"^\{.*|^  \{\n(?:    .*\n)+  \}", output, re.M)


def result_fields(output: str) -> dict[str, Any]:
    """Of the last result. Raises ValueError if there is none."""
    line = "".join(_results(output)[-1:])
    # It does not escape a model's path, so that field cannot be trusted to be JSON.
    return dict(json.loads(re.sub(r'"model_filename": ".*?",\s+(?="model_type")', "", line)))


def model_of(output: str) -> str:
    """Raises ValueError or KeyError if it does not say."""
    fields = result_fields(output)
    return f"{fields['model_type']}, {int(fields['model_size']) / 2**20:,.0f} MiB"


def read_result(stdout: str, prompt: int, generate: int) -> Result:
    if not (lines := _results(stdout)):
        raise StageError("exited 0 without a result")
    if len(lines) > 1:
        raise StageError(f"ran {len(lines)} tests where one was asked; use sweep for a list")
    try:
        fields = result_fields(lines[0])
        done, seconds = (fields["n_prompt"], fields["n_gen"]), float(fields["avg_ns"]) / 1e9
    except (ValueError, KeyError, TypeError) as error:
        raise StageError(f"printed a result that cannot be read ({error!r})") from None
    # Those before the last are a warm-up, unless the hook has timed them.
    seconds = several[-1] if (several := repetition_seconds(lines[0]))[1:] else seconds
    if done != (prompt, generate) or not 0 < seconds < float("inf"):
        raise StageError(f"read {done[0]} and wrote {done[1]} tokens in {seconds} s, not as asked")
    return Result(seconds, {k: str(v) for k, v in fields.items() if not _NOT_SETTINGS.match(k)})


def repetition_seconds(stdout: str) -> list[float]:
    listed = re.findall(r'"samples_ns": \[(.*?)\]', stdout)[-1:]
    return [int(time) / 1e9 for time in re.findall(r"\d+", "".join(listed))]
