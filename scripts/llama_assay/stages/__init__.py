"""The stages. Each folder here is one, and is found by the names of its files.

__init__.py declares its recipes, plans and tables. plan.py may have `plan_arm` and
`plan_study`, and findings.py `add_experiment` and `add_study`. docs/architecture.md has an example.
"""

import functools
import importlib
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from llama_assay.plan.context import Context
from llama_assay.store.keys import Recipe

# These keep their order in the tables. Any other stage follows them.
_FIRST = ("probe", "speed", "dispatch", "output", "scan", "quality")


@functools.cache
def modules(name: str) -> list[ModuleType]:
    """The module of this name, of each stage that has one."""
    found = sorted(file.parent.name for file in Path(__file__).parent.glob(f"*/{name}.py"))
    stages = dict.fromkeys([*(stage for stage in _FIRST if stage in found), *found])
    return [
        importlib.import_module(f"{__name__}.{stage}.{name}".removesuffix(".__init__"))
        for stage in stages
    ]


def functions(module: str, name: str) -> list[Callable[..., Any]]:
    return [getattr(each, name) for each in modules(module) if hasattr(each, name)]


def maker(recipe: type[Recipe]) -> Callable[[Any, Context], None]:
    """Imported only now, so that a job loads its own stage alone."""
    module, function = recipe.maker.split(":")
    make: Callable[[Any, Context], None] = getattr(
        importlib.import_module(f"{recipe.__module__}.{module}"), function
    )
    return make
