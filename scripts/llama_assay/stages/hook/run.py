"""Compiling the hook, with as many of its layers as fit the build."""

import re
from collections.abc import Sequence
from pathlib import Path

from pydantic import JsonValue

from llama_assay.errors import StageError
from llama_assay.llamacpp import building
from llama_assay.plan.context import Context
from llama_assay.stages.build.compiled_before import copy_or_compile
from llama_assay.stages.hook import CONTENTS, LIBRARY, HookContents, HookRecipe, own_files
from llama_assay.stages.source.git import Git
from llama_assay.stages.source.patch import with_trees
from llama_assay.system import environment
from llama_assay.system.native import os_side
from llama_assay.system.process import Command, Finished

_HEADERS = ("include", "ggml/include")
_LAYERS = ("turns", "graphs", "cpu")
# What differs between commits and forks, with the word in the headers that tells.
_FEATURES = {
    "HAS_VOCAB": "llama_model_get_vocab",
    "HAS_VOCAB_TOKENIZE": "llama_vocab_tokenize",
    "HAS_MODEL_FREE": "llama_model_free",
    "HAS_KV_SELF": "llama_kv_self_clear",
    "HAS_MEMORY": "llama_get_memory",
    "HAS_PROCESS": "llama_process",
    "HAS_THREADPOOL": "llama_attach_threadpool",
    "HAS_RANK": "LLAMA_POOLING_TYPE_RANK",
    "HAS_KV_UNIFIED": "kv_unified",
    "HAS_SAMPLERS": "n_samplers",
    "HAS_OUTPUTS_MAX": "n_outputs_max",
    "HAS_OUTPUTS_MAX_PER_SEQ": "n_outputs_max_per_seq",
    "HAS_SET_ROWS": "GGML_OP_SET_ROWS",
    "HAS_COMPUTE_FLAG": "GGML_TENSOR_FLAG_COMPUTE",
    "HAS_INTERNAL_TRAITS": "ggml_internal_get_type_traits",
}


def make(recipe: HookRecipe, context: Context) -> None:
    headers, measuring = [context.user_file(file) for file in recipe.headers], None
    if recipe.source:
        git, (tree,) = with_trees(context, recipe.source)
        headers, measuring = _checked_out(git, tree), _measuring_files(git, tree)
    reasons = [] if headers else ["a build comes without llama.cpp's headers"]

    def compile_layers() -> bool:
        for count in range(len(_LAYERS) if headers else 1, 0, -1):
            compiled = _compile(recipe, _LAYERS[:count], headers, context)
            if not compiled.fault:
                break
            if count == 1 or not re.search(r"\.[ch]:\d+:\d+: (fatal )?error", compiled.stderr):
                raise StageError(compiled.describe("the compiler"))
            if count == 2:
                words = compiled.last_words()
                reasons.append(f"the hook does not compile against its headers: {words}")
        return not reasons

    method: JsonValue = [recipe.code, recipe.compiler.sha256, recipe.system]
    copy_or_compile(recipe.ref(), LIBRARY, method, headers, context, compile_layers)
    contents = HookContents(why_no_graphs="".join(reasons), measuring_files=measuring)
    contents.write(context.draft.folder / CONTENTS)


def _checked_out(git: Git, tree: str) -> list[Path]:
    assert git.files
    if git.attempt("checkout", tree, "--", *_HEADERS).fault:
        return []
    return sorted(file for folder in _HEADERS for file in (git.files / folder).glob("*.h"))


def _measuring_files(git: Git, tree: str) -> dict[str, str]:
    folders = dict.fromkeys(each for some in building.MEASURING_FOLDERS.values() for each in some)
    listed = re.findall(r"(\w+)\t(.*\.[ch](?:pp)?)$", git("ls-tree", "-r", tree, *folders), re.M)
    return {name: blob for blob, name in listed}


def weak_imports() -> str:
    """macOS binds every symbol at launch. A static build, or one with plug-ins, lacks some."""
    text = "".join(file.read_text() for file in own_files())
    names = set(re.findall(r"\b(?:llama|ggml)_(?!assay)\w+", text))
    return "".join(f"#pragma weak {name}\n" for name in sorted(names))


def _compile(
    recipe: HookRecipe, layers: Sequence[str], headers: Sequence[Path], context: Context
) -> Finished:
    words = {word for file in headers for word in re.findall(rb"\w+", file.read_bytes())}
    argv = [str(context.user_file(recipe.compiler)), "-O2", "-fPIC"]
    argv += [f"-D{name}" for name, word in _FEATURES.items() if word.encode() in words]
    argv += [f"-I{folder.absolute()}" for folder in dict.fromkeys(file.parent for file in headers)]
    argv += [str(f) for f in own_files() if f.suffix == ".c" and f.parent.name in layers]
    argv += ["-Werror=implicit-function-declaration", "-Werror=incompatible-pointer-types"]
    if recipe.system == "Darwin":
        (weak := context.draft.scratch / "weak.h").write_text(weak_imports())
        argv += ["-include", str(weak)]
    argv += ["-pthread", "-lm", *os_side.hook_options, "-o", str(context.draft.folder / LIBRARY)]
    return context.log.attempt(Command(tuple(argv), environment.for_build(), context.draft.scratch))
