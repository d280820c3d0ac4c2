"""What became of each request, and the metrics of a sample."""

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Sequence

from llama_assay.plan.metrics import CUT_OFF, ERRORS, THROUGHPUT
from llama_assay.records import Record

FEWEST_FOR_P99 = 100


class Reply(Record):
    """Times are seconds since the sample began, by the client's clock."""

    planned: float
    sent: float
    ended: float
    asked: int
    arrivals: tuple[tuple[float, int], ...] = ()
    """When tokens came, and how many there were by then."""
    error: str | None = None
    text_hash: str = ""
    prompt_tokens: int | None = None
    cached: int | None = None
    drafted: int | None = None
    accepted: int | None = None
    full: bool = False
    """It filled its slot's context, or did not fit in it."""

    @property
    def tokens(self) -> int:
        return self.arrivals[-1][1] if self.arrivals else 0

    @property
    def fault(self) -> str | None:
        return self.error or (
            "was cut off" if self.tokens != self.asked and not self.full else None
        )

    @property
    def ttft(self) -> float | None:
        return self.arrivals[0][0] - self.planned if self.arrivals else None

    @property
    def e2e(self) -> float:
        return self.ended - self.planned


def with_equal_work(replies: Sequence[Reply], others: Iterable[Sequence[Reply]]) -> list[Reply]:
    """A full context is no fault where it ends every arm's reply at the same token."""
    longest = [max(r.tokens for r in each) for each in zip(replies, *others, strict=True)]
    unequal = {"error": "filled its slot's context, and another arm's did not"}
    return [
        reply.model_copy(update=unequal) if reply.full and reply.tokens < most else reply
        for reply, most in zip(replies, longest, strict=True)
    ]


def faults(replies: Sequence[Reply]) -> str:
    counted = Counter(reply.fault for reply in replies if reply.fault)
    return ", ".join(f"{count} {fault}" for fault, count in counted.most_common(5))


def metrics(replies: Sequence[Reply]) -> dict[str, float]:
    """Speeds are of the whole replies, of which there must be one; the rest are counted."""
    whole = [reply for reply in replies if reply.tokens and not reply.fault]
    seconds = max(reply.ended for reply in replies) - min(reply.planned for reply in replies)
    values = {
        THROUGHPUT: sum(reply.tokens for reply in whole) / seconds,
        ERRORS: sum(reply.error is not None for reply in replies),
        CUT_OFF: sum(bool(reply.fault) and reply.error is None for reply in replies),
    }
    latencies = {
        "ttft": [reply.ttft or 0.0 for reply in whole],
        "e2e": [reply.e2e for reply in whole],
        "itl": [gap for reply in whole for gap in _gaps(reply)],
    }
    for (name, found), p in itertools.product(latencies.items(), (50, 99)):
        if found:
            # By nearest rank: always a value that was seen.
            values[f"{name}_p{p}"] = sorted(found)[math.ceil(len(found) * p / 100) - 1]
    for name in ("cached", "drafted", "accepted"):
        if counts := [n for reply in replies if (n := getattr(reply, name)) is not None]:
            values[f"{name}_tokens"] = sum(counts)
    return values


def _gaps(reply: Reply) -> list[float]:
    """One for each token but the first. Tokens that came in one event share its wait."""
    return [
        (later - earlier) / (then - before)
        for (earlier, before), (later, then) in itertools.pairwise(reply.arrivals)
        for _ in range(then - before)
    ]
