"""Planning the hook for a build."""

import functools

from llama_assay.plan.launch import Launch
from llama_assay.stages.hook import HookRecipe, own_files
from llama_assay.stages.planning import Planning
from llama_assay.store.digests import sha256_file
from llama_assay.store.keys import Ref, digest


def plan_hook(planning: Planning, launch: Launch) -> Ref | None:
    """None for a build that others made, which comes without its headers."""
    if not (build := planning.builds.recipe(launch.build)):
        return None
    recipe = HookRecipe(
        checkout=build.checkout, patched=build.patched, toolchain=build.toolchain, code=_code()
    )
    return planning.catalog.add(recipe, planning.builds.name(launch.build))


@functools.cache
def _code() -> str:
    return digest([sha256_file(file) for file in own_files()])
