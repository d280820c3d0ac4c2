"""How far a job is and how long it may still take: one line on a terminal, or else plain lines."""

import io
import os
import re
import shutil
import sys
import time
from dataclasses import dataclass
from typing import Any

from llama_assay.text import one_line, redact

_ERASE = "\r\x1b[K"
_PLAIN_SECONDS = 10.0


@dataclass(frozen=True)
class Status:
    text: str
    done: float = 0
    total: float = 0
    at_most: bool = False
    """Whether it may end before its total."""


class _Forgiving(io.FileIO):
    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            return len(data)


class _Redacting(io.TextIOWrapper):
    """Libraries print too: a usage error quotes the arguments, and a traceback its values."""

    def write(self, text: str, /) -> int:
        super().write(redact(text) if isinstance(text, str) else text)
        return len(text)


def outlive_readers() -> None:
    """After `| head`, the run goes on, and its exit code is still that of the verdict."""
    for name in ("stdout", "stderr"):
        if (stream := getattr(sys, name)) and stream is getattr(sys, f"__{name}__"):
            raw = io.BufferedWriter(_Forgiving(stream.fileno(), "w", closefd=False))
            text = _Redacting(raw, stream.encoding, "backslashreplace", line_buffering=True)
            setattr(sys, name, text)


def on_terminal() -> bool:
    return sys.stderr.isatty() and os.environ.get("TERM") != "dumb"


def erase() -> None:
    """Make room for a line that is to stay."""
    if on_terminal():
        print(_ERASE, end="", file=sys.stderr, flush=True)


def clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return (
        f"{minutes}:{rest:02}" if minutes < 60 else f"{minutes // 60}:{minutes % 60:02}:{rest:02}"
    )


class Progress:
    def __init__(self, title: str) -> None:
        self._title = one_line(title)
        self._began = self._spoke = time.monotonic()
        self._first: tuple[float, float] | None = None

    def start_clock(self) -> None:
        """Once the job has its locks."""
        self._began = time.monotonic()

    def say(self, text: str) -> None:
        erase()
        self._spoke = time.monotonic()
        print(f"[{self._title}] {redact(text)}", file=sys.stderr, flush=True)

    def show(self, status: Status) -> None:
        now = time.monotonic()
        text = f"{clock(now - self._began)} {redact(one_line(status.text))[:100]}"
        text += self._estimate(status, now)
        if on_terminal():
            line = f"[{self._title}] {text}"[: shutil.get_terminal_size().columns - 1]
            print(_ERASE + line, end="", file=sys.stderr, flush=True)
        elif now - self._spoke >= _PLAIN_SECONDS:
            self.say(text)

    def _estimate(self, status: Status, now: float) -> str:
        """From the pace since the count began, so that waiting and resumed work are left out."""
        if not status.total:
            return ""
        if self._first is None or status.done < self._first[1]:
            self._first = (now, status.done)
        then, before = self._first
        if not before < status.done <= status.total:
            return ""
        left = (now - then) / (status.done - before) * (status.total - status.done)
        return f", {'up to' if status.at_most else 'about'} {clock(left)} left"


def counted_in(line: str) -> Status:
    """Ninja and llama-quantize count their steps. A program's other words are for the log."""
    if found := re.match(r"\[ *(\d+)/ *(\d+)\]", line):
        return Status(f"step {found[1]} of {found[2]}", int(found[1]), int(found[2]))
    return Status("working")


def transferred(done: int, total: int) -> Status:
    return Status(f"{done >> 20}{f' of {total >> 20}' if total else ''} MiB", done, total)


def tell(text: str) -> None:
    """A line from llama-assay itself."""
    erase()
    print(f"llama-assay: {redact(text)}", file=sys.stderr, flush=True)
