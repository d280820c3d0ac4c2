"""The `completion` driver: a real prompt and the tool's real defaults, both phases in one run."""

import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path

from llama_assay.drivers.base import Driver, Reading, Start, Work
from llama_assay.llamacpp import building, completion, graphs, prose
from llama_assay.plan.launch import Run, Shape
from llama_assay.plan.metrics import DECODE, PREFILL, PlannedMetric, throughput
from llama_assay.study.experiment import Workload
from llama_assay.system.process import Finished

_PROMPT_TOKENS = "prompt_tokens"
_OPENING_TOKENS = 16


class CompletionDriver(Driver):
    program = building.COMPLETION
    keys = ("emulate", "program", "text", "metrics")
    reserved_flags = completion.RESERVED
    settings = completion.SETTING_FLAGS
    marks = graphs.MARKS
    generates_text = True
    why_not_lockstep = ""

    def metrics(self, name: str, workload: Workload, run: int) -> list[PlannedMetric]:
        sizes = {PREFILL: workload.prompt, DECODE: workload.generate}
        phases = [phase for phase, size in sizes.items() if size]
        speeds = [throughput(f"{name} {p}" if phases[1:] else name, run, p, p) for p in phases]
        counter = PlannedMetric(
            workload=speeds[0].workload,
            name=_PROMPT_TOKENS,
            unit="tokens",
            run=run,
            value_name=_PROMPT_TOKENS,
        )
        return [*speeds, counter]

    def arguments(self, start: Start) -> list[str]:
        launcher, tokens = start.launcher, max(start.run.generate, 1)
        if Path(building.SYSTEM_CONFIG).exists():
            launcher.context.warn(f"{building.SYSTEM_CONFIG} changes llama.cpp's defaults here")
        text = launcher.context.empty_folder() / "prompt.txt"
        text.write_text(start.run.text, encoding="utf-8")
        turn = completion.arguments(
            launcher.setup.program, start.help, start.model, str(text), tokens
        )
        return [start.program, *turn, *start.usual_flags]

    def numbers(self, finished: Finished, run: Run) -> Reading:
        timings = completion.read_timings(finished.stderr, run.generate)
        values = {PREFILL: timings.prefill_rate, _PROMPT_TOKENS: timings.prompt_tokens}
        if timings.decode_rate is not None:
            values[DECODE] = timings.decode_rate
        settings = completion.read_settings(finished.output)
        return Reading(values=values, settings=settings, seconds=finished.seconds)

    def last_tokens(self, run: Run) -> int:
        return max(run.generate - 1, 0)

    def clocks(self, reading: Reading, work: Work, run: Run) -> list[tuple[float, float]]:
        values = reading.values
        decode = self.last_tokens(run) / values.get(DECODE, 1)
        prefill = values[_PROMPT_TOKENS] / values[PREFILL]
        return [(decode, work.last_seconds), (prefill + decode, work.seconds)]

    def texts(self, finished: Finished) -> list[str]:
        return [completion.read_text(finished.stdout)]

    def workload_problem(self, workload: Workload) -> str | None:
        if workload.generate == 1:
            return "the first token comes from the prefill; generate at least 2"
        return super().workload_problem(workload)

    def share_runs(self, workloads: Mapping[str, Workload]) -> list[list[str]]:
        """One run serves a workload that only reads and one that only writes."""
        plain = {name: w for name, w in workloads.items() if not w.args}
        reading = [name for name, w in plain.items() if not w.generate]
        writing = [name for name, w in plain.items() if not w.prompt]
        pairs = [list(pair) for pair in zip(reading, writing, strict=False)]
        return pairs + [[name] for name in workloads if name not in itertools.chain(*pairs)]

    def prompt(self, tokens: int, own_text: str | None) -> str:
        if own_text and not tokens:
            return own_text
        return prose.about(tokens or _OPENING_TOKENS, own_text or prose.prose())

    def shapes(self, start: Start) -> list[Shape]:
        """Only the tokenizer knows the prompt's length, so the context's end is checked apart."""
        least, generate = start.run.prompt or len(start.run.text.split()), start.run.generate
        most = max(least, prose.most_tokens(start.run.text))
        return [Shape(prompt=least, generate=generate), Shape(depth=most + generate, generate=2)]

    def phases(self, marks: Sequence[str], run: Run, reading: Reading) -> dict[str, Sequence[int]]:
        """The first token comes out of the prefill, and each further one takes a graph."""
        seen = graphs.of_the_workload(marks)
        turn = max(len(seen) - max(run.generate - 1, 0), 0)
        return {PREFILL: seen[:turn], **({DECODE: seen[turn:]} if run.generate else {})}


DRIVER = CompletionDriver()
