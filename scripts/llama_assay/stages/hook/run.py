"""Compiling the hook. A source that it does not fit is no failure: other checks serve there."""

import re

from llama_assay.errors import StageError
from llama_assay.llamacpp import building
from llama_assay.plan.context import Context
from llama_assay.stages.hook import (
    LIBRARY,
    MEASURERS,
    UNAVAILABLE,
    HookRecipe,
    Measurers,
    own_files,
)
from llama_assay.stages.source.git import Git
from llama_assay.stages.source.patch import with_trees
from llama_assay.system import environment
from llama_assay.system.native import os_side
from llama_assay.system.process import Command

_HEADERS = ("include", "ggml/include")
_AT_EACH_NODE = "ggml_cpu_extra_compute_forward"
# What came to llama.cpp's interface over time, with the word in its headers that tells.
_FEATURES = {
    "HAS_VOCAB": "llama_model_get_vocab",
    "HAS_KV_SELF": "llama_kv_self_clear",
    "HAS_MEMORY": "llama_get_memory",
    "HAS_PROCESS": "llama_process",
    "HAS_KV_UNIFIED": "kv_unified",
    "HAS_SAMPLERS": "n_samplers",
    "HAS_OUTPUTS_MAX": "n_outputs_max",
    "HAS_OUTPUTS_MAX_PER_SEQ": "n_outputs_max_per_seq",
    "HAS_SET_ROWS": "GGML_OP_SET_ROWS",
    "HAS_COMPUTE_FLAG": "GGML_TENSOR_FLAG_COMPUTE",
}


def make(recipe: HookRecipe, context: Context) -> None:
    git, (tree,) = with_trees(context, (recipe.checkout, recipe.patched))
    folders = dict.fromkeys(each for some in building.MEASURING_FOLDERS.values() for each in some)
    listed = re.findall(r"(\w+)\t(.*\.[ch](?:pp)?)$", git("ls-tree", "-r", tree, *folders), re.M)
    Measurers(files={name: blob for blob, name in listed}).write(context.draft.folder / MEASURERS)
    if problem := _compile(recipe, git, tree, context):
        context.log.note(problem)
        (context.draft.folder / UNAVAILABLE).write_text(problem, encoding="utf-8")


def _compile(recipe: HookRecipe, git: Git, tree: str, context: Context) -> str | None:
    assert git.files
    if git.attempt("checkout", tree, "--", *_HEADERS).fault:
        return "the source does not have llama.cpp's headers"
    if git.attempt("grep", "-qF", _AT_EACH_NODE, tree, "--", "ggml/src").fault:
        return f"it has no {_AT_EACH_NODE}, like ik_llama.cpp and llama.cpp before December 2024"
    words = {
        word for file in git.files.rglob("*.h") for word in re.findall(rb"\w+", file.read_bytes())
    }
    argv = [str(context.user_file(recipe.toolchain.programs[0])), "-O2", "-fPIC"]
    argv += [f"-D{name}" for name, word in _FEATURES.items() if word.encode() in words]
    argv += [f"-I{folder}" for folder in _HEADERS]
    argv += [str(file) for file in own_files() if file.suffix == ".c"]
    argv += ["-Werror=implicit-function-declaration", "-pthread", "-lm", *os_side.hook_options]
    argv += ["-o", str(context.draft.folder / LIBRARY)]
    compiled = context.log.attempt(Command(tuple(argv), environment.for_build(), git.files))
    if compiled.fault and not re.search(r"\.[ch]:\d+:\d+: (fatal )?error", compiled.stderr):
        raise StageError(compiled.describe("the compiler"))
    return (
        f"the hook does not compile against this source: {compiled.last_words()}"
        if compiled.fault
        else None
    )
