"""The converter's environment, and safetensors to GGUF by the pinned commit's own converter."""

import re
import sys
from collections.abc import Iterator

from llama_assay.errors import StageError
from llama_assay.llamacpp import building
from llama_assay.plan.context import Context
from llama_assay.stages.model import MODEL, ConvertRecipe, EnvironmentRecipe
from llama_assay.stages.model.quantize import require_gguf
from llama_assay.stages.source.git import Git, checked_out, stored_repository
from llama_assay.system import environment

_PACKAGES = "packages"


def make_environment(recipe: EnvironmentRecipe, context: Context) -> None:
    """A folder of packages: unlike a virtual environment, it still works after a move."""
    locked, torch_file = map(context.user_file, recipe.requirements)
    install = ["install", "--no-compile", "--no-warn-conflicts"]
    install += ["--target", str(context.draft.folder / _PACKAGES)]
    context.log.say("installing torch and transformers, about 1 GB")
    context.run_pip(*install, "--no-deps", "--require-hashes", "-r", locked)
    torch = next(line for line in torch_file.read_text().splitlines() if line.startswith("torch=="))
    for attempt in _ways_to_cpu_torch(torch, recipe, context):
        try:
            context.run_pip(*install, "--no-deps", *attempt)
            return
        except StageError as error:
            context.log.note(str(error))
    context.warn("no CPU build of torch was found, so the CUDA build was installed: several GB")
    context.run_pip(*install, torch)


def _ways_to_cpu_torch(
    torch: str, recipe: EnvironmentRecipe, context: Context
) -> Iterator[list[str]]:
    if recipe.platform[0] != "Linux":
        yield [torch]
        return
    yield [f"{torch}+cpu"]
    # llama.cpp's own requirements name the index that has the CPU builds.
    git = Git(stored_repository(recipe.checkout, context), context.log)
    theirs = git.attempt("show", f"{recipe.checkout.commit}:{building.CONVERTER_REQUIREMENTS}")
    index = re.search(r"^--extra-index-url +(https://\S+/cpu)$", theirs.stdout, re.M)
    if index and not environment.mirrors_only():
        yield ["--index-url", index[1], f"{torch}+cpu"]


def make(recipe: ConvertRecipe, context: Context) -> None:
    converter = checked_out(recipe.checkout, context) / building.CONVERTER
    if not converter.is_file():
        raise StageError(f"the source has no {building.CONVERTER}; name llama.cpp with source")
    # The converter names the model after its folder.
    folder = context.empty_folder()
    (folder / recipe.name).symlink_to(context.folder(recipe.weights))
    target = context.draft.folder / MODEL
    env = environment.for_arm(folder) | {
        "PYTHONPATH": str(context.results.artifact(recipe.environment) / _PACKAGES),
        "PYTHONPYCACHEPREFIX": str(context.results.shared_work / "bytecode"),
        "PYTHONUTF8": "1",
        "HF_HUB_OFFLINE": "1",
    }
    # -S keeps our own packages, gguf among them, out of its sight.
    options = ["--outtype", "auto", "--outfile", str(target)]
    context.log.run([sys.executable, "-S", converter, recipe.name, *options], env, folder)
    require_gguf(target, building.CONVERTER)
