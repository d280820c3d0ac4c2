"""The `server` driver: llama-server on loopback, started afresh for each sample."""

import functools
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from llama_assay.drivers.base import Driver, Reading, Start
from llama_assay.drivers.serving import client, lifetime, replies
from llama_assay.drivers.serving.lifetime import Served
from llama_assay.drivers.turns import Turns, without_stopping
from llama_assay.errors import ArmFailed, StageError
from llama_assay.llamacpp import bench, building, graphs, prose, server
from llama_assay.plan.context import Context
from llama_assay.plan.launch import Launch, Run, Shape
from llama_assay.plan.metrics import CUT_OFF, ERRORS, THROUGHPUT, PlannedMetric, throughput
from llama_assay.records import write_whole
from llama_assay.study.experiment import Lengths, Workload
from llama_assay.study.traces import REQUESTS, read_requests
from llama_assay.system.process import Command, Finished
from llama_assay.verdicts.evidence import SERVING

_UNTIMED_TOKENS, _COMPARED_TOKENS = 16, 32
_LATENCIES = ("ttft_p50", "ttft_p99", "e2e_p50", "e2e_p99", "itl_p50", "itl_p99", "startup")
_COUNTERS = (ERRORS, CUT_OFF, "cached_tokens", "drafted_tokens", "accepted_tokens", "client_cpu")
_CHAT = Workload(prompt=Lengths(min=32, max=256), generate=Lengths(min=16, max=128))


class ServerDriver(Driver):
    program = building.SERVER
    keys = ("text", "prompt_cache")
    reserved_flags = server.RESERVED
    settings = server.SETTING_FLAGS
    default_workloads = {"chat": _CHAT}  # noqa: RUF012
    sends_requests = generates_text = True
    aspect = SERVING
    why_not_lockstep = ""
    marks = graphs.MARKS

    def metrics(self, name: str, workload: Workload, run: int) -> list[PlannedMetric]:
        metric = functools.partial(PlannedMetric, workload=name, run=run)
        latencies = [
            metric(name=each, value_name=each, unit="s", better="lower") for each in _LATENCIES
        ]
        counters = [metric(name=each, value_name=each) for each in _COUNTERS]
        return [throughput(name, run, THROUGHPUT), *latencies, *counters]

    def arguments(self, start: Start) -> list[str]:
        offered, cache = start.help, start.launch.prompt_cache
        start.port = lifetime.free_port()
        own = server.arguments(start.model, start.port, offered, prompt_cache=cache)
        return [start.program, *own, *start.usual_flags]

    def execute(self, command: Command, start: Start) -> Finished:
        return without_stopping(self.in_turns(command, start))

    def in_turns(self, command: Command, start: Start) -> Turns[Finished]:
        context, hashes = start.launcher.context, _hashes(start)
        context.log.command(command)
        schedule = replace(_schedule(start), api_key=_api_key(start), rivals=start.rivals)
        served = yield from lifetime.serve(command, schedule)
        context.log.result(served)
        try:
            if _hashes(start) != hashes:
                raise StageError("a server's program, library or model changed while it ran")
            _require_uncached(served, start.launch)
        except StageError:
            _keep(served, context)
            raise
        if served.fault or all(reply.fault for reply in served.replies):
            _keep(served, context)
        return replace(served, hashes=hashes)

    def numbers(self, finished: Finished, run: Run) -> Reading:
        assert isinstance(finished, Served)
        if all(reply.fault or not reply.tokens for reply in finished.replies):
            why = replies.faults(finished.replies) or "none fits in a slot's context; raise -c"
            raise StageError(f"answered no request in full: {why}")
        values = {"startup": finished.startup, "client_cpu": finished.client_cpu}
        return Reading(
            values=replies.metrics(finished.replies) | values,
            settings=server.read_settings(finished.output),
            seconds=finished.seconds,
            replies=finished.replies,
            hashes=finished.hashes,
        )

    def texts(self, finished: Finished) -> list[str]:
        assert isinstance(finished, Served)
        return [reply.text_hash for reply in finished.replies]

    def phases(self, marks: Sequence[str], run: Run, reading: Reading) -> dict[str, Sequence[int]]:
        """A server's batches mix prefill and decode."""
        return {"": graphs.of_the_workload(marks)}

    def for_perplexity(self, args: Sequence[str]) -> list[str]:
        flags = bench.flags(super().for_perplexity(args))
        return [w for flag, values in flags if not server.is_its_own(flag) for w in (flag, *values)]

    def beyond_the_check(self, launch: Launch, run: Run, *, shared: bool) -> list[str]:
        flags = bench.flags((*run.args, *launch.args))
        own = (pair for pair in flags if server.shapes_output(pair[0]))
        beyond = (pair for pair in own if not (shared and server.is_about_batching(pair[0])))
        cache = ["prompt_cache"] if launch.prompt_cache else []
        return [" ".join((flag, *values)) for flag, values in beyond] + cache

    def shapes(self, start: Start) -> list[Shape]:
        """The longest prompt, the end of the longest request, and a wave of requests."""
        schedule = _schedule(replace(start, purpose="time"))
        prompts = [prose.most_tokens(request.prompt) for request in schedule.trace]
        end = max(tokens + r.generate for tokens, r in zip(prompts, schedule.trace, strict=True))
        wave = Shape(prompt=min(prompts), generate=4, sequences=schedule.concurrency or 4)
        return [Shape(prompt=max(prompts)), Shape(depth=max(end - 4, 0), generate=4), wave]


