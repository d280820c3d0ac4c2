"""The names under which a sample holds its values."""

THROUGHPUT, PEAK_MEMORY, PROMPT_TOKENS = "throughput", "peak_memory", "prompt_tokens"
PREFILL, DECODE = "prefill", "decode"


def metric_slot(number: int) -> str:
    return f"metric{number}"


def counter_slot(number: int) -> str:
    return f"counter{number}"
