"""Telling a run's phases apart: llama.cpp computes one graph for each micro-batch."""

from collections.abc import Mapping, Sequence

GRAPH = "ggml_backend_sched_graph_compute_async"
# The tools clear the context after warming up and after trying what it can do.
CLEARS = ("llama_memory_clear", "llama_kv_self_clear", "llama_kv_cache_clear")
MARKS = (GRAPH, *CLEARS)


def of_the_workload(marks: Sequence[str]) -> list[int]:
    """The places of the graphs that were computed since the context was last cleared."""
    graphs = [n for n, mark in enumerate(marks) if mark == GRAPH]
    cleared = [n for n, mark in enumerate(marks) if mark in CLEARS and graphs and n < graphs[-1]]
    return [n for n in graphs if n > max(cleared, default=-1)]


def for_prompt(tokens: int, settings: Mapping[str, str]) -> int:
    """How many graphs llama-bench takes for a prompt."""
    batch = int(settings.get("n_batch", tokens))
    micro = min(int(settings.get("n_ubatch", batch)), batch)
    sizes = (min(batch, tokens - start) for start in range(0, tokens, batch))
    return sum(-(-size // micro) for size in sizes)
