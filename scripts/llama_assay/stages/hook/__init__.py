"""The graph hook: our C library, compiled against a source's own headers. hook.h describes it."""

from pathlib import Path
from typing import Literal

from llama_assay.plan.inputs import Checkout
from llama_assay.records import Record
from llama_assay.stages.build import Toolchain
from llama_assay.store.keys import Recipe, Ref

LIBRARY, UNAVAILABLE = "libllama-assay-hook.so", "unavailable.txt"
MEASURERS = "measurers.json"


class HookRecipe(Recipe):
    bulky = True
    stage: Literal["hook"] = "hook"
    checkout: Checkout
    patched: Ref
    toolchain: Toolchain
    code: str
    """The hash of our own files."""


class Measurers(Record):
    """git's hash of each source file of the programs that report their own time."""

    files: dict[str, str]


def own_files() -> list[Path]:
    return sorted(Path(__file__).parent.glob("*.[ch]"))
