"""The hook: our C library, compiled for each build. turns/hook.h describes it."""

from pathlib import Path
from typing import Literal

from llama_assay.plan.inputs import Checkout, UserFile
from llama_assay.records import Record
from llama_assay.store.keys import Recipe, Ref

LIBRARY, CONTENTS = "libllama-assay-hook.so", "contents.json"


class HookRecipe(Recipe):
    bulky = True
    stage: Literal["hook"] = "hook"
    source: tuple[Checkout, Ref] | None
    """With its patched tree. None for a build that others made."""
    headers: tuple[UserFile, ...]
    """Those that were installed with such a build."""
    compiler: UserFile
    system: str
    code: str
    """The hash of our own files."""


class HookContents(Record):
    why_no_graphs: str
    """Why it has only its first layer."""
    measuring_files: dict[str, str] | None
    """git's hash of each source file of the programs that report their own time."""


def own_files() -> list[Path]:
    return sorted(Path(__file__).parent.glob("*/*.[ch]"))
