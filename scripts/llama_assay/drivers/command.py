"""The `command` driver: any program, whose numbers the study's patterns find in its output."""

import shlex
from collections.abc import Mapping, Sequence

from llama_assay.drivers.base import Driver, Reading, Start
from llama_assay.plan.launch import Run
from llama_assay.plan.metrics import PlannedMetric
from llama_assay.study.experiment import Arm, Workload
from llama_assay.system.process import Finished


class CommandDriver(Driver):
    keys = ("emulate", "command", "metrics")
    required_keys = ("command", "metrics")
    default_workloads = {"default": Workload()}  # noqa: RUF012

    def metrics(self, name: str, workload: Workload, run: int) -> list[PlannedMetric]:
        return []

    def arguments(self, start: Start) -> list[str]:
        return start.launcher.fill(start.launch.command, start.launch, start.run)

    def numbers(self, finished: Finished, run: Run) -> Reading:
        return Reading(values={}, seconds=finished.seconds)

    def workload_problem(self, workload: Workload) -> str | None:
        return None

    def warnings(self, arm: Arm, words: str, patched: Mapping[str, str]) -> list[str]:
        return [
            f"'{key}' has no effect: the command does not use {{{key}}}"
            for key in ("build", "model", "threads")
            if getattr(arm, key) is not None and f"{{{key}}}" not in words
        ]

    def flags_to_paste(self, threads: Mapping[str, str], args: Sequence[str]) -> list[str]:
        return [*(f"threads: {count}" for count in threads.values()), shlex.join(args)]


DRIVER = CommandDriver()
