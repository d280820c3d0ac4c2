"""The `bench` driver: llama-bench, one test a process."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Literal

from llama_assay.drivers.base import Driver, Reading, Start
from llama_assay.llamacpp import bench, building, graphs
from llama_assay.plan.launch import Run, Shape
from llama_assay.plan.metrics import THROUGHPUT, PlannedMetric, throughput
from llama_assay.study.experiment import Arm, Workload
from llama_assay.system.process import Finished


class BenchDriver(Driver):
    program = building.BENCH
    keys = ("emulate", "matrix")
    reserved_flags = bench.RESERVED
    settings = bench.SETTING_FLAGS
    why_not_lockstep = ""
    in_steps = True
    other_paths = (("-fa", "off"), ("--repack", "0"), ("-ctk", "q8_0"), ("-d", "1100"))
    other_caches = (("-fa", "1"), ("-fa", "0"), ("-fa", "1", "-ctk", "q8_0", "-ctv", "q8_0"))
    marks = graphs.MARKS

    def metrics(self, name: str, workload: Workload, run: int) -> list[PlannedMetric]:
        return [throughput(name, run, THROUGHPUT, _phase(workload.prompt, workload.generate))]

    def arguments(self, start: Start) -> list[str]:
        test = bench.arguments(start.model, start.run.prompt, start.run.generate, start.repeats)
        return [start.program, *test, *start.usual_flags]

    def numbers(self, finished: Finished, run: Run) -> Reading:
        result = bench.read_result(finished.stdout, run.prompt, run.generate)
        speed = (run.prompt + run.generate) / result.seconds
        return Reading(values={THROUGHPUT: speed}, settings=result.settings, seconds=result.seconds)

    def flag_problem(self, flag: str, values: Sequence[str], earlier: Sequence[str]) -> str | None:
        if flag in bench.BATCH_THREADS:
            return "is no flag of llama-bench; use driver: completion"
        if flag in bench.DEPTH and set(earlier) & set(bench.DEPTH):
            return "is set twice, counting the experiment's own args and its matrix"
        if flag in bench.DEPTH and not "".join(values).isdecimal():
            return "takes one number here; for several, use matrix: {depth: [...]}, or compare -d"
        if (field := bench.field_of(flag)) and field in map(bench.field_of, earlier):
            return "is set twice, counting the experiment's own args and threads"
        listed = "," in "".join(values) or bench.RANGE.fullmatch("".join(values))
        if listed and (separator := bench.separator(flag)):
            return f"has a comma, which starts another test; llama-bench separates with {separator}"
        if listed and field:
            return "has a list of values; make arms of them with sweep"
        return None

    def warnings(self, arm: Arm, words: str, patched: Mapping[str, str]) -> list[str]:
        return [
            f"{patch} changes {file}, where the tools get their default settings. llama-bench "
            "has defaults of its own and cannot see such a change: use driver: completion"
            for touched, patch in patched.items()
            for file in building.DEFAULTS_FILES
            if touched.endswith(file)
        ]

    def phases(self, marks: Sequence[str], run: Run, reading: Reading) -> dict[str, Sequence[int]]:
        """The last graphs alone, since a depth is filled in the same context before them."""
        wanted = run.generate + (run.prompt and graphs.for_prompt(run.prompt, reading.settings))
        seen = graphs.of_the_workload(marks)
        deep = reading.settings.get("n_depth", "0") != "0"
        ours = [] if len(seen) < wanted else seen[-wanted:] if deep else seen
        return {_phase(run.prompt, run.generate) or "": ours}

    def shapes(self, start: Start) -> list[Shape]:
        depth = bench.depth(start.launcher.user_arguments(start.launch, start.run))
        return [Shape(depth=depth, prompt=start.run.prompt, generate=start.run.generate)]

    def for_perplexity(self, args: Sequence[str]) -> list[str]:
        return bench.for_other_tools(args)

    def flags_to_paste(self, threads: Mapping[str, str], args: Sequence[str]) -> list[str]:
        with contextlib.suppress(LookupError):
            args = bench.for_other_tools(args) or args
        return super().flags_to_paste(threads, args)


def _phase(prompt: object, generate: object) -> Literal["prefill", "decode"] | None:
    """Both together are llama-bench's -pg, which has one time."""
    return None if prompt and generate else "decode" if generate else "prefill"


DRIVER = BenchDriver()
