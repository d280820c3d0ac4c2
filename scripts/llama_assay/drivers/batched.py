"""The `batched` driver: llama-batched-bench, one row of its table a process."""

from collections.abc import Sequence

from llama_assay.drivers.base import Driver, Reading, Start, Work
from llama_assay.llamacpp import batched, bench, building, graphs
from llama_assay.plan.launch import Run, Shape
from llama_assay.plan.metrics import DECODE, PREFILL, PlannedMetric, throughput
from llama_assay.study.experiment import Workload
from llama_assay.system.process import Finished


class BatchedDriver(Driver):
    program = building.BATCHED
    keys = ()
    reserved_flags = batched.RESERVED
    settings = batched.SETTING_FLAGS
    default_workloads = {"batch": Workload(prompt=128, generate=32, concurrency=[1, 4])}  # noqa: RUF012
    why_not_lockstep = ""
    has_sequences = True
    marks = graphs.MARKS

    def metrics(self, name: str, workload: Workload, run: int) -> list[PlannedMetric]:
        phases = (PREFILL, DECODE) if workload.generate else (PREFILL,)
        return [throughput(f"{name} {p}" if phases[1:] else name, run, p, p) for p in phases]

    def workload_problem(self, workload: Workload) -> str | None:
        return None if workload.prompt else "needs prompt, a number of tokens for each sequence"

    def arguments(self, start: Start) -> list[str]:
        run, given = start.run, start.launcher.user_arguments(start.launch, start.run)
        test = batched.arguments(start.model, run.prompt, run.generate, run.sequences, given)
        # It always warms up.
        return [start.program, *test, *(f for f in start.usual_flags if f != "--no-warmup")]

    def numbers(self, finished: Finished, run: Run) -> Reading:
        said = batched.read_result(finished.output, run.prompt, run.generate, run.sequences)
        names = ("n_threads", "n_threads_batch", "n_batch", "n_ubatch", "flash_attn")
        return Reading(
            values={PREFILL: said["speed_pp"]}
            | ({DECODE: said["speed_tg"]} if run.generate else {}),
            settings={name: str(said[name]) for name in names if name in said},
            seconds=said["t"],
        )

    def clocks(self, reading: Reading, work: Work, run: Run) -> list[tuple[float, float]]:
        # With -pps it computes a token that it does not time.
        is_whole = work.stretches[-1] == run.sequences * (run.prompt + run.generate)
        return [(reading.seconds, work.seconds)] if is_whole else []

    def phases(self, marks: Sequence[str], run: Run, reading: Reading) -> dict[str, Sequence[int]]:
        seen = graphs.of_the_workload(marks)
        turn = max(len(seen) - run.generate, 0)
        return {PREFILL: seen[:turn], **({DECODE: seen[turn:]} if run.generate else {})}

    def shapes(self, start: Start) -> list[Shape]:
        alone = Shape(prompt=start.run.prompt, generate=start.run.generate)
        together = alone.model_copy(update={"sequences": start.run.sequences})
        return list(dict.fromkeys((alone, together)))

    def for_perplexity(self, args: Sequence[str]) -> list[str]:
        flags = bench.flags(super().for_perplexity(args))
        return [
            w for flag, values in flags if flag not in batched.OWN_FLAGS for w in (flag, *values)
        ]


DRIVER = BatchedDriver()
