"""Planning the harness of a build, and the export of its source's own cases."""

import functools

from llama_assay.plan.inputs import BuildUse
from llama_assay.stages.harness import OWN_FOLDER, HarnessRecipe, UpstreamRecipe
from llama_assay.stages.planning import Planning
from llama_assay.store.digests import sha256_file
from llama_assay.store.keys import Ref, digest


def plan_harness(use: BuildUse, planning: Planning) -> Ref:
    build = planning.builds.recipe(use)
    assert build
    recipe = HarnessRecipe(
        use=use,
        source=(build.checkout, build.patched),
        compiler=build.toolchain.programs[0],
        code=_code("*/*.[ch]"),
    )
    return planning.catalog.add(recipe, planning.builds.name(use))


def plan_upstream(use: BuildUse, planning: Planning) -> Ref:
    build = planning.builds.recipe(use)
    assert build
    recipe = UpstreamRecipe(
        use=use,
        source=(build.checkout, build.patched),
        compilers=build.toolchain.programs,
        code=_code("export.c", "program/stored.h"),
    )
    return planning.catalog.add(recipe, planning.builds.name(use))


@functools.cache
def _code(*patterns: str) -> str:
    return digest([sha256_file(f) for each in patterns for f in sorted(OWN_FOLDER.glob(each))])
