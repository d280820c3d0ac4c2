"""The `bench` driver: llama-bench, one test a process."""

from llama_assay.llamacpp import bench
from llama_assay.measure.drivers.base import Driver, Purpose, Reading
from llama_assay.plan.slots import THROUGHPUT
from llama_assay.plan.trials import Launch, Run
from llama_assay.system.process import Finished

_FLAGS = {"time": [], "probe": ["-v"], "trace": ["--no-warmup"]}


class BenchDriver(Driver):
    def arguments(self, launch: Launch, run: Run, purpose: Purpose) -> list[str]:
        threads = ["-t", str(launch.threads)] if launch.threads else []
        test = bench.arguments(self.model(launch), run.prompt, run.generate)
        return [self.program(launch), *test, *threads, *_FLAGS[purpose]]

    def numbers(self, finished: Finished, run: Run) -> Reading:
        result = bench.read_result(finished.stdout, run.prompt, run.generate)
        speed = (run.prompt + run.generate) / result.seconds
        return Reading(values={THROUGHPUT: speed}, settings=result.settings, seconds=result.seconds)