DRIVER = ServerDriver()


def _schedule(start: Start) -> client.Schedule:
    traffic, timed = start.run.traffic, start.purpose in ("time", "count")
    assert traffic
    trace = read_requests(start.launcher.context.folder(traffic.requests) / REQUESTS)
    concurrency, cache = traffic.concurrency, start.launch.prompt_cache
    warm = start.purpose == "time"
    if start.purpose == "load":
        return client.Schedule(start.port, (), 1, traffic.deadline, cache, warm=False)
    if not timed:
        most = _COMPARED_TOKENS if start.purpose == "text" else _UNTIMED_TOKENS
        # Kernels are chosen by a batch's size: one wave, and then the extremes of the prompts.
        concurrency, by_length = concurrency or 4, sorted(trace, key=lambda r: len(r.prompt))
        trace = [
            request.model_copy(update={"generate": min(request.generate, most)})
            for request in dict.fromkeys((*trace[:concurrency], by_length[0], by_length[-1]))
        ]
    if start.purpose == "text":
        # One at a time, since which requests share a batch is luck.
        sampled, deadline = range(len(trace), 2 * len(trace)), traffic.deadline
        return client.Schedule(start.port, 2 * trace, 1, deadline, cache, False, sampled=sampled)
    return client.Schedule(start.port, trace, concurrency, traffic.deadline, cache, warm)


def _api_key(start: Start) -> str | None:
    """Not from the command, which may be a tracer's."""
    launcher, launch, run = start.launcher, start.launch, start.run
    env = {name: launcher.fill([value], launch, run)[0] for name, value in launch.env}
    return server.api_key(launcher.user_arguments(launch, run), env)


def _hashes(start: Start) -> dict[str, str]:
    launch, context, program = start.launch, start.launcher.context, Path(start.program)
    assert launch.build and launch.model
    digests = context.results.digests
    files = [Path(file.path) for file in launch.build.local]
    files = files or [program, *program.parent.glob("lib*")]
    code = {file.resolve().name: digests.of(file) for file in sorted(files) if file.is_file()}
    return code | {"model": digests.of(context.file(launch.model))}


def _keep(served: Served, context: Context) -> None:
    """The job is about to fail, and will leave no artifact."""
    if served.replies:
        path = context.results.unfinished / f"requests-{time.time_ns()}.jsonl"
        write_whole(path, "".join(reply.model_dump_json() + "\n" for reply in served.replies))
        context.log.say(f"the requests so far are kept in {path}")


def _require_uncached(served: Served, launch: Launch) -> None:
    for reply in (
        r for r in served.replies if r.tokens and not r.error and not launch.prompt_cache
    ):
        if reply.cached is None:
            raise ArmFailed("a reply does not say whether its prompt came from a cache")
        if reply.cached:
            raise ArmFailed(
                f"a server took {reply.cached} prompt tokens from its cache, although that is "
                "off; set prompt_cache: true if it is the subject"
            )
