"""`--command`: from a line that starts one of llama.cpp's programs to the keys of an experiment."""

import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from llama_assay.commands import bench_flags, lists, shell_line
from llama_assay.errors import InputError
from llama_assay.llamacpp import batched, bench, building, completion, prose
from llama_assay.text import read_text, some_of

_PROGRAMS = (building.BENCH, building.BATCHED, building.CLI, building.COMPLETION, building.SERVER)
_AROUND = ("env", "time", "sudo", "nohup", "exec")
_PLACING = ("numactl", "taskset", "nice", "chrt")
_MODEL, _TOKENS = ("-m", "--model"), completion.RESERVED["a workload"]
# About where it listens, what it prints and how it talks to a person.
_LEFT_OUT = re.compile(
    r"--(host|port|api-prefix|ssl-.*|log-.*|verbose.*|verbosity|color|simple-io|interactive.*|path)"
    r"|--(no-)?(conversation|display-prompt|perf)|--(single-turn|multiline-input|output-format)"
    r"|-(v|lv|co|i|if|cnv|no-cnv|st|mli|hft)|--(hf-token|offline|progress)"
)
_OF_ITS_ADDRESS = re.compile(r"LLAMA_ARG_(HOST|PORT|API_PREFIX|SSL_\w+)|HF_TOKEN")
_REACHING_OUT = re.compile(
    r"-(rpc|mu|dr|hfd|hfrd|hfv|mmu)|--(rpc|.*-url|docker-repo|hf-repo-.*|.*-hf)"
)
_NO_TEXT = (
    "--embedding",
    "--embeddings",
    "--rerank",
    "--reranking",
    "--models-dir",
    "--models-preset",
)
_AXES = {
    "prompt": ("-p", "--n-prompt"),
    "generate": ("-n", "--n-gen"),
    "depth": bench.DEPTH,
    "ubatch": bench.SETTING_FLAGS["n_ubatch"],
    "threads": bench.SETTING_FLAGS["n_threads"],
}
_OF_BENCH = {"prompt": ["512"], "generate": ["128"]}
_USUAL_TOKENS, _SHORTEST_PROMPT, _SLOTS, _MOST_CLIENTS = 64, 16, 4, 32

_Flags = Sequence[tuple[str, list[str]]]


@dataclass(frozen=True)
class Pasted:
    program: str
    env: dict[str, str]
    prefix: tuple[str, ...]
    models: tuple[str, ...]
    flags: tuple[tuple[str, list[str]], ...]

    @property
    def line(self) -> str:
        """For others, without its model."""
        words = (word for flag, values in self.flags for word in (flag, *values))
        return shlex.join((*map("=".join, self.env.items()), *self.prefix, self.program, *words))

    def values(self, names: Sequence[str]) -> list[str]:
        return [" ".join(values) for flag, values in self.flags if flag in names]

    def without(self, *names: str) -> list[str]:
        return [w for flag, values in self.flags if flag not in names for w in (flag, *values)]


def read(text: str) -> Pasted:
    found = [
        (command, place)
        for command in shell_line.commands(text)
        if (place := _place_of_the_program(command.words)) is not None
    ]
    if len(found) != 1:
        raise InputError(f"--command has to start one of {some_of(_PROGRAMS, 5)}, once")
    ((command, place),) = found
    env, before = dict(command.exported), [w for w in command.words[:place] if w not in _AROUND]
    while before and (given := shell_line.ASSIGNMENT.fullmatch(before[0])):
        env[given[1]], before = given[2], before[1:]
    if before and before[0] not in _PLACING:
        raise InputError(f"--command cannot run its program through {before[0]}; leave that out")
    words = [part for word in command.words[place + 1 :] for part in _parted(word)]
    flags = [(flag, list(map(_located, values))) for flag, values in bench.flags(words)]
    for flag in (flag for flag, _ in flags if _REACHING_OUT.fullmatch(flag)):
        raise InputError(f"{flag} would reach another host; give a file of this machine instead")
    models = [value for flag, values in flags if flag in _MODEL for value in values]
    models = models or [env[name] for name in ("LLAMA_ARG_MODEL",) if name in env]
    ours = (*_MODEL, *bench_flags.HUB, *bench_flags.HUB_FILE)
    return Pasted(
        program=_name(command.words[place]),
        env={
            k: v
            for k, v in env.items()
            if not _OF_ITS_ADDRESS.fullmatch(k) and k != "LLAMA_ARG_MODEL"
        },
        prefix=tuple(before),
        models=(*models, *bench_flags.on_the_hub(flags)),
        flags=tuple(f for f in flags if f[0] not in ours and not _LEFT_OUT.fullmatch(f[0])),
    )


