"""The names under which a sample holds its values."""

THROUGHPUT, PEAK_MEMORY, PROMPT_TOKENS = "throughput", "peak_memory", "prompt_tokens"
PREFILL, DECODE = "prefill", "decode"


def metric_slot(number: int) -> str:
    return f"metric{number}"


def counter_slot(number: int) -> str:
    return f"counter{number}"


# A server's metrics, each in the slot of its name, with its unit. Lower is better.
LATENCIES = dict.fromkeys(
    ("ttft_p50", "ttft_p99", "e2e_p50", "e2e_p99", "itl_p50", "itl_p99", "startup"), "s"
)
ERRORS, CUT_OFF = "errors", "cut_off"
SERVER_COUNTERS = (
    ERRORS,
    CUT_OFF,
    "cached_tokens",
    "drafted_tokens",
    "accepted_tokens",
    "client_cpu",
)
