"""llama-server: its flags, its requests and the events of its streamed replies."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import JsonValue

from llama_assay.llamacpp import completion
from llama_assay.llamacpp.bench import ATTENTION, flags
from llama_assay.text import read_text

HOST = "127.0.0.1"
HEALTH, COMPLETION = "/health", "/completion"
RESERVED = {
    "the model key": ("-m", "--model", "-hf", "-hfr", "--hf-repo"),
    "llama-assay, to a free port on loopback": ("--host", "--port"),
    "llama-assay, to plain HTTP": ("--api-prefix", "--ssl-key-file", "--ssl-cert-file"),
}
_SHARING = ("-c", "--ctx-size", "-np", "--parallel", "-kvu", "--kv-unified", "--no-kv-unified")
SETTING_FLAGS = completion.SETTING_FLAGS | {
    "n_ctx": _SHARING,
    "n_ctx_slot": _SHARING,
    "n_slots": ("-np", "--parallel"),
    "n_batch": ("-b", "--batch-size", *_SHARING),
    "n_ubatch": ("-b", "--batch-size", "-ub", "--ubatch-size", *_SHARING),
    "flash_attn": ATTENTION,
}
# The server's own flags.
_BATCHING = re.compile(r"-np|--parallel|-cb|-nocb|--(no-)?cont-batching|--(no-)?kv-unified|-kvu")
_REUSING = re.compile(r"-cram|--cache-(ram|reuse)|-md|--model-draft|--(spec|draft).*")
_REUSING_SLOTS = re.compile(
    r"-sps|--slot-prompt-similarity|--(no-)?cache-(prompt|idle-slots)|-ctxcp|-cms"
    r"|--(ctx|swa)-checkpoints|--checkpoint-min-step"
)
# About HTTP, logs and chats. Our requests are plain text, so no chat template touches them.
_HARMLESS = re.compile(
    r"-a|-to|-rea|--(alias|tags|timeout|threads-http|metrics|props|path|reuse-port|special)"
    r"|--(no-)?((web)?ui|slots|jinja|prefill-assistant|skip-chat-parsing|perf|mmproj|log)(-.*)?"
    r"|--(api-key|cors|chat-template|reasoning|sse|sleep|slot-save|media)(-.*)?"
)
_SLOT = re.compile(r"new slot,? n_ctx(?:_slot)? = (\d+)")
_CONTEXT = re.compile(r"^.*llama_\w*context\w*: (n_ctx|n_batch|n_ubatch|flash_attn) += (\w+)", re.M)
TOO_LONG = "exceed_context_size_error"


def arguments(model: str, port: int, help_text: str, *, prompt_cache: bool) -> list[str]:
    """The binary's own defaults, but for the cache that outlives a request."""
    no_cache = ["--cache-ram", "0"] if "--cache-ram" in help_text and not prompt_cache else []
    # That level logs its settings, and a few lines for a request. Older commits do so unasked.
    settings = ["-lv", "4"] if "4: trace" in help_text else []
    return ["-m", model, "--host", HOST, "--port", str(port), *no_cache, *settings]


def api_key(argv: Sequence[str], env: Mapping[str, str]) -> str | None:
    """The first that the server takes."""
    given = {flag: "".join(values) for flag, values in flags(argv)}
    keys = (given.get("--api-key") or env.get("LLAMA_API_KEY", "")).split(",")
    if file := given.get("--api-key-file") or env.get("LLAMA_ARG_API_KEY_FILE"):
        keys += read_text(Path(file), "file of API keys").split("\n")
    return next((key.strip() for key in keys if key.strip() and not key.startswith("#")), None)


def read_settings(log: str) -> dict[str, str]:
    slots = _SLOT.findall(log)
    of_slots = {"n_slots": str(len(slots)), "n_ctx_slot": slots[0]} if slots else {}
    return dict(_CONTEXT.findall(log)) | completion.read_settings(log) | of_slots


def is_about_batching(flag: str) -> bool:
    return _BATCHING.fullmatch(flag) is not None


def shapes_output(flag: str) -> bool:
    return is_about_batching(flag) or _REUSING.fullmatch(flag) is not None


def is_its_own(flag: str) -> bool:
    # Without a prompt cache, the flags for reusing slots have nothing to act on.
    return shapes_output(flag) or any(each.fullmatch(flag) for each in (_HARMLESS, _REUSING_SLOTS))


def request(
    prompt: str | tuple[int, ...], generate: int, *, cache: bool, greedy: bool = True
) -> dict[str, JsonValue]:
    """Of a fixed length, so that every arm has the same work."""
    return {
        "prompt": prompt if isinstance(prompt, str) else list(prompt),
        "n_predict": generate,
        "stream": True,
        "ignore_eos": True,
        **({"temperature": 0} if greedy else {"seed": 1}),
        "cache_prompt": cache,
    }


def tokens_so_far(event: dict[str, Any], before: int) -> int:
    """Until December 2024 only the last event had a count, and each other one was a token."""
    return int(
        event.get("tokens_predicted", before + ("content" in event and not event.get("stop")))
    )


def closing_counts(event: dict[str, Any]) -> dict[str, int | None]:
    """Counts alone: the rates that it prints changed their meaning between commits."""
    timings = event.get("timings") or {}
    names = {"cached": "cache_n", "drafted": "draft_n", "accepted": "draft_n_accepted"}
    counts = {ours: timings.get(theirs) for ours, theirs in names.items()}
    prompt = event.get("tokens_evaluated")
    if "cache_n" not in timings and prompt is not None and "prompt_n" in timings:
        counts["cached"] = prompt - timings["prompt_n"]
    return counts | {"prompt_tokens": prompt, "full": bool(event.get("truncated"))}
