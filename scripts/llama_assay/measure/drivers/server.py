"""The `server` driver: llama-server on loopback, started afresh for each sample."""

import time
from collections.abc import Sequence
from pathlib import Path

from llama_assay.errors import StageError
from llama_assay.llamacpp import completion, graphs, server
from llama_assay.measure.drivers.base import Driver, Purpose, Reading
from llama_assay.plan.trials import Launch, Run
from llama_assay.serving import lifetime, replies
from llama_assay.serving.lifetime import Served
from llama_assay.serving.traffic import REQUESTS
from llama_assay.study.traces import read_trace
from llama_assay.system.process import Command, Finished

_FLAGS = {"time": [], "probe": ["-v"], "trace": ["--no-warmup", "-v"]}
_UNTIMED_TOKENS = 16


class ServerDriver(Driver):
    marks = graphs.MARKS
    _port = 0
    _hashes: dict[str, str]

    def arguments(self, launch: Launch, run: Run, purpose: Purpose) -> list[str]:
        offered, self._port = self.help(launch, run), lifetime.free_port()
        own = server.arguments(
            self.model(launch), self._port, offered, prompt_cache=launch.prompt_cache
        )
        threads = ["-t", str(launch.threads)] if launch.threads else []
        return [self.program(launch), *own, *threads, *_FLAGS[purpose]]

    def execute(self, command: Command, launch: Launch, run: Run, purpose: Purpose) -> Finished:
        assert run.traffic
        trace = read_trace(self.context.folder(run.traffic.requests) / REQUESTS)
        concurrency = run.traffic.concurrency
        if purpose != "time":
            # Kernels are chosen by a batch's size: one wave, and then the extremes of the prompts.
            concurrency, by_length = concurrency or 4, sorted(trace, key=lambda r: len(r.prompt))
            trace = [
                request.model_copy(update={"generate": min(request.generate, _UNTIMED_TOKENS)})
                for request in dict.fromkeys((*trace[:concurrency], by_length[0], by_length[-1]))
            ]
        campaign = lifetime.Campaign(
            self._port,
            trace,
            concurrency,
            run.traffic.deadline,
            launch.prompt_cache,
            purpose == "time",
        )
        self._hashes = self._artifact(launch)
        self.context.log.command(command)
        served = lifetime.serve(command, campaign)
        self.context.log.result(served)
        try:
            if self._artifact(launch) != self._hashes:
                raise StageError("a server's program, library or model changed while it ran")
            _require_uncached(served, launch)
            if served.fault or all(reply.fault for reply in served.replies):
                self._keep(served)
        except StageError:
            self._keep(served)
            raise
        return served

    def numbers(self, finished: Finished, run: Run) -> Reading:
        assert isinstance(finished, Served)
        if all(reply.fault for reply in finished.replies):
            raise StageError(f"answered no request in full: {replies.faults(finished.replies)}")
        values = {"startup": finished.startup, "client_cpu": finished.client_cpu}
        return Reading(
            values=replies.metrics(finished.replies) | values,
            settings=completion.read_settings(finished.output),
            seconds=finished.seconds,
            replies=finished.replies,
            hashes=self._hashes,
        )

    def phases(self, marks: Sequence[str], run: Run, reading: Reading) -> dict[str, Sequence[int]]:
        """A server's batches mix prefill and decode."""
        return {"": graphs.of_the_workload(marks)}

    def _artifact(self, launch: Launch) -> dict[str, str]:
        assert launch.build and launch.model
        folder, digests = self.context.programs(launch.build), self.context.results.digests
        files = [Path(file.path) for file in launch.build.local]
        files = files or [folder / self.setup.program, *folder.glob("lib*")]
        code = {file.resolve().name: digests.of(file) for file in sorted(files) if file.is_file()}
        return code | {"model": digests.of(self.context.file(launch.model))}

    def _keep(self, served: Served) -> None:
        """The job is about to fail, and will leave no artifact."""
        if served.replies:
            path = self.context.results.unfinished / f"requests-{time.time_ns()}.jsonl"
            path.parent.mkdir(exist_ok=True)
            path.write_text("".join(r.model_dump_json() + "\n" for r in served.replies), "utf-8")
            self.context.log.say(f"the requests so far are kept in {path}")


def _require_uncached(served: Served, launch: Launch) -> None:
    for reply in (r for r in served.replies if not r.error and not launch.prompt_cache):
        if reply.cached is None:
            raise StageError("a reply does not say whether its prompt came from a cache")
        if reply.cached:
            raise StageError(
                f"a server took {reply.cached} prompt tokens from its cache, although that is "
                "off; set prompt_cache: true if it is the subject"
            )