def _name(word: str) -> str:
    return word.rpartition("/")[2].removesuffix(".exe")


def _place_of_the_program(words: Sequence[str]) -> int | None:
    is_a_build = words[0] in ("cmake", "make", "ninja")
    return next((n for n, w in enumerate(words) if _name(w) in _PROGRAMS and not is_a_build), None)


def _parted(word: str) -> list[str]:
    return word.split("=", 1) if re.match(r"--[\w-]+=", word) else [word]


def _located(value: str) -> str:
    """An arm starts in an empty folder."""
    if value.startswith("~/"):
        return str(Path(value).expanduser())
    # Path.is_file would raise for a long prompt.
    is_a_file = re.search(r"[./]", value) and os.path.isfile(value)  # noqa: PTH113
    return str(Path(value).absolute()) if is_a_file else value


def of_bench(pasted: Pasted) -> tuple[dict[str, list[str]], list[str]]:
    """The texts of our own lists, with llama-bench's defaults, and its other words."""
    axes = {name: pasted.values(own) or _OF_BENCH.get(name, []) for name, own in _AXES.items()}
    return axes, pasted.without(*(flag for own in _AXES.values() for flag in own))


def of_another(pasted: Pasted, prompt: int, generate: int) -> tuple[dict[str, object], str]:
    """The experiment's keys, and the text that it reads. `prompt` and `generate` may be 0."""
    if pasted.program == building.BATCHED:
        return _batched(pasted, prompt, generate), ""
    if pasted.program == building.SERVER:
        return _served(pasted, prompt, generate), ""
    files = (read_text(Path(name), "prompt") for name in pasted.values(("-f", "--file")))
    text = "".join([*pasted.values(("-p", "--prompt")), *files][-1:])
    own = length if (length := prose.length(text)) >= _SHORTEST_PROMPT else 0
    sizes = {
        "prompt": prompt or (own if text else 2 * _USUAL_TOKENS),
        "generate": generate or _count(pasted.values(_TOKENS), 2, _USUAL_TOKENS),
    }
    args = pasted.without(*_TOKENS, *completion.RESERVED["the text key"])
    keys = {"driver": "completion", "program": pasted.program, "workloads": {"text": sizes}}
    return {**keys, "args": args}, text


def _count(texts: Sequence[str], least: int, otherwise: int) -> int:
    """llama.cpp takes a negative number for no limit, or for its own choice."""
    return (
        int(texts[-1]) if texts and texts[-1].isdecimal() and int(texts[-1]) >= least else otherwise
    )


def _served(pasted: Pasted, prompt: int, generate: int) -> dict[str, object]:
    for flag in (flag for flag, _ in pasted.flags if flag in _NO_TEXT):
        raise InputError(
            f"our load asks one model for text, so it cannot time a server with {flag}"
        )
    clients = min(_count(pasted.values(("-np", "--parallel")), 1, _SLOTS), _MOST_CLIENTS)
    chat = {
        "requests": max(2 * clients, _SLOTS),
        "concurrency": clients,
        "prompt": prompt or {"min": 32, "max": 128},
        "generate": generate or {"min": 16, "max": 64},
    }
    return {"driver": "server", "workloads": {"chat": chat}, "args": pasted.without(*_TOKENS)}


def _batched(pasted: Pasted, prompt: int, generate: int) -> dict[str, object]:
    def numbers(key: str, least: int, usual: int) -> list[int]:
        flag = batched.SIZES[key]
        return lists.numbers(pasted.values([flag]), flag, least) or [usual]

    workloads = {
        bench.test_name(read, written): {
            "prompt": read,
            "generate": written,
            "concurrency": numbers("concurrency", 1, 1),
        }
        for read in ([prompt] if prompt else numbers("prompt", 1, 2 * _USUAL_TOKENS))
        for written in ([generate] if generate else numbers("generate", 0, _USUAL_TOKENS))
    }
    args = pasted.without(*batched.SIZES.values())
    return {"driver": "batched", "workloads": workloads, "args": args}
