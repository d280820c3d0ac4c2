"""The drivers. Each knows how to start one kind of program and how to read its numbers."""

import importlib

from llama_assay.measure.drivers.base import Driver
from llama_assay.plan.context import Context
from llama_assay.plan.trials import Setup


def driver_for(setup: Setup, context: Context) -> Driver:
    """The driver `bench` is bench.BenchDriver, and so on. A job imports its own alone."""
    module = importlib.import_module(f"{__name__}.{setup.driver}")
    kind: type[Driver] = getattr(module, f"{setup.driver.title()}Driver")
    return kind(setup, context)
