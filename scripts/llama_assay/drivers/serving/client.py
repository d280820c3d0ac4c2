"""The client: sends a trace to a server on loopback, and times the streamed replies."""

import hashlib
import json
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Self

import requests

from llama_assay.drivers.serving.replies import Reply
from llama_assay.drivers.turns import OwnClock
from llama_assay.llamacpp import server
from llama_assay.study.traces import Request
from llama_assay.study.values import MAX_IN_FLIGHT
from llama_assay.text import one_line

_REPLY_LIMIT = 64 * 2**20
# A socket's timeout goes by the real clock, and a rival may be so many times slower.
_SLOWEST_RIVAL = 10
_FIRST_GAP, _LATER_GAPS = 0.015, 0.001


def _start_of(client: int) -> float:
    """Requests that start together race for the first batch, and the winner shapes all the rest."""
    return client and _FIRST_GAP + client * _LATER_GAPS


def _session() -> requests.Session:
    session = requests.Session()
    # A proxy in the user's environment must not get our load.
    session.trust_env = False
    return session


def is_healthy(port: int, patience: float = 1.0) -> bool:
    try:
        with _session() as session:
            url = f"http://{server.HOST}:{port}{server.HEALTH}"
            return session.get(url, timeout=patience, allow_redirects=False).status_code == 200
    except requests.RequestException:
        return False


@dataclass(frozen=True)
class Schedule:
    port: int
    trace: Sequence[Request]
    concurrency: int | None
    deadline: float
    cache: bool
    warm: bool
    api_key: str | None = None
    sampled: range = range(0)
    """The requests that the server's own samplers answer, at a fixed seed. The rest are greedy."""
    rivals: int = 0
    """The servers during whose turns this one is silent."""


class _Failed(Exception):
    pass


class _TooLong(Exception):
    pass


class Load:
    """Runs in threads from the moment it is entered. Before leaving it early, end the server."""

    def __init__(self, schedule: Schedule, clock: OwnClock | None = None) -> None:
        self._schedule, self._clock = schedule, clock or OwnClock()
        self._pool = ThreadPoolExecutor(schedule.concurrency or MAX_IN_FLIGHT)
        self._sender = threading.Thread(target=self._send_all)
        self._stopped = threading.Event()
        self._replies: dict[int, Reply] = {}

    def __enter__(self) -> Self:
        self._began = self._clock.now()
        self._sender.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped.set()
        self._sender.join()

    def done(self) -> bool:
        return not self._sender.is_alive()

    @property
    def replies(self) -> tuple[Reply, ...]:
        """Of the requests that were sent, in their order."""
        return tuple(reply for _, reply in sorted(self._replies.items()))

    def _now(self) -> float:
        return round(self._clock.now() - self._began, 6)

    def _send_all(self) -> None:
        trace, concurrency = self._schedule.trace, self._schedule.concurrency
        trace = trace if concurrency else sorted(trace, key=lambda request: request.at or 0)
        first = trace[0].at or 0
        with self._pool:
            for number, request in enumerate(trace):
                planned = None if concurrency else (request.at or 0) - first
                due = _start_of(min(number, concurrency - 1)) if concurrency else planned
                self._clock.wait_until(self._began + (due or 0), self._stopped)
                if self._stopped.is_set():
                    return
                self._pool.submit(self._send, number, request, planned)

    def _send(self, number: int, request: Request, planned: float | None) -> None:
        if self._stopped.is_set():
            return
        sent, text = self._now(), hashlib.sha256()
        arrivals: list[tuple[float, int]] = []
        closing: dict[str, Any] = {"error": "ended without its last event"}
        try:
            for event in self._events(number, request, sent + self._schedule.deadline):
                before = arrivals[-1][1] if arrivals else 0
                if (tokens := server.tokens_so_far(event, before)) > before:
                    arrivals.append((self._now(), tokens))
                text.update(str(event.get("content", "")).encode(errors="replace"))
                if event.get("stop"):
                    closing = server.closing_counts(event)
                    break
            Reply(planned=0, sent=0, ended=0, asked=0, **closing)
        except _TooLong:
            closing = {"full": True}
        except _Failed as failure:
            closing = {"error": str(failure)}
        except requests.RequestException:
            late = self._now() >= sent + self._schedule.deadline
            closing = {"error": self._stalled() if late else "lost the connection"}
        except (ValueError, TypeError, AttributeError):
            closing = {"error": "got an event that cannot be read"}
        self._replies[number] = Reply(
            # A request that had to wait for us was late all the same.
            planned=sent if planned is None else planned,
            sent=sent,
            ended=self._now(),
            asked=request.generate,
            arrivals=tuple(arrivals),
            text_hash=text.hexdigest()[:16],
            **closing,
        )

    def _stalled(self) -> str:
        return f"stalled past the deadline of {self._schedule.deadline:g} s"

    def _events(self, number: int, request: Request, deadline: float) -> Iterator[dict[str, Any]]:
        url = f"http://{server.HOST}:{self._schedule.port}{server.COMPLETION}"
        cache, greedy = self._schedule.cache, number not in self._schedule.sampled
        body = server.request(request.prompt, request.generate, cache=cache, greedy=greedy)
        options: dict[str, Any] = {"stream": True, "allow_redirects": False}
        if key := self._schedule.api_key:
            options["headers"] = {"Authorization": f"Bearer {key}"}
        patience = self._schedule.deadline * (1 + _SLOWEST_RIVAL * self._schedule.rivals)
        with (
            _session() as session,
            session.post(url, json=body, timeout=patience, **options) as response,
        ):
            if response.status_code != 200:
                said = next(response.iter_content(2000), b"").decode(errors="replace")
                if server.TOO_LONG in said:
                    raise _TooLong
                raise _Failed(f"got HTTP {response.status_code} {one_line(said)[:120]}".strip())
            pending, size = b"", 0
            for chunk in response.iter_content(None):
                # Pings keep a stalled connection alive, so the socket's timeout is not enough.
                if self._now() > deadline:
                    raise _Failed(self._stalled())
                if (size := size + len(chunk)) > _REPLY_LIMIT:
                    raise _Failed(f"got more than {_REPLY_LIMIT >> 20} MiB")
                *lines, pending = (pending + chunk).split(b"\n")
                for line in (line for line in lines if line.startswith((b"data:", b"error:"))):
                    event = json.loads(line.partition(b":")[2].decode(errors="replace"))
                    if line.startswith(b"error:") or "error" in event:
                        if server.TOO_LONG.encode() in line:
                            raise _TooLong
                        raise _Failed(
                            f"got the error {one_line(str(event.get('error', event)))[:120]}"
                        )
                    yield event
