"""Planning the hook for a build."""

import functools
from pathlib import Path

from llama_assay.llamacpp import building
from llama_assay.plan.catalog import Catalog
from llama_assay.plan.inputs import BuildUse
from llama_assay.stages.build.plan import Builds
from llama_assay.stages.hook import HookRecipe, own_files
from llama_assay.store.digests import sha256_file
from llama_assay.store.keys import Ref, digest


def plan_hook(build: BuildUse | None, builds: Builds, catalog: Catalog) -> Ref | None:
    """None for a build that others made, if it has no library to hook or we have no compiler."""
    host, files = catalog.host, [Path(file.path) for file in build.local] if build else []
    compiler = host.compilers.get(host.default_compilers[0])
    if own := builds.recipe(build):
        source, program = (own.checkout, own.patched), own.toolchain.programs[0]
    elif compiler and any(map(building.is_libllama, files)):
        source, program = None, catalog.user_file(Path(compiler.path), ())
    else:
        return None
    headers = tuple(catalog.user_file(file, ()) for file in building.installed_headers(files))
    recipe = HookRecipe(
        source=source, headers=headers, compiler=program, system=host.system, code=_code()
    )
    return catalog.add(recipe, builds.name(build))


@functools.cache
def _code() -> str:
    return digest([sha256_file(file) for file in own_files()])
