"""Compiling the harness, with as many of its families as fit the source's headers."""

import functools
import re
import shutil
from collections.abc import Iterable
from pathlib import Path

from pydantic import JsonValue

from llama_assay.errors import StageError
from llama_assay.plan.context import Context
from llama_assay.stages.build.compiled_before import copy_or_compile
from llama_assay.stages.harness import OWN_FOLDER, PROBLEM, PROGRAM, HarnessRecipe
from llama_assay.stages.source.patch import with_trees
from llama_assay.system import environment
from llama_assay.system.native import os_side
from llama_assay.system.process import Command

HEADERS = "ggml/include"
LIBRARIES = ("-lggml", "-lggml-base", "-lm", "-ldl", "-pthread")
COMPILER_ERROR = re.compile(r"^(.*\.[ch](?:pp)?):\d+:\d+: (?:fatal )?error", re.M)
# HAS_NAME is defined for each name in the headers. These are what no name tells.
_FEATURES = {
    "SKIPS_EXPERTS": r"id of -1 skips",
    "BROADCASTS_MASKS": r"ne3 +% ne33 == 0",
    "STORES_HALVES": r"ggml_set_rows[\s\S]*ggml_flash_attn_ext_rows",
    "SCANS_BY_IDS": r"ggml_ssm_scan\([^;]*\bids\b",
    "KEEPS_SCANNED_STATES": r"ggml_ssm_scan\([^;]*\bK\b",
    "KEEPS_DELTA_STATES": r"ggml_gated_delta_net\([^;]*\bK\b",
}


def make(recipe: HarnessRecipe, context: Context) -> None:
    git, (tree,) = with_trees(context, recipe.source)
    folder, libraries = context.draft.folder, sorted(context.programs(recipe.use).glob("libggml*"))
    if not libraries or git.attempt("checkout", tree, "--", HEADERS).fault:
        (folder / PROBLEM).write_text("the build has no libraries of ggml")
        return
    for library in libraries:
        shutil.copy2(library, folder, follow_symlinks=False)
    assert git.files
    method: JsonValue = [recipe.code, recipe.compiler.sha256, [each.name for each in libraries]]
    compiling = functools.partial(_compile, recipe, git.files, context)
    copy_or_compile(
        recipe.ref(), PROGRAM, method, (git.files / HEADERS).glob("*.h"), context, compiling
    )


def _compile(recipe: HarnessRecipe, files: Path, context: Context) -> bool:
    folder = context.draft.folder
    families = sorted(OWN_FOLDER.glob("families/*.c"))
    program = sorted(OWN_FOLDER.glob("program/*.c"))
    argv = [str(context.user_file(recipe.compiler)), "-O2", "-g", f"-I{OWN_FOLDER / 'program'}"]
    argv += [*options_for(files / HEADERS, [*program, *families]), "-o", str(folder / PROGRAM)]
    argv += ["-Werror=implicit-function-declaration", "-Werror=incompatible-pointer-types"]
    argv += ["-Werror=int-conversion", f"-ffile-prefix-map={files}=.", *os_side.link_options]
    linking = [f"-L{folder}", f"-Wl,-rpath,{os_side.own_folder}", *LIBRARIES]
    while True:
        words = (*argv, *map(str, (*program, *families)), *linking)
        compiled = context.log.attempt(Command(words, environment.for_build(), files))
        failed = set(map(Path, COMPILER_ERROR.findall(compiled.stderr)))
        if not compiled.fault:
            return True
        if not (failed or "undefined" in compiled.stderr.lower()):
            raise StageError(compiled.describe("the compiler"))
        if not failed or not failed <= set(families):
            problem = f"the harness does not fit this ggml: {compiled.last_words()}"
            (folder / PROBLEM).write_text(problem.replace(f"{OWN_FOLDER}/", ""))
            return False
        context.log.note(f"again, without {', '.join(sorted(file.name for file in failed))}")
        families = [file for file in families if file not in failed]


def options_for(headers: Path, sources: Iterable[Path]) -> list[str]:
    text = "".join(file.read_text("latin-1") for file in sorted(headers.glob("ggml*.h")))
    asked = {name for file in sources for name in re.findall(r"HAS_(\w+)", file.read_text())}
    names = [f"HAS_{name}" for name in sorted(asked & set(re.findall(r"\w+", text)))]
    names += [name for name, pattern in _FEATURES.items() if re.search(pattern, text)]
    return [f"-I{headers}", *(f"-D{name}" for name in names)]
