"""The `completion` driver: a real prompt and the tool's real defaults, both phases in one run."""

from collections.abc import Sequence
from pathlib import Path

from llama_assay.llamacpp import building, completion, graphs
from llama_assay.measure.drivers.base import Driver, Purpose, Reading
from llama_assay.plan.context import Context
from llama_assay.plan.slots import DECODE, PREFILL, PROMPT_TOKENS
from llama_assay.plan.trials import Launch, Run, Setup
from llama_assay.system.process import Finished

_FLAGS = {"time": [], "probe": ["-v"], "trace": ["--no-warmup", "-v"]}


class CompletionDriver(Driver):
    marks = graphs.MARKS

    def __init__(self, setup: Setup, context: Context) -> None:
        super().__init__(setup, context)
        self._texts = {run.text: context.empty_folder() / "prompt.txt" for run in setup.runs}
        for text, file in self._texts.items():
            file.write_text(text, encoding="utf-8")
        if Path(building.SYSTEM_CONFIG).exists():
            context.warn(f"{building.SYSTEM_CONFIG} changes llama.cpp's defaults on this machine")

    def arguments(self, launch: Launch, run: Run, purpose: Purpose) -> list[str]:
        program = self.program(launch)
        text, tokens = str(self._texts[run.text]), max(run.generate, 1)
        turn = completion.arguments(
            self.setup.program, self.help(launch, run), self.model(launch), text, tokens
        )
        threads = ["-t", str(launch.threads)] if launch.threads else []
        return [program, *turn, *threads, *_FLAGS[purpose]]

    def numbers(self, finished: Finished, run: Run) -> Reading:
        timings = completion.read_timings(finished.stderr, run.generate)
        values = {PREFILL: timings.prefill_rate, PROMPT_TOKENS: timings.prompt_tokens}
        if timings.decode_rate is not None:
            values[DECODE] = timings.decode_rate
        settings = completion.read_settings(finished.output)
        return Reading(values=values, settings=settings, seconds=finished.seconds)

    def phases(self, marks: Sequence[str], run: Run, reading: Reading) -> dict[str, Sequence[int]]:
        """The first token comes out of the prefill, and each further one takes a graph."""
        seen = graphs.of_the_workload(marks)
        turn = max(len(seen) - max(run.generate - 1, 0), 0)
        return {PREFILL: seen[:turn], **({DECODE: seen[turn:]} if run.generate else {})}
