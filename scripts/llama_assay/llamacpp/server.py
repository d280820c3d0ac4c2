"""llama-server: its flags, its requests and the events of its streamed replies."""

import re
from typing import Any

from pydantic import JsonValue

HOST = "127.0.0.1"
HEALTH, COMPLETION = "/health", "/completion"
RESERVED = {
    "the model key": ("-m", "--model", "-hf", "-hfr", "--hf-repo"),
    "llama-assay, to a free port on loopback": ("--host", "--port"),
}
# The server's own flags.
_BATCHING = re.compile(r"-np|--parallel|-cb|-nocb|--(no-)?cont-batching|--(no-)?kv-unified|-kvu")
_REUSING = re.compile(r"-cram|--cache-(ram|reuse)|-md|--model-draft|--(spec|draft).*")
_HARMLESS = re.compile(r"--threads-http|--(no-)?(web)?ui|--metrics|--(no-)?slots")


def arguments(model: str, port: int, help_text: str, *, prompt_cache: bool) -> list[str]:
    """The binary's own defaults, but for the cache that outlives a request."""
    no_cache = ["--cache-ram", "0"] if "--cache-ram" in help_text and not prompt_cache else []
    return ["-m", model, "--host", HOST, "--port", str(port), *no_cache]


def is_about_batching(flag: str) -> bool:
    return _BATCHING.fullmatch(flag) is not None


def shapes_output(flag: str) -> bool:
    return is_about_batching(flag) or _REUSING.fullmatch(flag) is not None


def is_its_own(flag: str) -> bool:
    return shapes_output(flag) or _HARMLESS.fullmatch(flag) is not None


def request(prompt: str | tuple[int, ...], generate: int, *, cache: bool) -> dict[str, JsonValue]:
    """Greedy and of a fixed length, so that every arm has the same work."""
    return {
        "prompt": prompt if isinstance(prompt, str) else list(prompt),
        "n_predict": generate,
        "stream": True,
        "ignore_eos": True,
        "temperature": 0,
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
    return counts | {"prompt_tokens": prompt}
