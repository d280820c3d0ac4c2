"""The `command` driver: any program, with its numbers taken from its output."""

from llama_assay.errors import StageError
from llama_assay.measure.drivers.base import Driver, Purpose, Reading, last_number
from llama_assay.plan.slots import metric_slot
from llama_assay.plan.trials import Launch, Run
from llama_assay.system.process import Finished


class CommandDriver(Driver):
    def arguments(self, launch: Launch, run: Run, purpose: Purpose) -> list[str]:
        return self.fill(launch.command, launch, run)

    def numbers(self, finished: Finished, run: Run) -> Reading:
        values = {}
        for n, pattern in enumerate(self.setup.metrics):
            if (value := last_number(pattern, finished)) is None:
                said = f"; it ended with: {words}" if (words := finished.last_words()) else ""
                raise StageError(
                    f"exited 0 with no number: nothing matches the pattern {pattern}{said}"
                )
            values[metric_slot(n)] = value
        return Reading(values=values, seconds=finished.seconds)
