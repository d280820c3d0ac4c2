"""Running the build with counters: its workloads, their loading alone, and the check's batches."""

import contextlib
from collections.abc import Mapping, Sequence
from pathlib import Path

from llama_assay.drivers.base import Start
from llama_assay.drivers.runner import Runner
from llama_assay.errors import ArmFailed
from llama_assay.plan.launch import Launch, Run
from llama_assay.stages.counted.counters import Counters
from llama_assay.stages.counted.evidence import Counted, LineCounts, ReachEvidence, added
from llama_assay.stages.hook.preload import hooked, read_types
from llama_assay.stages.output.pairing import write_script
from llama_assay.system.process import Finished
from llama_assay.system.progress import Status
from llama_assay.verdicts.outputs import ScriptLine


class CountingRuns:
    def __init__(
        self, counters: Counters, evidence: ReachEvidence, runner: Runner, hook: Path | None
    ) -> None:
        self._counters, self._evidence, self._runner, self._hook = counters, evidence, runner, hook

    def with_workload(self, before: Counted, launch: Launch, run: Run) -> Counted:
        """`before`, and the counts of one more workload."""
        runner, work = self._runner, self._runner.context.empty_folder()
        start = runner.start(launch, run, "count" if runner.driver.program else "time")
        runner.read(self._run(start, {"work": work, "types": 1}), start, "the arm, with counters,")
        whole, types, loading = self._counters.counts(self._evidence), read_types(work), {}
        # A server can be given no request. Any other program needs the hook to end it in time.
        if types or runner.driver.sends_requests:
            depth = 0 if runner.driver.generates_text else runner.driver.shapes(start)[0].depth
            orders = {} if runner.driver.sends_requests else {"leave": depth}
            self._run(runner.start(launch, run, "load"), orders)
            loading = self._counters.counts(self._evidence)
        return Counted(
            whole=added(before.whole, whole),
            loading=added(before.loading, loading),
            types=frozenset(types | (before.types or set())) or None,
        )

    def of_check(self, launch: Launch, run: Run, lines: Sequence[ScriptLine]) -> LineCounts:
        """The arm's side of the output check, by itself. That check reports a crash."""
        context = self._runner.context
        write_script(lines, folder := context.empty_folder())
        assert self._hook
        with self._runner.command(self._runner.start(launch, run, "time")) as command:
            self._counters.reset()
            alone = hooked(
                self._counters.on_the_gpu_too(command),
                self._hook,
                {"script": folder, "side": "alone"},
            )
            context.log.attempt(alone, lambda _: Status("counting the lines that the check runs"))
        return self._counters.counts(self._evidence)

    def of_text_check(self, launch: Launch, run: Run) -> LineCounts:
        self._run(self._runner.start(launch, run, "text"), {})
        return self._counters.counts(self._evidence)

    def of_trials(self, launch: Launch, runs: Sequence[Run]) -> Counted:
        """A failure here says nothing until it is held against the baseline."""
        self._counters.reset()
        types = set[str]()
        for run in runs:
            with contextlib.suppress(ArmFailed):
                work = self._runner.context.empty_folder()
                self._run(
                    self._runner.start(launch, run, "probe"),
                    {"work": work, "types": 1},
                    afresh=False,
                )
                types |= read_types(work)
        return Counted(whole=self._counters.counts(self._evidence), types=frozenset(types) or None)

    def _run(self, start: Start, orders: Mapping[str, object], *, afresh: bool = True) -> Finished:
        with self._runner.command(start) as command:
            # Only now, since making the command may have run the program for its --help.
            if afresh:
                self._counters.reset()
            counting = self._counters.on_the_gpu_too(command)
            watched = hooked(counting, self._hook, orders) if self._hook else counting
            return self._runner.driver.execute(watched, start)
