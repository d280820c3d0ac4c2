"""The tiny stage: models of a few megabytes, which the source's own test-llama-archs writes."""

import re
from pathlib import Path

import gguf

from llama_assay.errors import StageError
from llama_assay.llamacpp import building
from llama_assay.plan.context import Context
from llama_assay.stages.model import MODEL, TinyRecipe
from llama_assay.system import environment
from llama_assay.system.process import Command


def make(recipe: TinyRecipe, context: Context) -> None:
    programs, wanted = context.programs(recipe.build), recipe.architecture
    if not (programs / building.ARCHITECTURES).exists():
        raise StageError(f"this build has no {building.ARCHITECTURES}, which writes tiny models")
    found = write_tiny(programs, f"^{re.escape(wanted.removesuffix('-moe'))}(-moe)?$", context)
    if wanted not in found:
        raise StageError(f"{building.ARCHITECTURES} of this build writes no model of '{wanted}'")
    found[wanted].rename(context.draft.folder / MODEL)


def write_tiny(programs: Path, pattern: str, context: Context) -> dict[str, Path]:
    """By name. An architecture that comes with experts and without has a second one, NAME-moe."""
    folder = context.empty_folder()
    program = str(programs / building.ARCHITECTURES)
    argv = (program, *(("-a", pattern) if pattern else ()), "-s", "1", "-o", str(folder))
    ended = context.log.attempt(Command(argv, environment.for_arm(folder), folder))
    # The last that it wrote may be cut short.
    files = sorted(folder.glob("*.gguf"), key=lambda file: file.stat().st_mtime_ns)
    found: dict[str, Path] = {}
    for file in sorted(files[:-1] if ended.fault else files):
        _lift_factors(file)
        architecture = file.stem.rpartition("-")[0]
        found[file.stem if architecture in found else architecture] = file
    return found


def _lift_factors(model: Path) -> None:
    """Norms' weights and matrices' scales are drawn around 0. Then attention hardly matters."""
    for tensor in gguf.GGUFReader(model, "r+").tensors:
        if re.search(r"(norm\w*\.weight|\.scale)$", tensor.name) and tensor.data.dtype.kind == "f":
            tensor.data[...] += 1
