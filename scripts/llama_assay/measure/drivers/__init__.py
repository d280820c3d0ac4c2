"""The drivers. Each knows how to start one kind of program and how to read its numbers."""

from llama_assay.measure.drivers.base import Driver
from llama_assay.measure.drivers.bench import BenchDriver
from llama_assay.measure.drivers.command import CommandDriver
from llama_assay.measure.drivers.completion import CompletionDriver
from llama_assay.plan.context import Context
from llama_assay.plan.trials import Setup

_DRIVERS: dict[str, type[Driver]] = {
    "bench": BenchDriver,
    "command": CommandDriver,
    "completion": CompletionDriver,
}


def driver_for(setup: Setup, context: Context) -> Driver:
    return _DRIVERS[setup.driver](setup, context)
