"""The drivers. Each file here with a `DRIVER` is one, under the name of the file."""

import functools
import importlib
import pkgutil

from llama_assay.drivers.base import Driver
from llama_assay.plan.launch import Setup


@functools.cache
def all_drivers() -> dict[str, Driver]:
    names = (module.name for module in pkgutil.iter_modules(__path__))
    modules = {name: importlib.import_module(f"{__name__}.{name}") for name in names}
    return {name: module.DRIVER for name, module in modules.items() if hasattr(module, "DRIVER")}


def driver_of(setup: Setup) -> Driver:
    driver: Driver = importlib.import_module(f"{__name__}.{setup.driver}").DRIVER
    return driver
