"""A study's flags as one binary spells them, going by what its --help says."""

import re
from collections.abc import Sequence

from llama_assay.errors import StageError
from llama_assay.llamacpp.bench import ATTENTION, DEPTH, flags, with_commas

_ON, _OFF = ("on", "1", "true", "enabled", ""), ("off", "0", "false", "disabled")
_MAPPED = {("--mmap", ""), ("--mmap", "1"), ("-mmp", "1"), ("-lm", "mmap"), ("--load-mode", "mmap")}
_UNMAPPED = {("--no-mmap", ""), ("--mmap", "0"), ("-mmp", "0"), ("-lm", "none")}
_UNMAPPED |= {("--load-mode", "none")}


def offered(help_text: str) -> set[str]:
    return set(re.findall(r"(?<![\w-])--?[\w-]+", help_text))


def spelled(words: Sequence[str], help_text: str) -> list[str]:
    """Raises StageError for a setting that the binary does not have."""
    if "--model" not in (known := offered(help_text)):
        return list(words)
    return [
        word for flag, values in flags(words) for word in _spelled(flag, values, known, help_text)
    ]


def attention(value: str) -> bool | None:
    """Whether a flag's value or a reported setting means on. None leaves it to llama.cpp."""
    return True if value.lower() in _ON else False if value.lower() in _OFF else None


def _spelled(flag: str, values: list[str], known: set[str], help_text: str) -> list[str]:
    value = "".join(values)
    if flag in ATTENTION:
        return _attention(value, known, help_text)
    if (flag, value) in _MAPPED | _UNMAPPED:
        mapped = (flag, value) in _MAPPED
        if "-lm" in known:
            return ["-lm", "mmap" if mapped else "none"]
        return (
            ["-mmp", str(int(mapped))] if "-mmp" in known else (["--no-mmap"] if not mapped else [])
        )
    if (flag, value) == ("-o", "jsonl") and "jsonl" not in help_text:
        return ["-o", "json"]
    if flag in known and "--n-gen" not in known:
        return [flag, *with_commas(flag, values)]
    if flag in known:
        return [flag, *values]
    if flag == "--no-warmup":
        return ["-w", "0"] if "--warmup <0|1>" in help_text else []
    if flag in DEPTH and value != "0":
        raise StageError(f"has no {flag}, and so cannot time at a depth; use driver: completion")
    return [] if flag in (*DEPTH, "--progress") else [flag, *values]


def _attention(value: str, known: set[str], help_text: str) -> list[str]:
    """A llama-bench that wants a number reads `on` as 0."""
    wanted = attention(value)
    takes = "".join(re.findall(r"(?<![\w-])--flash-attn +[<\[(]([\w|]+)", help_text)[:1])
    if "off" in takes:
        return ["-fa", value if wanted is None else "on" if wanted else "off"]
    if wanted is None:
        raise StageError(f"has no -fa {value}; say on or off")
    if takes:
        return ["-fa", str(int(wanted))]
    if "--no-flash-attn" in known:
        return ["--no-flash-attn"] if not wanted else []
    return ["-fa"] if wanted else []
