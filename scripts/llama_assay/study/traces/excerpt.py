"""The part of a trace that a workload replays, and an account of the rest."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import ValidationError

from llama_assay.errors import InputError
from llama_assay.llamacpp import prose
from llama_assay.records import Record
from llama_assay.study.traces import TracedRequest
from llama_assay.study.traces.formats import OURS, Row, rows
from llama_assay.study.values import MAX_REQUESTS
from llama_assay.text import MAX_TEXT_BYTES

SHORTEN = "take a part of it with window or requests"
# Logs are written nearly in the order of time, so the rest of a large one need not be read.
_ROWS_PAST_THE_END = 1000
_BYTES_OF_AN_ID, _MOST_NAMED = 4, 3


class Choice(Record):
    start: float = 0
    window: float | None = None
    speedup: float = 1
    requests: int | None = None
    context: int | None = None
    on_time: bool = True
    """Whether the trace's own times say when to send."""


@dataclass
class Excerpt:
    requests: list[TracedRequest] = field(default_factory=list)
    formats: set[str] = field(default_factory=set)
    clocks: set[str] = field(default_factory=set)
    left_out: Counter[str] = field(default_factory=Counter)
    examples: dict[str, list[int]] = field(default_factory=dict)
    stopped_at: int = 0

    @property
    def seconds(self) -> float | None:
        times = [request.at for request in self.requests if request.at is not None]
        return max(times) - min(times) if times else None

    @property
    def is_plain(self) -> bool:
        """Whether there is nothing to tell: all of a trace in our own format."""
        return self.formats == {OURS} and not (self.clocks or self.left_out or self.stopped_at)

    def leave_out(self, row: Row, why: str) -> None:
        self.left_out[why] += 1
        if self.left_out[why] <= _MOST_NAMED:
            self.examples.setdefault(why, []).append(row.number)

    def omissions(self) -> str:
        texts = [
            f"{count:,} {why} (row{'s' if count > 1 else ''} "
            f"{', '.join(map(str, self.examples[why]))}"
            f"{', ...' if count > _MOST_NAMED else ''})"
            for why, count in self.left_out.items()
        ]
        return "; ".join(
            texts + ([f"all from row {self.stopped_at:,} on"] if self.stopped_at else [])
        )


def read_excerpt(path: Path, choice: Choice) -> Excerpt:
    found, chosen, size, past, first = Excerpt(), list[Row](), 0, 0, None
    for row in rows(path, choice.on_time or bool(choice.start or choice.window)):
        if len(chosen) == choice.requests or past == _ROWS_PAST_THE_END:
            found.stopped_at = row.number
            break
        first = first or row
        if (row.time is None) != (first.time is None):
            raise InputError(f"in the trace {path}, some requests have a time and some do not")
        found.formats.add(row.format)
        found.clocks.update(filter(None, [row.clock]))
        since = (row.time or 0) - (first.time or 0)
        past = past + 1 if choice.window and since >= choice.start + choice.window else 0
        if why := "after the window" if past else _objection(row, since, choice):
            found.leave_out(row, why)
            continue
        chosen.append(row)
        size += len(row.prompt) + _BYTES_OF_AN_ID * row.tokens
        if len(chosen) > MAX_REQUESTS or size > MAX_TEXT_BYTES:
            limits = f"{MAX_REQUESTS:,} requests or {MAX_TEXT_BYTES >> 20} MiB of prompts"
            raise InputError(f"the trace {path} has more than {limits}; {SHORTEN}")
    if first and first.time is None and (choice.start or choice.window or choice.speedup != 1):
        raise InputError(f"the trace {path} has no times, which start, window and speedup need")
    if len(found.clocks) > 1:
        raise InputError(f"the trace {path} has times in {' and '.join(sorted(found.clocks))}")
    if not chosen:
        but = f", but for {found.omissions()}" if found.left_out else ""
        raise InputError(f"the trace {path} has no requests{but}")
    earliest = min(row.time or 0 for row in chosen)
    found.requests = [_request(row, earliest, choice, path) for row in chosen]
    return found


def _objection(row: Row, since: float, choice: Choice) -> str:
    if choice.start and since < choice.start:
        return "before the start"
    if not (row.generate and (row.prompt or row.tokens)):
        return "that failed, or lack a prompt or a reply"
    if choice.context and (row.tokens or prose.most_tokens(row.prompt)) + row.generate > (
        choice.context
    ):
        return f"that may need a context of over {choice.context:,} tokens"
    return ""


def _request(row: Row, earliest: float, choice: Choice, path: Path) -> TracedRequest:
    at = row.time
    if at is not None and (row.clock or choice.speedup != 1):
        at = round((at - earliest) / choice.speedup, 6) if choice.on_time else None
    try:
        return TracedRequest(
            prompt=row.prompt,
            generate=row.generate,
            at=at,
            tokens=row.tokens,
            blocks=row.blocks,
            block_tokens=row.block_tokens,
        )
    except ValidationError as error:
        problem = error.errors()[0]
        raise InputError(f"{path}:{row.number}: {problem['loc'][0]}: {problem['msg']}") from None
