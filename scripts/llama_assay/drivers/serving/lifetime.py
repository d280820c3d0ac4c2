"""One run of a server: start, wait until it is healthy, warm up, load, stop."""

import contextlib
import signal
import socket
import time
from dataclasses import dataclass, field, replace

import psutil

from llama_assay.drivers.serving import client
from llama_assay.drivers.serving.replies import Reply, faults
from llama_assay.drivers.turns import Stop, Stopping, Turns, without_stopping
from llama_assay.errors import StageError
from llama_assay.llamacpp import server
from llama_assay.study.traces import Request
from llama_assay.system.process import Child, Command, Finished

_POLL_SECONDS, _STOP_SECONDS = 0.02, 10.0
# No request of a trace starts like this, so warming up puts none of them in a cache.
_WARM_UP = Request(prompt="0 1 2 3 4 5 6 7 8 9 " * 2, generate=4)


@dataclass(frozen=True)
class Served(Finished):
    replies: tuple[Reply, ...] = ()
    startup: float = 0.0
    client_cpu: float = 0.0
    """The share of a core that we used under load."""
    hashes: dict[str, str] = field(default_factory=dict)


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind((server.HOST, 0))
        return int(probe.getsockname()[1])


def serve(command: Command, schedule: client.Schedule) -> Turns[Served]:
    """It first gives way when it has warmed up."""
    with Child(command) as child:
        served = yield from _start_load_stop(Stopping(child), schedule)
    with socket.socket() as probe:
        if probe.connect_ex((server.HOST, schedule.port)) == 0:
            return replace(served, fault=served.fault or "is gone, and its port is still taken")
    return served


def _start_load_stop(stopping: Stopping, schedule: client.Schedule) -> Turns[Served]:
    child = stopping.child
    listener = None
    # Nothing is sent to the port until it is known to be this server's. It may stop for its turn
    # while it is being asked, and then the wait for its answer would count as its startup.
    while not (
        (listener := listener or _listener(child, schedule.port))
        and client.is_healthy(schedule.port, _POLL_SECONDS + child.seconds / 20)
    ):
        without_stopping(stopping.watch(seconds=_POLL_SECONDS))
        if not child.alive:
            return _ended(child, "never became healthy: it ")
    startup = child.seconds
    if schedule.warm:
        trace = [_WARM_UP] * min(schedule.concurrency or 1, 4)
        warm_up = replace(schedule, trace=trace, concurrency=len(trace), cache=False)
        without_stopping(_load(stopping, warm_up))
    yield Stop()
    began, worked = time.perf_counter(), time.process_time()
    replies = (yield from _load(stopping, schedule)) if child.alive and schedule.trace else ()
    cpu = (time.process_time() - worked) / (time.perf_counter() - began)
    # A dying server drops its connections a moment before we can hear of its death.
    without_stopping(stopping.watch(seconds=0.3 if faults(replies) else 0))
    if not child.alive:
        lost = f" ({found})" if (found := faults(replies)) else ""
        told = f"did not outlive its load, with {len(replies)} requests sent{lost}: it "
        return replace(_ended(child, told), replies=replies)
    with contextlib.suppress(psutil.Error):
        listener.send_signal(signal.SIGINT)
    without_stopping(stopping.watch(seconds=_STOP_SECONDS))
    child.end()
    # How it takes our signal says nothing about how it served.
    finished = replace(child.finish(), fault=None, status=None)
    return Served(**vars(finished), replies=replies, startup=startup, client_cpu=cpu)


def _ended(child: Child, when: str) -> Served:
    finished = child.finish()
    return Served(**vars(replace(finished, fault=when + (finished.fault or "exited 0"))))


def _load(stopping: Stopping, schedule: client.Schedule) -> Turns[tuple[Reply, ...]]:
    child = stopping.child
    with client.Load(schedule, stopping.clock) as load:
        try:
            yield from stopping.watch(load.done)
        except BaseException:
            child.end()
            raise
    if child.alive and len(load.replies) != len(schedule.trace):
        raise StageError(
            f"the client finished {len(load.replies)} of {len(schedule.trace)} requests"
        )
    return load.replies


def _listener(child: Child, port: int) -> psutil.Process | None:
    """The server itself, which a prefix or a tracer may have started."""
    with contextlib.suppress(psutil.Error):
        first = psutil.Process(child.pid)
        for process in (first, *first.children(recursive=True)):
            for each in process.net_connections("tcp"):
                if each.status == psutil.CONN_LISTEN and each.laddr and each.laddr.port == port:
                    if each.laddr.ip != server.HOST:
                        raise StageError(f"the server listens on {each.laddr.ip}, beyond loopback")
                    return process
    return None
