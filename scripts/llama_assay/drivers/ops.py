"""The `ops` driver: no program and no model, but ggml's operations alone."""

from llama_assay.drivers.base import Driver, Reading, Start
from llama_assay.errors import StageError
from llama_assay.plan.launch import Run
from llama_assay.plan.metrics import PlannedMetric
from llama_assay.study.experiment import Workload
from llama_assay.system.process import Finished


class OpsDriver(Driver):
    starts_a_program = False
    keys = ("shapes", "tokens", "types")
    default_workloads = {"default": Workload()}  # noqa: RUF012

    def metrics(self, name: str, workload: Workload, run: int) -> list[PlannedMetric]:
        return []

    def arguments(self, start: Start) -> list[str]:
        raise StageError("driver: ops starts no program")

    def numbers(self, finished: Finished, run: Run) -> Reading:
        raise StageError("driver: ops starts no program")

    def workload_problem(self, workload: Workload) -> str | None:
        return None


DRIVER = OpsDriver()
