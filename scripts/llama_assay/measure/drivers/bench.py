"""The `bench` driver: llama-bench, one test a process."""

from collections.abc import Sequence

from llama_assay.llamacpp import bench, graphs
from llama_assay.measure.drivers.base import Driver, Purpose, Reading
from llama_assay.plan.slots import DECODE, PREFILL, THROUGHPUT
from llama_assay.plan.trials import Launch, Run
from llama_assay.system.process import Finished

_FLAGS = {"time": [], "probe": ["-v"], "trace": ["--no-warmup", "-v"]}


class BenchDriver(Driver):
    marks = graphs.MARKS

    def arguments(self, launch: Launch, run: Run, purpose: Purpose) -> list[str]:
        threads = ["-t", str(launch.threads)] if launch.threads else []
        test = bench.arguments(self.model(launch), run.prompt, run.generate)
        return [self.program(launch), *test, *threads, *_FLAGS[purpose]]

    def numbers(self, finished: Finished, run: Run) -> Reading:
        result = bench.read_result(finished.stdout, run.prompt, run.generate)
        speed = (run.prompt + run.generate) / result.seconds
        return Reading(values={THROUGHPUT: speed}, settings=result.settings, seconds=result.seconds)

    def phases(self, marks: Sequence[str], run: Run, reading: Reading) -> dict[str, Sequence[int]]:
        """The last graphs alone, since a depth is filled in the same context before them."""
        wanted = run.generate or graphs.for_prompt(run.prompt, reading.settings)
        seen = graphs.of_the_workload(marks)
        deep = reading.settings.get("n_depth", "0") != "0"
        ours = [] if len(seen) < wanted else seen[-wanted:] if deep else seen
        return {DECODE if run.generate else PREFILL: ours}
